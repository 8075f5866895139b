//! From core's records to rows. Each field is named here, so nothing is stored by accident.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

use tether_core::observer::Caller;
use tether_core::{Record, Step, Usage, Window, clock};

use crate::row::{self, Entry, Row, Tokens, VERSION};

/// Names come from the host and the service. A row stays small whatever they send.
const MAX_NAME_BYTES: usize = 256;
const MAX_WINDOWS: usize = 8;
const MAX_STEPS: usize = 64;

impl Row {
    pub(crate) fn now(run: &str, entry: Entry) -> Self {
        Self {
            v: VERSION,
            time_ms: clock::to_unix_millis(SystemTime::now()),
            run: run.to_owned(),
            entry,
        }
    }
}

impl Entry {
    /// `None` for a record that has no row.
    pub(crate) fn of(record: &Record, run: &str, project: Option<&Path>) -> Option<Self> {
        let project = |caller: &Caller| {
            let parts = project.into_iter().chain(caller.working_dir.as_deref());
            Some(name(&PathBuf::from_iter(parts).to_string_lossy())).filter(|it| !it.is_empty())
        };
        Some(match record {
            Record::Launch(launch) => Self::Launch(row::Launch {
                process: launch.process.0,
                cause: launch.cause.to_string(),
                backend: name(&launch.backend),
                version: name(&launch.version),
                account: name(&launch.account),
                model: name(&launch.model),
                messages: launch.messages,
                prompt_bytes: launch.prompt_bytes,
                schema_bytes: launch.schema_bytes,
                elapsed_ms: millis(launch.elapsed),
                error: launch.error.map(|kind| kind.to_string()),
            }),
            Record::Request(request) => Self::Request(row::Request {
                process: request.process.0,
                account: name(&request.account),
                model: name(&request.model),
                route: request.route.to_string(),
                cause: request.cause.map(|cause| cause.to_string()),
                tokens: tokens(request.steps.iter().map(|step| step.usage).sum()),
                steps: steps(&request.steps),
                latency_ms: request.latency.map(millis),
                elapsed_ms: millis(request.elapsed),
                stop: request.outcome.as_ref().ok().map(|stop| name(stop.as_str())),
                error: request.outcome.as_ref().err().map(|kind| kind.to_string()),
                conversation: conversation(&request.caller, run),
                project: project(&request.caller),
                label: request.caller.label.as_deref().map(name),
                parent: parent(&request.caller),
                cache_loss: request
                    .cache_loss
                    .as_ref()
                    .map(|it| row::CacheLoss { tokens: it.tokens, cause: name(&it.cause) }),
            }),
            Record::Totals(totals) => Self::Result(row::Totals {
                process: totals.process.0,
                tokens: tokens(totals.usage),
                cost_usd: totals.cost_usd,
            }),
            Record::Allowance(report) => Self::RateLimit(row::RateLimit {
                process: report.process.0,
                account: name(&report.account),
                status: report.allowance.status.to_string(),
                window: report.allowance.window.as_deref().map(name),
                utilization: report.allowance.utilization,
                resets_at: report.allowance.resets_at.map(clock::to_unix),
                using_overage: report.allowance.using_overage,
                other_windows: (report.allowance.windows.iter())
                    .filter(|it| Some(&it.name) != report.allowance.window.as_ref())
                    .map(|it| Window::new(&name(&it.name), it.utilization, it.resets_at))
                    .take(MAX_WINDOWS)
                    .collect(),
                requested_ms: report.allowance.requested_at.map(clock::to_unix_millis),
            }),
            Record::Probe(probe) => Self::Probe(row::Probe {
                process: probe.process.0,
                account: name(&probe.account),
                model: name(&probe.model),
                tokens: tokens(probe.usage),
                hit: probe.hit,
                elapsed_ms: millis(probe.elapsed),
                error: probe.error.map(|kind| kind.to_string()),
                conversation: conversation(&probe.caller, run),
                project: project(&probe.caller),
                label: probe.caller.label.as_deref().map(name),
                parent: parent(&probe.caller),
            }),
            Record::Retire(retire) => Self::Retire(row::Retire {
                process: retire.process.0,
                cause: retire.cause.to_string(),
            }),
            Record::Exit(exit) => Self::Exit(row::Exit {
                process: exit.process.0,
                code: exit.status.and_then(|status| status.code()),
                signal: exit.status.and_then(signal),
            }),
            _ => return None,
        })
    }
}

/// Any other key than a UUID may be words of the conversation, or their digest.
pub(crate) fn is_uuid(key: &str) -> bool {
    key.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && key.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

/// Any key but a UUID may be text of a conversation.
fn parent(caller: &Caller) -> Option<String> {
    caller.parent.as_deref().filter(|key| is_uuid(key)).map(str::to_owned)
}

fn conversation(caller: &Caller, run: &str) -> Option<String> {
    let key = caller.key.as_deref().filter(|key| is_uuid(key));
    key.map(str::to_owned).or_else(|| Some(format!("{run:.6}-{}", caller.conversation?)))
}

fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
}

fn name(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_NAME_BYTES)].to_owned()
}

/// Past [`MAX_STEPS`], a step joins the last one of its model, or else the last of all.
fn steps(all: &[Step]) -> Vec<row::Step> {
    let mut rows: Vec<row::Step> = Vec::new();
    for Step { kind, model, usage, .. } in all.iter().filter(|_| all.len() > 1) {
        let step = row::Step { kind: name(kind), model: name(model), tokens: tokens(*usage) };
        if rows.len() < MAX_STEPS {
            rows.push(step);
        } else {
            let place = rows.iter().rposition(|it| it.model == step.model);
            rows[place.unwrap_or(MAX_STEPS - 1)].tokens += step.tokens;
        }
    }
    rows
}

fn tokens(usage: Usage) -> Tokens {
    Tokens {
        input: usage.input,
        output: usage.output,
        cache_read: usage.cache_read,
        cache_write_5m: usage.cache_write_5m(),
        cache_write_1h: usage.cache_write_1h,
    }
}

#[cfg(unix)]
fn signal(status: ExitStatus) -> Option<i32> {
    std::os::unix::process::ExitStatusExt::signal(&status)
}

#[cfg(not(unix))]
fn signal(_: ExitStatus) -> Option<i32> {
    None
}
