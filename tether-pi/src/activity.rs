//! How the calls of a session went.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use tether_core::{Cause, Error, ErrorKind, Remedy, Reply, Route, Usage};
use tether_frontend::layout::local;

use super::call::Intent;
use super::status::{percent, words};

const RECENT_IMPORTS: usize = 5;

#[derive(Debug, Default)]
pub(crate) struct Activity {
    /// The last turn's account, model, route and cache share.
    last: Option<String>,
    routes: BTreeMap<Route, u64>,
    asides: u64,
    /// The limit that has stopped a call since the last reply.
    limit: Option<String>,
    input: Usage,
    /// The latest first.
    causes: VecDeque<Cause>,
}

impl Activity {
    pub(crate) fn note(&mut self, reply: &Reply, purpose: Intent) {
        self.limit = None;
        if purpose == Intent::Aside {
            self.asides += 1;
            return;
        }
        let Reply { route, cause, usage, model, account, latency, .. } = reply;
        let (latency, share) = (latency.as_millis(), share(usage));
        self.last = Some(format!("{route} · {latency} ms · {share} · {model} on {account:?}"));
        *self.routes.entry(*route).or_default() += 1;
        self.input += *usage;
        if let Some(cause) = cause {
            self.causes.truncate(RECENT_IMPORTS - 1);
            self.causes.push_front(*cause);
        }
    }

    pub(crate) fn note_limit(&mut self, limit: &Error) {
        let what = match (limit.kind(), limit.remedy()) {
            (_, Some(Remedy::RaiseThreshold)) => "your threshold",
            (ErrorKind::Overage, _) => "the end of the plan",
            _ => "a usage limit",
        };
        let until = limit.resets_at().map(|time| format!(", until {}", local(time)));
        self.limit = Some(format!("{what}{}", until.unwrap_or_default()));
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.limit.iter().try_for_each(|limit| writeln!(f, "Stopped   at {limit}"))?;
        let Some(last) = &self.last else { return f.write_str("Last turn none yet") };
        let routes = self.routes.iter().map(|(route, count)| format!("{count} {route}"));
        let asides = (self.asides > 0).then(|| format!("{} one-off", self.asides));
        let calls: Vec<_> = routes.chain(asides).collect();
        let causes: Vec<_> = self.causes.iter().map(|cause| words(cause.as_str())).collect();
        writeln!(f, "Last turn {last}")?;
        writeln!(f, "All calls {} · {}", calls.join(", "), share(&self.input))?;
        write!(f, "Imports   {} (latest first)", causes.join(", "))
    }
}

fn share(usage: &Usage) -> String {
    let share = percent(usage.cache_share().unwrap_or_default());
    format!("{share} of {} tokens from cache", usage.total_input())
}
