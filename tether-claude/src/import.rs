//! How a history gets into a new process: the transcript, the CLI's own notes in it, and the
//! command that resumes it. All of this blocks.

pub mod notes;
pub(crate) mod rehearsals;
pub mod transcript;

use std::ffi::OsStr;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Map, Value, json};
use tether_core::backend::Launch;
use tether_core::{Block, Cause, Error, ErrorKind, Json, Result};
use uuid::Uuid;

use crate::cli::policy;
use crate::notes::{Bookmark, Found, Note, Store};
use crate::process::run_dir::RunDir;
use crate::request::tuning::Tuning;
use crate::{Claude, Cli, Mode, fidelity, tools};

/// A JSON object whose fields replace those of each request.
const EXTRA_BODY: &str = "CLAUDE_CODE_EXTRA_BODY";
const CAPABILITIES: &str = "CLAUDE_CODE_MODEL_CAPABILITIES";
const BETAS: &str = "ANTHROPIC_BETAS";

/// A launch, written to a private folder that goes when this is dropped.
#[derive(Debug)]
#[non_exhaustive]
pub struct Import {
    /// The CLI to run.
    pub cli: Cli,
    /// What core asked for.
    pub launch: Launch,
    /// The history, for `--resume`.
    pub transcript: PathBuf,
    /// Its last entry, for `--resume-session-at`. Without that the CLI invents an ending.
    pub last_entry: Uuid,
    /// The explicit settings, if there are any.
    pub settings: Option<Json>,
    /// The model that the transcript was written for.
    pub model: String,
    /// The notes that it replays.
    pub notes: Vec<Note>,
    /// Where notes are kept.
    pub store: Store,
    /// Whether a rehearsal of its first request could show anything new.
    pub(crate) needs_rehearsal: bool,
    pub(crate) bookmark: Bookmark,
    pub(crate) tuning: Tuning,
    pub(crate) bypassed_proxy: Option<String>,
    pub(crate) claude: Claude,
    lacks_opening: bool,
    dir: RunDir,
}

impl Import {
    /// Writes the transcript for `model`, or for what the launch's model last turned out to mean.
    pub fn write(
        claude: &Claude,
        backend: &str,
        mode: Mode,
        cli: Cli,
        launch: Launch,
        model: Option<String>,
    ) -> Result<Self> {
        let (home, working_dir) = (claude.config().home_dir()?, claude.working_dir()?);
        if !working_dir.is_dir() {
            let message =
                format!("the working directory {} is not a folder", working_dir.display());
            return Err(Error::new(ErrorKind::Config, message));
        }
        tools::check_descriptions(&launch.setup.tools, &cli.version)?;
        let settings = settings(claude, launch.cause)?;
        let store = Store::of_launch(&home, &working_dir, (backend, mode), &cli, &launch);
        let alias = &launch.setup.model;
        let model = model.or_else(|| store.resolve(alias)).unwrap_or_else(|| alias.to_string());
        let messages = launch.history.messages();
        fidelity::check_media(messages, alias, &model, &cli)?;
        let Found { notes, bookmark, lacks_opening } = find(&store, &model, &launch);
        let tuning = Tuning::new(&launch.setup, &model);

        let write = || -> io::Result<_> {
            let (dir, session) = (RunDir::create(&home)?, Uuid::new_v4());
            let name = format!("{session}.jsonl");
            let (mut path, file) = dir.create_file(&name)?;
            // The CLI keeps media by address only in a session from its own folder.
            if messages.iter().flat_map(|message| &message.content).any(fidelity::has_address) {
                let profile = claude.profile(&launch.account).ok_or(io::ErrorKind::NotFound)?;
                path = dir.link_from(&working_dir.join(profile).join("projects"))?.join(name);
            }
            let file = BufWriter::with_capacity(64 << 10, file);
            Ok((transcript::write(file, mode, session, &model, messages, &notes)?, path, dir))
        };
        let (last_entry, transcript, dir) =
            write().map_err(|error| Error::io(format!("write to {}", home.display()), error))?;
        let needs_rehearsal = notes.is_empty() || !claude.rehearsals().has_passed(&cli, &launch);
        Ok(Self {
            bypassed_proxy: policy::bypassed_proxy(claude, &launch.account),
            cli,
            launch,
            transcript,
            last_entry,
            settings,
            model,
            notes,
            store,
            needs_rehearsal,
            bookmark,
            tuning,
            claude: claude.clone(),
            lacks_opening,
            dir,
        })
    }

