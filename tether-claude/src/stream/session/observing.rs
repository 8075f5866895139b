//! What frames say beside the protocol: the CLI's notes, the allowance, and why a request has failed.

use std::sync::Arc;
use std::time::SystemTime;

use tether_core::backend::Output;
use tether_core::{Allowance, Error, Json, Notice, NoticeKind, Remedy, Usage};

use super::{Activity, Effect, Session};
use crate::cli::{FailedRequest, USAGE_LIMIT};
use crate::stream::machine::Fault;
use crate::stream::wire::{Frame, RateLimit, TurnResult};

/// What the service has last said.
pub(super) struct Reports {
    account: Arc<str>,
    allowance: Option<Allowance>,
    /// Its code for why it has refused the last request.
    reason: Option<String>,
    /// Its own words for that, which the CLI only puts in its transcript.
    words: Option<String>,
}

impl Reports {
    pub(super) fn new(account: Arc<str>) -> Self {
        Self { account, allowance: None, reason: None, words: None }
    }

    pub(super) fn account(&self) -> &str {
        &self.account
    }

    pub(super) fn forget_failure(&mut self) {
        (self.reason, self.words) = (None, None);
    }

    pub(super) fn explain(&self, fault: Fault) -> Error {
        let (result, category) = match fault {
            Fault::Turn(result, category) => (result, category),
            Fault::Other(error) => return error,
        };
        // The CLI's words for this leave out the service's token figures.
        let is_too_long = result.terminal_reason.as_deref() == Some("prompt_too_long");
        let text = self.words.clone().filter(|_| is_too_long).unwrap_or_else(|| result.text());
        let category = self.reason.as_deref().or(category.as_deref());
        let failure = FailedRequest::new(*result.api_error_status, category, &text);
        FailedRequest { allowance: self.allowance.as_ref(), ..failure }.into_error(&self.account)
    }
}

impl Session {
    pub(super) fn observe(&mut self, frame: &Frame) {
        match frame {
            Frame::TranscriptMirror { entries } => self.on_mirror(entries),
            Frame::RateLimitEvent { rate_limit_info } => {
                self.on_rate_limit(Option::as_ref(rate_limit_info))
            }
            Frame::Result(result) => self.on_result(result),
            Frame::Assistant { request_id, api_error, .. } => {
                // The CLI gives no report of a limit whose reset has passed by its clock.
                if api_error.as_deref() == Some(USAGE_LIMIT) {
                    self.reports.reason.get_or_insert_with(|| USAGE_LIMIT.into());
                }
                request_id.iter().for_each(|id| self.output(Output::RequestId(id.as_str().into())));
            }
            _ => {}
        }
    }

    pub(super) fn report(&mut self, allowance: Option<Allowance>) {
        if let Some(mut allowance) = allowance {
            allowance.model = Some(self.fit.model.clone());
            self.effects.push(Effect::Report(self.reports.allowance.insert(allowance).clone()));
        }
    }

    fn on_mirror(&mut self, entries: &[Json]) {
        self.effects.push(Effect::EraseTranscript);
        self.reports.words = entries.iter().find_map(service_error).or(self.reports.words.take());
        let (real, unsent) = entries.split_at(self.count_sent(entries));
        if let Activity::Feeding(feed) = &mut self.activity {
            real.iter().for_each(|entry| feed.mirrored(entry));
        }
        let has_reply = self.books.tracker.mirror(real);
        self.owes_notes &= !has_reply;
        if !unsent.is_empty() {
            self.books.tracker.stop();
        }
    }

    /// How many of these transcript entries belong to the conversation. As it winds down the CLI gets or
    /// invents results for its open calls, and may add notes after them that no request has held.
    fn count_sent(&self, entries: &[Json]) -> usize {
        if !self.machine.is_winding_down() {
            return entries.len();
        }
        let reply = self.machine.reply().message();
        let answers_a_call = |entry: &Json| {
            let blocks = entry["message"]["content"].as_array().unwrap_or_default();
            let mut ids = blocks.iter().filter_map(|block| block.str("tool_use_id"));
            ids.any(|id| reply.calls().any(|call| *call.id == *id))
        };
        entries.iter().position(answers_a_call).unwrap_or(entries.len())
    }

    fn on_rate_limit(&mut self, report: Option<&RateLimit>) {
        self.reports.reason = report.and_then(|report| Option::clone(&report.error_code));
        self.reports.allowance = None;
        let was_served = self.machine.reply().head().is_some();
        self.report(report.and_then(|report| report.allowance(was_served)));
        if !report.is_some_and(RateLimit::is_readable) {
            let message = "Claude Code has reported the allowance in a form that tether cannot read, so \
                           the overage guard may miss a reply that is billed to usage credits.";
            self.notify(
                Notice::new(NoticeKind::GuardImpaired, message).with_remedy(Remedy::InstallCli),
            );
        }
    }

    fn on_result(&mut self, result: &TurnResult) {
        // The CLI reports only a change, so overage goes on, though the user may have reset the latch.
        let is_unchanged = self.machine.is_unreported() && result.api_error_status.is_none();
        let mut overage =
            self.reports.allowance.clone().filter(|it| it.using_overage && is_unchanged);
        overage.iter_mut().for_each(|overage| overage.observed_at = Some(SystemTime::now()));
        self.report(overage);

        let has_plan = self.machine.introduction().greeting.has_plan();
        self.machine
            .doubt_silence(has_plan && self.reports.allowance.as_ref().is_none_or(has_lapsed));
        if let Some(usage) = result.usage.filter(|usage| *usage != Usage::default()) {
            self.effects.push(Effect::Totals(usage, *result.total_cost_usd));
        }
    }
}

/// The service's message, if this transcript entry records a failed request.
fn service_error(entry: &Json) -> Option<String> {
    let details = entry.str("errorDetails")?;
    let body: Json = details[details.find('{')?..].parse().ok()?;
    body.get("error")?.str("message").map(str::to_owned)
}

fn has_lapsed(report: &Allowance) -> bool {
    let mut resets = report.windows.iter().map(|window| window.resets_at).chain([report.resets_at]);
    resets.any(|reset| reset.is_some_and(|reset| reset <= SystemTime::now()))
}
