//! The files and the command from which a process starts. All of this blocks.

use std::ffi::OsStr;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;
use tether_core::backend::{Digest, Launch};
use tether_core::{Block, Cause, Error, ErrorKind, Json, Result, ThinkingMode};
use uuid::Uuid;

use crate::notes::{Note, Store};
use crate::run_dir::RunDir;
use crate::{Claude, Cli, Mode, tools, transcript};

/// The smallest thinking budget. The API refuses one that is not below the output cap.
const MIN_THINKING_BUDGET: u32 = 1024;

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
    claude: Claude,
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
        let version = cli.version.to_string();
        let scope = Digest::of([backend, &version, &launch.account.name].map(str::as_bytes));
        let store = Store::new(&home, scope, &working_dir);
        let alias = &launch.setup.model;
        let model = model.or_else(|| store.resolve(alias)).unwrap_or_else(|| alias.to_string());
        let notes = store.find(&model, &launch.history);

        let write = || -> io::Result<_> {
            let (dir, session) = (RunDir::create(&home)?, Uuid::new_v4());
            let (path, file) = dir.create_file(&format!("{session}.jsonl"))?;
            let (file, messages) =
                (BufWriter::with_capacity(64 << 10, file), launch.history.messages());
            Ok((transcript::write(file, mode, session, &model, messages, &notes)?, path, dir))
        };
        let (last_entry, transcript, dir) =
            write().map_err(|error| Error::io(format!("write to {}", home.display()), error))?;
        let needs_rehearsal = notes.is_empty() || !claude.rehearsals().has_passed(&cli, &launch);
        let claude = claude.clone();
        Ok(Self {
            cli,
            launch,
            transcript,
            last_entry,
            settings,
            model,
            notes,
            store,
            needs_rehearsal,
            claude,
            dir,
        })
    }

    /// Takes the model that the launched CLI really runs, and says whether the transcript is right
    /// for it. If not, the import has to be written again.
    pub fn confirm(&mut self, model: &str) -> bool {
        if self.model == model {
            return true;
        }
        self.model = model.to_owned();
        self.store.save_alias(&self.launch.setup.model, model);
        let history = &self.launch.history;
        let mut blocks = history.messages().iter().flat_map(|message| &message.content);
        !blocks.any(Block::is_thinking) && self.store.find(model, history) == self.notes
    }

    /// Whether a start should be spent on learning the notes that the history has to open with.
    pub fn lacks_opening(&self) -> bool {
        self.launch.cause != Cause::Probe
            && self.notes.is_empty()
            && self.store.known(&self.model, &self.launch.history).is_none()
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
        self.claude.config().environment.fix(&mut command, more)?;
        if let Some(cap) = self.launch.setup.max_tokens {
            command.env("CLAUDE_CODE_MAX_OUTPUT_TOKENS", cap.to_string());
        }
        Ok(command)
    }

    /// The flags for the model, thinking and effort, each with its value and without its dashes.
    pub fn model_flags(&self) -> Vec<(&'static str, String)> {
        let setup = &self.launch.setup;
        let no_room = setup.max_tokens.is_some_and(|cap| cap <= MIN_THINKING_BUDGET);
        let mut flags = vec![("model", setup.model.to_string())];
        flags.extend(setup.thinking.or(no_room.then_some(ThinkingMode::Off)).map(
            |mode| match mode {
                ThinkingMode::Off => ("thinking", "disabled".to_owned()),
                ThinkingMode::Budget(tokens) => ("max-thinking-tokens", tokens.to_string()),
                _ => ("thinking", "adaptive".to_owned()),
            },
        ));
        flags.extend(
            setup.thinking_display.map(|display| ("thinking-display", display.to_string())),
        );
        flags.extend(setup.effort.map(|effort| ("effort", effort.to_string())));
        flags
    }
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