    /// Takes the model that the launched CLI really runs, and says whether the transcript is right
    /// for it. If not, the import has to be written again.
    pub fn confirm(&mut self, model: &str) -> bool {
        if self.model == model {
            return true;
        }
        let assumed = std::mem::replace(&mut self.model, model.to_owned());
        let Launch { setup, history, .. } = &self.launch;
        self.store.save_alias(&setup.model, model);
        let (tuning, found) = (Tuning::new(setup, model), find(&self.store, model, &self.launch));
        let mut blocks = history.messages().iter().flat_map(|message| &message.content);
        let is_right = !blocks.any(Block::is_thinking)
            && found.notes == self.notes
            && tuning.sends_as(&Tuning::new(setup, &assumed))
            && fidelity::check_media(history.messages(), &setup.model, model, &self.cli).is_ok();
        (self.tuning.notices, self.lacks_opening) = (tuning.notices, found.lacks_opening);
        is_right
    }

    /// Whether a start should be spent on learning the notes that the history has to open with.
    pub fn lacks_opening(&self) -> bool {
        self.lacks_opening && self.launch.cause != Cause::Probe
    }

    /// Writes one more private file, and returns its path.
    pub fn add_file(&self, name: &str, content: &[u8]) -> Result<PathBuf> {
        let write = || -> io::Result<_> {
            let (path, mut file) = self.dir.create_file(name)?;
            file.write_all(content).map(|()| path)
        };
        write().map_err(|error| Error::io(format!("write {name}"), error))
    }

    /// A command in the working directory, with the environment of a model process and `more`.
    pub fn command(&self, program: impl AsRef<OsStr>, more: &[(&str, &str)]) -> Result<Command> {
        let mut command = self.claude.command(program, &self.launch.account);
        command.current_dir(self.claude.working_dir()?);
        let environment = &self.claude.config().environment;
        environment.fix(&mut command, more)?;
        // The CLI logs the text of each failed tool. On Linux that log then goes with the process.
        command.env("XDG_CACHE_HOME", self.dir.path());
        if let Some(cap) = self.tuning.max_tokens {
            command.env("CLAUDE_CODE_MAX_OUTPUT_TOKENS", cap.to_string());
        }
        let own = environment.passed_value(EXTRA_BODY).map(|body| serde_json::from_str(&body));
        let own: Map<_, _> = own.transpose().map(Option::unwrap_or_default).map_err(|error| {
            Error::new(ErrorKind::Config, format!("{EXTRA_BODY} must be a JSON object"))
                .with_source(error)
        })?;
        let body = Value::Object(self.tuning.body.clone().into_iter().chain(own).collect());
        command.env(EXTRA_BODY, body.to_string());
        if self.model == "claude-sonnet-5" {
            // The API documents that it takes no system messages, but the CLI would send some.
            environment.default_to(&mut command, &[(CAPABILITIES, "-mid_conv_system")]);
        }
        if let Some(beta) = self.tuning.beta {
            let betas: Vec<_> =
                environment.passed_value(BETAS).into_iter().chain([beta.into()]).collect();
            command.env(BETAS, betas.join(","));
        }
        Ok(command)
    }

    /// The flags for the model, thinking and effort, each with its value and without its dashes.
    pub fn model_flags(&self) -> Vec<(&'static str, String)> {
        let model = ("model", self.launch.setup.model.to_string());
        let effort = self.tuning.effort.map(|effort| ("effort", effort.to_string()));
        [model, self.tuning.thinking_flag()].into_iter().chain(effort).collect()
    }
}

/// The notes to replay for `launch`.
fn find(store: &Store, model: &str, launch: &Launch) -> Found {
    let mut found = store.look_up(model, &launch.history);
    if !launch.history.has_reply() {
        // The CLI's own would be an earlier conversation's. It writes true ones in the same place.
        found.notes.retain(|note| note.as_preface().is_some());
    }
    let notes = found.notes.into_iter().map(|note| note.made_on(&launch.account.name));
    Found { notes: notes.collect(), ..found }
}

fn settings(claude: &Claude, cause: Cause) -> Result<Option<Json>> {
    let Some(settings) = &claude.config().settings else { return Ok(None) };
    if !settings.is_object() {
        return Err(Error::new(ErrorKind::Config, "Claude settings must be a JSON object"));
    }
    if cause != Cause::Probe {
        return Ok(Some(settings.clone()));
    }
    const NO_HOOKS: &str = "disableAllHooks";
    let others = settings.fields().filter(|(key, _)| *key != NO_HOOKS);
    let others = others.map(|(key, value)| (key, value.clone()));
    Ok(Some(Json::object(others.chain([(NO_HOOKS, json!(true).into())]))))
}
