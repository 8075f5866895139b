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
mod cold_prefix;
mod continuity;
mod cost;
mod cuts;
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
use super::subject::{Part, Subject};
use crate::upstream::Plan;

pub(super) struct Case {
    pub(super) name: String,
    pub(super) needs: Vec<Need>,
    /// The parts of a subject that can change its result.
    pub(super) depends_on: &'static [Part],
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

/// A group's name, what its results depend on beside core, and its cases.
type Group = (&'static str, &'static [Part], fn() -> Vec<Case>);

const CORE_ONLY: &[Part] = &[];
/// For groups about what is sent. They use no frame or control request that the others do not.
const CONTENT: &[Part] = &[Part::CliVersion, Part::Session];
/// For groups about how processes start and end.
const LIFETIME: &[Part] = &[Part::Transport, Part::Session];
const EVERY_PART: &[Part] = &[Part::CliVersion, Part::Transport, Part::Session];

const GROUPS: [Group; 28] = [
    ("allowance", EVERY_PART, allowance::cases),
    ("bad_input", CORE_ONLY, bad_input::cases),
    ("basics", EVERY_PART, basics::cases),
    ("cancel", EVERY_PART, cancel::cases),
    ("cold_prefix", CONTENT, cold_prefix::cases),
    ("continuity", CONTENT, continuity::cases),
    ("cost", CONTENT, cost::cases),
    ("cuts", CONTENT, cuts::cases),
    ("directives", EVERY_PART, directives::cases),
    ("edits", CONTENT, edits::cases),
    ("failures", EVERY_PART, failures::cases),
    ("files", LIFETIME, files::cases),
    ("guard", &[Part::Session], guard::cases),
    ("host_death", LIFETIME, host_death::cases),
    ("inputs", CONTENT, inputs::cases),
    ("models", CONTENT, models::cases),
    ("odd_replies", EVERY_PART, odd_replies::cases),
    ("options", EVERY_PART, options::cases),
    ("pool", &[Part::Session], pool::cases),
    ("rewinds", EVERY_PART, rewinds::cases),
    ("spares", &[Part::Session], spares::cases),
    ("standby", EVERY_PART, standby::cases),
    ("subscription", EVERY_PART, subscription::cases),
    ("surroundings", EVERY_PART, surroundings::cases),
    ("thinking", CONTENT, thinking::cases),
    ("tools", EVERY_PART, tools::cases),
    ("truth", CONTENT, truth::cases),
    ("warming", &[Part::Session], warming::cases),
];

/// The groups that run again on a stored login, where the CLI adds more notes.
const AS_A_SUBSCRIBER: [&str; 5] = ["cold_prefix", "continuity", "cost", "cuts", "thinking"];

pub(super) fn all() -> Vec<Case> {
    // The longest go first, so that the others run beside them.
    let soak = || Case::new("soak", &[], soak);
    let mut all = vec![
        Case::new("differential", &[Need::Cli], differential),
        soak(),
        Case { depends_on: CONTENT, ..soak() }.for_a_subscriber(),
    ];
    let of = |(name, depends_on, cases): Group| {
        cases().into_iter().map(move |case| Case { depends_on, ..case.within(name) })
    };
    all.extend(GROUPS.into_iter().flat_map(of));
    let again = GROUPS.into_iter().filter(|(name, ..)| AS_A_SUBSCRIBER.contains(name));
    all.extend(again.flat_map(of).map(Case::for_a_subscriber));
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
        Self { name: name.into(), needs: needs.to_vec(), depends_on: EVERY_PART, run }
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
