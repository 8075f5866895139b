//! What the host has yet to be told about the requests of one process.

use tether_core::backend::History;
use tether_core::{Effort, Notice, NoticeKind};

use crate::options::effort_notice;
use crate::tools::Toolset;
use crate::{Claude, Import, Policy, fidelity};

/// The notices of one process. Each goes out with the first request that it is true of.
#[derive(Debug)]
pub struct Disclosures {
    claude: Claude,
    pending: Vec<Notice>,
    /// Those that a host needs only once, whatever the process.
    of_the_host: Vec<Notice>,
    /// How many messages have been looked through.
    examined: usize,
    about_effort: Option<Notice>,
}

impl Disclosures {
    /// Starts with what holds for every request of `import`.
    pub fn new(import: &Import, tools: &Toolset, policy: &Policy) -> Self {
        let mut pending = import.tuning.notices.clone();
        pending.extend(tools.notices());
        let settings = policy.findings().iter().chain(&import.bypassed_proxy);
        let of_the_host = settings.map(|it| Notice::new(NoticeKind::ClaudeSettings, it)).collect();
        let claude = import.claude.clone();
        Self { claude, pending, of_the_host, examined: 0, about_effort: None }
    }

    /// Adds one for the next request.
    pub fn push(&mut self, notice: Notice) {
        self.pending.push(notice);
    }

    /// The next request was to have the effort `wanted`, and has `level`.
    pub fn effort(&mut self, import: &Import, wanted: Option<Effort>, level: Option<&str>) {
        let notice = effort_notice(wanted, level, &import.model);
        if notice != self.about_effort {
            self.pending.extend(notice.clone());
            self.about_effort = notice;
        }
    }

    /// The notices for the request of `history`.
    pub fn take(&mut self, import: &Import, history: &History) -> Vec<Notice> {
        let mut notices = self.claude.first_notices(&import.cli);
        notices.extend(self.of_the_host.drain(..).filter(|notice| self.claude.is_news(notice)));
        notices.append(&mut self.pending);
        let examined = std::mem::replace(&mut self.examined, history.messages().len());
        let new = history.messages().get(examined..).unwrap_or_default();
        notices.extend(fidelity::notices(new, &import.cli));
        notices
    }
}
