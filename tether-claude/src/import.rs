//! How a history gets into a new process: the transcript, the CLI's own notes in it, and the
//! command that resumes it. All of this blocks.

mod command;
mod files;
pub mod notes;
pub mod transcript;

use std::io;
use std::path::PathBuf;

use tether_core::backend::{Digest, History, Identity, Launch, Purpose};
use tether_core::plan::Signature;
use tether_core::{Block, Error, ErrorKind, Json, Notice, Result, Setup};

pub use self::files::Files;
use self::notes::{Found, Keeper, Save, Store, marked_effort};
use self::transcript::Transcript;
use crate::cli::{Mode, Policy, policy};
use crate::request::caching::{Caching, Habit};
use crate::request::target::Target;
use crate::request::{Fit, fidelity};
use crate::{Claude, Cli};

/// A launch, written to disk.
#[derive(Debug)]
#[non_exhaustive]
pub struct Import {
    /// The CLI to run.
    pub cli: Cli,
    /// What core asked for.
    pub launch: Launch,
    /// What the model can be sent of that.
    pub fit: Fit,
    /// The explicit settings, if there are any.
    pub settings: Option<Json>,
    /// The transcript, and the folder that holds it.
    pub files: Files,
    /// The notes that the transcript replays.
    pub found: Found,
    /// Keeps the notes of the process's requests.
    pub keeper: Keeper,
    /// The launch's breakpoints.
    pub(crate) caching: Caching,
    pub(crate) claude: Claude,
    working_dir: PathBuf,
    /// What the host has yet to be told of settings that are not tether's. `None` once it has been.
    findings: Option<Vec<String>>,
}

impl Import {
    /// Writes the transcript for `model`, or for what the launch's model last turned out to mean.
    ///
    /// It goes into `files`, whose transcript has to be gone, or else into a new folder.
    pub fn write(
        files: Option<Files>,
        claude: &Claude,
        (backend, mode): (&str, Mode),
        cli: Cli,
        launch: Launch,
        model: Option<String>,
    ) -> Result<Self> {
        let Launch { setup, history, account, purpose, .. } = &launch;
        let (home, working_dir) = (claude.config().home_dir()?, working_dir(claude, setup)?);
        let (settings, own_body) = command::settings(claude, *purpose)?;
        let effort = settings.as_ref().and_then(|it| it.str("effortLevel")?.parse().ok());
        let habit = Habit::new(claude, &cli.version);
        let caching = habit.caching(&launch.breakpoints);
        let target = Target { version: cli.version.clone(), mode, effort, own_body, habit };

        let scope =
            Digest::of([backend, &cli.version.to_string(), &account.name].map(str::as_bytes));
        let store = Store::new(&home, scope, &working_dir);
        let model = model.or_else(|| store.resolve(&setup.model));
        let model = model.unwrap_or_else(|| setup.model.to_string());
        let mut fit = Fit::new(setup.clone(), history, model, target)?;
        let store = store.for_request(mode, !fit.setup.tools.is_empty(), claude.config().has_notes);
        let found = store.replay(&fit, setup, history, &account.name);
        fit.tuning = fit.tuning_for(setup, marked_effort(&found.notes, usize::MAX));

        let write = || {
            let mut blocks = history.messages().iter().flat_map(|message| &message.content);
            // The CLI keeps media by address only in a session from its own folder.
            let profile = blocks.any(fidelity::has_address).then(|| claude.profile(account));
            let profile = profile.map(|it| it.ok_or(io::ErrorKind::NotFound)).transpose()?;
            let sessions = profile.map(|profile| working_dir.join(profile).join("projects"));
            let transcript = Transcript { fit: &fit, notes: &found.notes };
            files.map_or_else(|| Files::create(&home), Ok)?.write(
                transcript,
                &history.marked(&caching.blocks),
                sessions,
            )
        };
        Ok(Self {
            files: write()
                .map_err(|error| Error::io(format!("write to {}", home.display()), error))?,
            keeper: Keeper::new(store, &found, *purpose),
            findings: Some(policy::ignored_settings(claude, account)),
            caching,
            claude: claude.clone(),
            cli,
            launch,
            fit,
            settings,
            found,
            working_dir,
        })
    }

    /// Takes the model that the launched CLI really runs, and says whether the transcript is right
    /// for it. If not, the import has to be written again.
    pub fn confirm(&mut self, model: &str) -> bool {
        if self.fit.model == model {
            return true;
        }
        let Launch { setup, history, .. } = &self.launch;
        self.keeper.store.save_alias(&setup.model, model);
        let is_fitted =
            self.fit.adopt(model, history, marked_effort(&self.found.notes, usize::MAX));
        let found = self.notes_for(history, setup);
        self.found.lacks_opening = found.lacks_opening;
        // The CLI drops the thinking of any model but the one that it runs.
        let mut blocks = history.messages().iter().flat_map(|message| &message.content);
        is_fitted && !blocks.any(Block::is_thinking) && found.notes == self.found.notes
    }

    /// The notes that an import of this call would replay.
    pub(crate) fn notes_for(&self, history: &History, setup: &Setup) -> Found {
        self.keeper.store.replay(&self.fit, setup, history, &self.launch.account.name)
    }

    /// Whether a start should be spent on learning the notes that the history has to open with.
    pub fn lacks_opening(&self) -> bool {
        self.found.lacks_opening && self.launch.purpose != Purpose::Probe
    }

    /// What a rehearsal holds for. The binary stands for the backend's identity.
    pub(crate) fn rehearsal_key(&self) -> (Cli, Signature) {
        let signature =
            Signature::new(&self.fit.setup, &self.launch.account, &Identity::new("", ""));
        (self.cli.clone(), signature)
    }

    /// Stores what a [`NoteTracker`](notes::NoteTracker) has to keep.
    pub fn keep(&mut self, saves: impl IntoIterator<Item = Save>) {
        saves.into_iter().for_each(|save| self.keeper.keep(&self.fit.model, save));
    }

    /// Adds the policy that the process runs under.
    pub fn disclose_policy(&mut self, policy: &Policy) {
        self.findings.get_or_insert_default().splice(..0, policy.findings.iter().cloned());
    }

    /// The notices that a host needs only once, whatever the process, unless it has had them.
    pub fn first_notices(&mut self) -> Vec<Notice> {
        let findings = self.findings.take();
        findings.map_or_else(Vec::new, |findings| self.claude.first_notices(&self.cli, findings))
    }
}

fn working_dir(claude: &Claude, setup: &Setup) -> Result<PathBuf> {
    let dir = setup
        .working_dir
        .iter()
        .fold(claude.config().absolute_working_dir()?, |base, it| base.join(it));
    if !dir.is_dir() {
        let message = format!("the working directory {} is not a folder", dir.display());
        return Err(Error::new(ErrorKind::Config, message));
    }
    Ok(dir)
}
