//! What each request of a process leaves to do: its notes to keep, and its notices to give.

use tether_core::backend::{Assembler, History};
use tether_core::{Event, Json, Notice, NoticeKind, Setup};

use crate::cli::Policy;
use crate::import::Import;
use crate::import::notes::NoteTracker;
use crate::request::fidelity;
use crate::request::options::{effort_notice, unwanted_thinking};
use crate::request::tools::Toolset;
use crate::request::tuning::Tuning;

/// The records of one process. A notice goes out with the first request that it is true of.
#[derive(Debug)]
#[non_exhaustive]
pub struct Bookkeeper {
    /// Its notes.
    pub tracker: NoteTracker,
    pending: Vec<Notice>,
    /// What an organisation's policy changes. A host needs that only once, whatever the process.
    policy: Vec<String>,
    /// How many messages have been looked through for what the CLI alters.
    examined: usize,
    /// What the last request was told of its thinking, effort and output cap.
    about_tuning: Vec<Notice>,
    /// What it was started from.
    pub import: Import,
}

impl Bookkeeper {
    /// The records of the process that starts from `import`.
    pub fn new(import: Import) -> Self {
        let (tracker, (pending, policy, about_tuning)) =
            (NoteTracker::new(&import), Default::default());
        Self { tracker, pending, policy, examined: 0, about_tuning, import }
    }

    /// The host's tools.
    pub fn tools(&self) -> &Toolset {
        &self.import.tools
    }

    /// Whether the process has made a request since its launch or its last rewind.
    pub fn has_requested(&self) -> bool {
        self.examined > 0
    }

    /// Adds a notice for the next request.
    pub fn disclose(&mut self, notice: Notice) {
        self.pending.push(notice);
    }

    /// Adds the policy that the process runs under.
    pub fn disclose_policy(&mut self, policy: &Policy) {
        self.policy = policy.findings().to_vec();
    }

    /// The process has gone back. Its next call may be another conversation's, so that is told all
    /// that an import would tell.
    pub(crate) fn rewind(&mut self) {
        self.examined = 0;
        self.about_tuning.clear();
    }

    /// The request for `history` is made. It was to have `setup`, and has the effort `level`.
    /// Returns its notices.
    pub fn request(
        &mut self,
        history: &History,
        setup: &Setup,
        level: Option<&str>,
    ) -> Vec<Notice> {
        let import = &self.import;
        if let Some(level) = level {
            self.tracker.effort(import, level);
        }
        self.tracker.request(import, history);

        let mut notices = import.claude.first_notices(&import.cli);
        if !self.has_requested() {
            let settings = self.policy.iter().chain(&import.bypassed_proxy);
            let settings = settings.map(|finding| Notice::new(NoticeKind::ClaudeSettings, finding));
            notices.extend(settings.filter(|notice| import.claude.is_news(notice)));
            notices.extend(import.directives.notices.iter().chain(import.tools.notices()).cloned());
        }
        notices.append(&mut self.pending);
        let Tuning { notices: mut about_tuning, omissions, wanted_effort, .. } =
            import.tuning_for(setup, &[]);
        about_tuning.extend(effort_notice(wanted_effort, level, &import.model));
        notices.extend(about_tuning.iter().filter(|it| !self.about_tuning.contains(it)).cloned());
        notices.extend(omissions);
        self.about_tuning = about_tuning;
        let examined = std::mem::replace(&mut self.examined, history.messages().len());
        let new = history.messages().get(examined..).unwrap_or_default();
        notices.extend(fidelity::notices(new, &import.cli));
        notices
    }

    /// What the host gets for an `event`, which was read from `json` and has just been added to
    /// `reply`: any notices, and then the event under the host's tool names.
    pub fn relay(
        &mut self,
        mut event: Event,
        json: &Json,
        reply: &Assembler,
    ) -> impl Iterator<Item = Event> + use<> {
        let import = &self.import;
        let notices = [
            self.tracker.dropped_thinking(json),
            unwanted_thinking(&event, &import.launch.setup, &import.model),
        ];
        self.tracker.follow(import, &event, reply);
        import.tools.restore_name(&mut event);
        notices.into_iter().flatten().map(Event::Notice).chain([event])
    }
}
