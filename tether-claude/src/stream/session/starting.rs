//! Whether a CLI that has started can serve its launch, or has to be started again.
//!
//! Only a running CLI can say what an alias means and which notes a conversation opens with. While the
//! store knows neither, an import takes a second start.

use std::sync::Arc;

use tether_core::backend::{Call, History};
use tether_core::{Json, Notice, NoticeKind, Result};

use super::{Activity, Session};
use crate::process::owner::Answer;
use crate::request::Fit;
use crate::stream::machine::Step;

/// The parts of a [`Start`](super::Start) that are needed only until the launch is over.
pub(in crate::stream) struct Starting {
    pub(in crate::stream) history: Arc<History>,
    /// The host's explicit settings, or `null`.
    pub(in crate::stream) settings: Json,
    /// Whether an earlier start of this launch has already shown the model and the notes.
    pub(in crate::stream) is_repeated: bool,
    /// The call that a standby has been given, for which core waits in place of the launch.
    pub(in crate::stream) first_call: Option<Call>,
}

/// What has become of the check of a CLI that may make requests.
#[derive(Debug)]
pub(in crate::stream) enum Checked {
    OtherVersion,
    Runs {
        /// The request, fitted to the model that the CLI has named.
        fit: Box<Fit>,
        /// Whether the transcript is right for that model.
        is_right: bool,
        /// Whether a rehearsal should show the notes that the history has to open with.
        lacks_opening: bool,
    },
}

/// Why the CLI has to be started again.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::stream) enum Restart {
    /// It has another version than was expected.
    OtherVersion,
    /// The transcript has to be written again, for this model.
    Rewrite(String),
}

impl Session {
    pub(super) fn checked(&mut self, outcome: Result<Checked>) {
        let Activity::Starting(Starting { history, is_repeated, .. }) = &self.activity else {
            return;
        };
        match outcome {
            Err(error) => {
                self.step(Step::Retire);
                self.answer(Answer::Launched(Err(error)));
            }
            Ok(Checked::OtherVersion) => {
                self.restart = Some(Restart::OtherVersion);
                self.step(Step::Retire);
            }
            Ok(Checked::Runs { fit, is_right, lacks_opening }) => {
                self.fit = *fit;
                self.restart =
                    (!is_right && !is_repeated).then(|| Restart::Rewrite(self.fit.model.clone()));
                if lacks_opening && !is_repeated {
                    self.books.tracker.stage(history);
                    return self.step(Step::Rehearse);
                }
                self.finish_launch();
            }
        }
    }

    pub(super) fn rehearsed_opening(&mut self) {
        self.books.tracker.keep_opening();
        if !self.books.tracker.notes().is_empty() {
            self.restart = Some(Restart::Rewrite(self.fit.model.clone()));
        }
        self.finish_launch();
    }

    fn finish_launch(&mut self) {
        if self.restart.is_some() {
            return self.step(Step::Retire);
        }
        let Activity::Starting(starting) = std::mem::replace(&mut self.activity, Activity::Waiting)
        else {
            return;
        };
        let is_taken =
            |key| self.machine.settings().is_some_and(|it| it.effective.get(key).is_some());
        let refused =
            starting.settings.fields().filter(|(key, value)| !value.is_null() && !is_taken(key));
        let refused: Vec<_> = refused.map(|(key, _)| key).collect();
        if !refused.is_empty() {
            let message =
                format!("Claude Code did not take the settings {refused:?}; check their values.");
            self.notify(Notice::new(NoticeKind::OptionIgnored, message));
        }
        match starting.first_call {
            Some(call) => self.take(call),
            None => self.answer(Answer::Launched(Ok(()))),
        }
    }
}
