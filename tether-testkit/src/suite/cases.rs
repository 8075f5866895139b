//! The cases, one file for each hazard.

/// Lists async functions of a `&mut Host` as cases, each with what it needs.
macro_rules! cases {
    ($($case:ident $([$($need:ident),*])?,)*) => {
        vec![$(super::Case::new(stringify!($case), &[$($(super::Need::$need),*)?], $case)),*]
    };
}

mod allowance;
mod bad_input;
mod basics;
mod cancel;
mod continuity;
mod cost;
mod directives;
mod edits;
mod failures;
mod files;
mod guard;
mod host_death;
mod inputs;
mod models;
mod odd_replies;
mod options;
mod pool;
mod rewinds;
mod spares;
mod standby;
mod subscription;
mod surroundings;
mod thinking;
mod tools;
mod truth;
mod warming;

use std::sync::Arc;

use futures::future::LocalBoxFuture;
use tether_core::backend::{Capabilities, Reuse};

use super::differential::differential;
use super::host::Host;
use super::soak::soak;
use super::subject::Subject;
use crate::upstream::Plan;

pub(super) struct Case {
    pub(super) name: String,
    pub(super) needs: Vec<Need>,
    pub(super) run: Run,
}

pub(super) type Run = Box<dyn for<'a> Fn(&'a mut Host) -> LocalBoxFuture<'a, ()> + Send + Sync>;

/// What a case takes for granted of its subject.
#[derive(Clone, Copy)]
pub(super) enum Need {
    Append,
    Allowance,
    Rewind,
    Standby,
    /// Its processes can be counted and killed.
    Processes,
    Cli,
}

pub(super) fn all() -> Vec<Case> {
    let hazards = [
        ("allowance", allowance::cases()),
        ("bad_input", bad_input::cases()),
        ("basics", basics::cases()),
        ("cancel", cancel::cases()),
        ("continuity", continuity::cases()),
        ("cost", cost::cases()),
        ("directives", directives::cases()),
        ("edits", edits::cases()),
        ("failures", failures::cases()),
        ("files", files::cases()),
        ("guard", guard::cases()),
        ("host_death", host_death::cases()),
        ("inputs", inputs::cases()),
        ("models", models::cases()),
        ("odd_replies", odd_replies::cases()),
        ("options", options::cases()),
        ("pool", pool::cases()),
        ("rewinds", rewinds::cases()),
        ("spares", spares::cases()),
        ("standby", standby::cases()),
        ("subscription", subscription::cases()),
        ("surroundings", surroundings::cases()),
        ("thinking", thinking::cases()),
        ("tools", tools::cases()),
        ("truth", truth::cases()),
        ("warming", warming::cases()),
    ];
    // The longest go first, so that the others run beside them.
    let soak = || Case::new("soak", &[], soak);
    let mut all = vec![
        Case::new("differential", &[Need::Cli], differential),
        soak(),
        soak().for_a_subscriber(),
    ];
    for (hazard, cases) in hazards {
        all.extend(cases.into_iter().map(|case| case.within(hazard)));
    }
    for (hazard, cases) in [
        ("continuity", continuity::cases()),
        ("cost", cost::cases()),
        ("thinking", thinking::cases()),
    ] {
        all.extend(cases.into_iter().map(|case| case.within(hazard).for_a_subscriber()));
    }
    all
}

impl Case {
    fn new(
        name: impl Into<String>,
        needs: &'static [Need],
        case: impl AsyncFn(&mut Host) + Send + Sync + 'static,
    ) -> Self {
        let case = Arc::new(case);
        let run: Run = Box::new(move |host| {
            let case = case.clone();
            Box::pin(async move { case(host).await })
        });
        Self { name: name.into(), needs: needs.to_vec(), run }
    }

    fn within(self, group: &str) -> Self {
        Self { name: format!("{group}::{}", self.name), ..self }
    }

    /// The same case on a stored login, with no base URL. The other cases have few notes, so these have all.
    fn for_a_subscriber(mut self) -> Self {
        self.needs.push(Need::Cli);
        let run = Arc::new(self.run);
        self.run = Box::new(move |host| {
            let run = run.clone();
            Box::pin(async move {
                host.site.claude_notes = true;
                host.subscribe(Plan::Max).await;
                run(host).await;
            })
        });
        self.within("subscriber")
    }
}

impl Need {
    /// Why the case does not apply, if it does not.
    pub(super) fn unmet_by(self, subject: &Subject, can: Capabilities) -> Option<&'static str> {
        let (met, reason) = match self {
            Self::Append => (can.reuse >= Reuse::Append, "the backend keeps no process"),
            Self::Rewind => (can.reuse >= Reuse::Rewind, "the backend cannot rewind"),
            Self::Standby => (can.reuse >= Reuse::Standby, "the backend has no standby"),
            Self::Allowance => (can.reports_allowance, "the backend reports no allowance"),
            Self::Processes => (subject.shows_processes(), "the backend has no processes"),
            Self::Cli => (subject.claude().is_some(), "the backend runs no CLI"),
        };
        (!met).then_some(reason)
    }
}
