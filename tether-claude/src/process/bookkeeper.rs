//! What each request of a process leaves to do: its notes to track, and its notices to give.

use tether_core::backend::{Assembler, History};
use tether_core::model::Model;
use tether_core::{Event, Json, Notice, Setup};

use crate::import::notes::NoteTracker;
use crate::request::options::{effort_notice, unwanted_thinking};
use crate::request::tuning::Tuning;
use crate::request::{Fit, fidelity};

/// The records of one process. A notice goes out with the first request that it is true of. Nothing
/// here does I/O.
#[derive(Debug)]
#[non_exhaustive]
pub struct Bookkeeper {
    /// Its notes.
    pub tracker: NoteTracker,
    pending: Vec<Notice>,
    /// How many messages have been looked through for what the CLI alters.
    examined: usize,
    /// What the last request was told of its thinking, effort and output cap.
    about_tuning: Vec<Notice>,
}

impl Bookkeeper {
    /// The records of a process that has just started.
    pub fn new(tracker: NoteTracker) -> Self {
        Self { tracker, pending: Vec::new(), examined: 0, about_tuning: Vec::new() }
    }

    /// Whether the process has made a request since its launch or its last rewind.
    pub fn has_requested(&self) -> bool {
        self.examined > 0
    }

    /// Adds a notice for the next request.
    pub(crate) fn disclose(&mut self, notice: Notice) {
        self.pending.push(notice);
    }

    /// The process has gone back to where it held so many of the CLI's notes. Its next call may be
    /// another conversation's, so that is told all that an import would tell.
    pub(crate) fn rewind(&mut self, kept_notes: usize) {
        self.tracker.rewind(kept_notes);
        self.examined = 0;
        self.about_tuning.clear();
    }

    /// The request for `history` is made. It was to have `setup`, and has the effort `level`.
    /// Returns its notices.
    pub fn request(
        &mut self,
        fit: &Fit,
        history: &History,
        setup: &Setup,
        level: Option<&str>,
    ) -> Vec<Notice> {
        if let Some(level) = level.filter(|_| Model::of(&fit.model).takes_effort_messages) {
            self.tracker.effort(level);
        }
        self.tracker.request(history);

        let mut notices = Vec::from_iter(fit.notices().filter(|_| !self.has_requested()));
        notices.append(&mut self.pending);
        let Tuning { notices: mut about_tuning, omissions, wanted_effort, .. } =
            fit.tuning_for(setup, None);
        about_tuning.extend(effort_notice(wanted_effort, level, &fit.model));
        notices.extend(about_tuning.iter().filter(|it| !self.about_tuning.contains(it)).cloned());
        notices.extend(omissions);
        self.about_tuning = about_tuning;
        let examined = std::mem::replace(&mut self.examined, history.messages().len());
        let new = history.messages().get(examined..).unwrap_or_default();
        notices.extend(fidelity::notices(new, &fit.target.version));
        notices
    }

    /// What the host gets for an `event`, which was read from `json` and has just been added to
    /// `reply`: any notices, and then the event under the host's tool names.
    pub fn relay(
        &mut self,
        fit: &Fit,
        mut event: Event,
        json: &Json,
        reply: &Assembler,
    ) -> impl Iterator<Item = Event> + use<> {
        let notices = [
            self.tracker.dropped_thinking(json),
            unwanted_thinking(&event, &fit.setup, &fit.model),
        ];
        self.tracker.follow(&event, reply);
        fit.tools.restore_name(&mut event);
        notices.into_iter().flatten().map(Event::Notice).chain([event])
    }
}
