//! What is tested, and where.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use tether_core::backend::Capabilities;
use tether_core::{Backend, Block};

/// A backend to run the suite on.
#[must_use]
pub struct Subject {
    pub(super) name: String,
    pub(super) kind: Kind,
    pub(super) limits: BTreeMap<String, String>,
    pub(super) preface: Option<Block>,
    pub(super) differs_in: Option<Part>,
}

pub(super) enum Kind {
    Made { claude: Option<PathBuf>, factory: Factory },
    InMemory(Capabilities),
}

type Factory = Box<dyn Fn(&Site) -> Arc<dyn Backend> + Send + Sync>;

/// Where a case wants its backend to run. The backend must take nothing from anywhere else.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Site {
    /// What to run as Claude Code: the subject's CLI, behind a wrapper that tracks its processes.
    /// It is empty for a subject with no CLI.
    pub claude: PathBuf,
    /// The folder for the backend's own files. It outlasts a restart of the host.
    pub home: PathBuf,
    /// The CLI's working directory.
    pub working_dir: PathBuf,
    /// The whole environment that the host has inherited. Of the variables that tether withholds,
    /// pass on [`PASSED`](crate::sandbox::PASSED).
    pub environment: Vec<(OsString, OsString)>,
    /// Whether the CLI is to add all its notes, as it did for version 0.2.0.
    pub claude_notes: bool,
    /// The stand-in for the Messages API.
    pub upstream_url: String,
}

/// A part in which one subject differs from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// The version of Claude Code.
    CliVersion,
    /// What starts the CLI and carries its frames, such as the Agent SDK.
    Transport,
    /// The whole way in which the CLI is driven, such as through its interactive UI.
    Session,
}

impl Subject {
    /// A backend that drives the CLI at `claude`. `factory` is called at each start of a host.
    pub fn with_cli<B: Backend>(
        name: impl Into<String>,
        claude: impl Into<PathBuf>,
        factory: impl Fn(&Site) -> B + Send + Sync + 'static,
    ) -> Self {
        Self::made(name.into(), Some(claude.into()), factory)
    }

    /// A backend that reaches [`Site::upstream_url`] in another way. The cases that count or kill
    /// processes do not apply to it.
    pub fn without_cli<B: Backend>(
        name: impl Into<String>,
        factory: impl Fn(&Site) -> B + Send + Sync + 'static,
    ) -> Self {
        Self::made(name.into(), None, factory)
    }

    /// A [`MemoryBackend`](crate::MemoryBackend) that takes its answers from the stand-in.
    pub fn in_memory(name: impl Into<String>, capabilities: Capabilities) -> Self {
        Self {
            name: name.into(),
            kind: Kind::InMemory(capabilities),
            limits: BTreeMap::new(),
            preface: None,
            differs_in: None,
        }
    }

    /// Declares that it differs only in `part` from a subject that runs every case. It then leaves out the
    /// cases on which that part has no bearing, unless `TETHER_TEST_MATRIX` is `whole`.
    pub fn differs_in(self, part: Part) -> Self {
        Self { differs_in: Some(part), ..self }
    }

    /// Declares that it cannot pass `case`, a test's name without the subject's.
    pub fn known_limit(mut self, case: impl Into<String>, reason: impl Into<String>) -> Self {
        self.limits.insert(case.into(), reason.into());
        self
    }

    /// Declares a block of exactly this text that it may put before the user's words. Like a note,
    /// it has to stay in place in every later request.
    pub fn preface(self, text: &str) -> Self {
        Self { preface: Some(Block::text(text)), ..self }
    }

    fn made<B: Backend>(
        name: String,
        claude: Option<PathBuf>,
        factory: impl Fn(&Site) -> B + Send + Sync + 'static,
    ) -> Self {
        let factory: Factory = Box::new(move |site| Arc::new(factory(site)));
        Self {
            name,
            kind: Kind::Made { claude, factory },
            limits: BTreeMap::new(),
            preface: None,
            differs_in: None,
        }
    }

    pub(super) fn claude(&self) -> Option<&PathBuf> {
        if let Kind::Made { claude, .. } = &self.kind { claude.as_ref() } else { None }
    }

    pub(super) fn shows_processes(&self) -> bool {
        !matches!(self.kind, Kind::Made { claude: None, .. })
    }
}

impl fmt::Debug for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subject").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Site {
    pub(super) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.unset(name);
        self.environment.push((name.into(), value.into()));
    }

    pub(super) fn unset(&mut self, name: &str) {
        self.environment.retain(|(set, _)| set != name);
    }
}
