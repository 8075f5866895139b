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
mod edits;
mod failures;
mod files;
mod host_death;
mod inputs;
mod odd_replies;
mod pool;
mod spares;
mod surroundings;
mod tools;
mod warming;

use std::sync::Arc;

use futures::future::LocalBoxFuture;
use tether_core::backend::Capabilities;

use super::host::Host;
use super::soak::soak;
use super::subject::Subject;

pub(super) struct Case {
    pub(super) name: String,
    pub(super) needs: &'static [Need],
    pub(super) run: Run,
}

pub(super) type Run = Box<dyn for<'a> Fn(&'a mut Host) -> LocalBoxFuture<'a, ()> + Send>;

/// What a case takes for granted of its subject.
#[derive(Clone, Copy)]
pub(super) enum Need {
    Append,
    Handoff,
    Allowance,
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
        ("edits", edits::cases()),
        ("failures", failures::cases()),
        ("files", files::cases()),
        ("host_death", host_death::cases()),
        ("inputs", inputs::cases()),
        ("odd_replies", odd_replies::cases()),
        ("pool", pool::cases()),
        ("spares", spares::cases()),
        ("surroundings", surroundings::cases()),
        ("tools", tools::cases()),
        ("warming", warming::cases()),
    ];
    // The longest goes first, so that the others run beside it.
    let mut all = vec![Case::new("soak", &[], soak)];
    for (hazard, cases) in hazards {
        let named = |case: Case| Case { name: format!("{hazard}::{}", case.name), ..case };
        all.extend(cases.into_iter().map(named));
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
        Self { name: name.into(), needs, run }
    }
}

impl Need {
    /// Why the case does not apply, if it does not.
    pub(super) fn unmet_by(self, subject: &Subject, can: Capabilities) -> Option<&'static str> {
        let (met, reason) = match self {
            Self::Append => (can.append, "the backend does not declare `append`"),
            Self::Handoff => (can.handoff, "the backend does not declare `handoff`"),
            Self::Allowance => (can.allowance, "the backend does not declare `allowance`"),
            Self::Processes => (subject.shows_processes(), "the backend has no processes"),
            Self::Cli => (subject.claude().is_some(), "the backend runs no CLI"),
        };
        (!met).then_some(reason)
    }
}
