//! How a history gets into a new process: the transcript, the CLI's own notes in it, and the
//! command that resumes it. All of this blocks.

mod command;
pub mod notes;
pub(crate) mod rehearsals;
pub mod transcript;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use tether_core::backend::{History, Launch};
use tether_core::model::{self, Model};
use tether_core::{Block, Cause, Error, ErrorKind, Json, Result, Setup};
use uuid::Uuid;

use crate::cli::Mode;
use crate::cli::policy;
use crate::import::notes::{Bookmark, Fact, Found, Note, Store};
use crate::import::transcript::{Transcript, UserEntry};
use crate::process::run_dir::RunDir;
use crate::request::directives::Directives;
use crate::request::fidelity;
use crate::request::tools::Toolset;
use crate::request::tuning::{Efforts, Tuning};
use crate::{Claude, Cli};

/// A launch, written to a private folder that goes when this is dropped.
#[derive(Debug)]
#[non_exhaustive]
pub struct Import {
    /// The CLI to run.
    pub cli: Cli,
    /// What core asked for. Its setup has the system messages that could not be sent as such.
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
    pub(crate) user_entries: Vec<UserEntry>,
    pub(crate) tuning: Tuning,
    pub(crate) tools: Toolset,
    pub(crate) directives: Directives,
    pub(crate) bypassed_proxy: Option<String>,
    pub(crate) claude: Claude,
    /// The setup as core gave it.
    asked: Arc<Setup>,
    mode: Mode,
    working_dir: PathBuf,
    /// The fields that the host has the CLI add to each request by a variable.
    own_body: Json,
    lacks_opening: bool,
    /// The window that the CLI gives the model, once it has said.
    cli_window: Option<u64>,
    folder: Folder,
}

/// Where a process keeps its files, and the session that they are named after.
#[derive(Debug, Clone)]
pub(crate) struct Folder {
    dir: Arc<RunDir>,
    session: Uuid,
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
        Self::write_in(None, claude, (backend, mode), cli, launch, model)
    }

    /// Writes `launch` in the place of this import, whose transcript has to be gone.
    pub(crate) fn overwrite(&self, backend: &str, launch: Launch) -> Result<Self> {
        let (folder, cli) = (Some(self.folder.clone()), self.cli.clone());
        Self::write_in(folder, &self.claude, (backend, self.mode), cli, launch, None)
    }

    fn write_in(
        folder: Option<Folder>,
        claude: &Claude,
        (backend, mode): (&str, Mode),
        cli: Cli,
        mut launch: Launch,
        model: Option<String>,
    ) -> Result<Self> {
        let (home, working_dir) = (claude.config().home_dir()?, claude.working_dir()?);
        let working_dir =
            launch.setup.working_dir.iter().fold(working_dir, |base, it| base.join(it));
        if !working_dir.is_dir() {
            let message =
                format!("the working directory {} is not a folder", working_dir.display());
            return Err(Error::new(ErrorKind::Config, message));
        }
        let (settings, own_body) = command::settings(claude, launch.cause)?;
        let store_of =
            |launch: &Launch| Store::of_launch(&home, &working_dir, (backend, mode), &cli, launch);
        let asked = launch.setup.clone();
        let alias = &asked.model;
        let model =
            model.or_else(|| store_of(&launch).resolve(alias)).unwrap_or_else(|| alias.to_string());
        let (setup, directives, tools) = fit(&asked, &launch.history, &model, &cli, mode)?;
        launch.setup = Arc::new(setup);
        let (store, messages) = (store_of(&launch), launch.history.messages());
        fidelity::check_media(messages, &model, model::window(alias, &model))?;
        let Found { notes, bookmark, lacks_opening, .. } =
            find(&store, &model, &launch.history, &launch.setup, &launch.account.name);
        let tuning = tuning(claude, &launch.setup, &model, &notes);
        if !model::is_alias(&model) {
            tuning.check()?;
        }

        let write = || -> io::Result<_> {
            let Folder { dir, session } = match folder {
                Some(folder) => folder,
                None => Folder { dir: RunDir::create(&home)?.into(), session: Uuid::new_v4() },
            };
            let name = format!("{session}.jsonl");
            let (mut path, file) = dir.create_file(&name)?;
            // The CLI keeps media by address only in a session from its own folder.
            if messages.iter().flat_map(|message| &message.content).any(fidelity::has_address) {
                let profile = claude.profile(&launch.account).ok_or(io::ErrorKind::NotFound)?;
                path = dir.link_from(&working_dir.join(profile).join("projects"))?.join(name);
            }
            let file = BufWriter::with_capacity(64 << 10, file);
            let transcript = Transcript {
                mode,
                model: &model,
                tools: &tools,
                directives: &directives.entries,
                notes: &notes,
            };
            Ok((transcript.write(file, session, messages)?, path, Folder { dir, session }))
        };
        let (user_entries, transcript, folder) =
            write().map_err(|error| Error::io(format!("write to {}", home.display()), error))?;
        let needs_rehearsal = notes.is_empty() || !claude.rehearsals().has_passed(&cli, &launch);
        Ok(Self {
            bypassed_proxy: policy::bypassed_proxy(claude, &launch.account),
            cli,
            launch,
            transcript,
            last_entry: transcript::last_entry(folder.session),
            user_entries,
            settings,
            model,
            notes,
            store,
            needs_rehearsal,
            bookmark,
            tuning,
            tools,
            directives,
            asked,
            mode,
            working_dir,
            own_body,
            claude: claude.clone(),
            lacks_opening,
            cli_window: None,
            folder,
        })
    }

    /// Takes the model that the launched CLI really runs, and says whether the transcript is right
    /// for it. If not, the import has to be written again.
    pub fn confirm(&mut self, model: &str) -> bool {
        if self.model == model {
            return true;
        }
        let assumed = std::mem::replace(&mut self.model, model.to_owned());
        let Launch { setup, history, account, .. } = &self.launch;
        self.store.save_alias(&setup.model, model);
        let (tuning, found) = (
            self.tuning_for(setup, &self.notes),
            find(&self.store, model, history, setup, &account.name),
        );
        let mut blocks = history.messages().iter().flat_map(|message| &message.content);
        let fitted = fit(&self.asked, history, model, &self.cli, self.mode).ok();
        let is_fitted = fitted.is_some_and(|(fitted, directives, tools)| {
            (&fitted, &directives, tools.exact_list())
                == (&**setup, &self.directives, self.tools.exact_list())
        });
        let is_right = is_fitted
            && !blocks.any(Block::is_thinking)
            && found.notes == self.notes
            && tuning.sends_as(&self.tuning)
            && command::withholds_system_messages(model)
                == command::withholds_system_messages(&assumed)
            && self.check_media(history).is_ok();
        (self.tuning, self.lacks_opening) = (tuning, found.lacks_opening);
        is_right
    }

    /// The notes that an import of `history` would replay, if it would start the CLI as this one has.
    pub(crate) fn notes_for(&self, history: &History, call: &Setup) -> Option<Found> {
        let Self { asked, model, cli, .. } = self;
        let (setup, directives, tools) = fit(asked, history, model, cli, self.mode).ok()?;
        self.check_media(history).ok()?;
        let is_same = setup == *self.launch.setup
            && tools == self.tools
            && directives.notices == self.directives.notices;
        let found =
            is_same.then(|| find(&self.store, model, history, call, &self.launch.account.name))?;
        (!found.lacks_opening).then_some(found)
    }

    /// Whether a start should be spent on learning the notes that the history has to open with.
    pub fn lacks_opening(&self) -> bool {
        self.lacks_opening && self.launch.cause != Cause::Probe
    }

    /// Writes one more private file, and returns its path.
    pub fn add_file(&self, name: &str, content: &[u8]) -> Result<PathBuf> {
        let write = || -> io::Result<_> {
            let (path, mut file) = self.folder.dir.create_file(name)?;
            file.write_all(content).map(|()| path)
        };
        write().map_err(|error| Error::io(format!("write {name}"), error))
    }

    /// Empties the transcript. The CLI reads it a second time before it first adds to it, and never
    /// after that.
    pub(crate) fn erase_transcript(&self) {
        let _ = std::fs::File::options().write(true).truncate(true).open(&self.transcript);
    }

    /// Fails if the model cannot answer the call that it was launched for.
    pub fn check(&self) -> Result<()> {
        self.tuning.check()
    }

    /// The window of the model, in tokens.
    pub fn context_window(&self) -> u64 {
        let reported = self.cli_window.filter(|_| Model::of(&self.model).is_guess);
        reported.unwrap_or_else(|| model::window(&self.asked.model, &self.model))
    }

    /// Takes the window that the launched CLI gives the model.
    pub(crate) fn report_window(&mut self, tokens: Option<u64>) {
        self.cli_window = tokens;
    }

    /// Refuses a history with more images and documents than the CLI would send.
    pub(crate) fn check_media(&self, history: &History) -> Result<()> {
        let window = self.cli_window.unwrap_or_else(|| self.context_window());
        fidelity::check_media(history.messages(), &self.model, window)
    }

    /// The options of a call with `setup`, in a conversation that has these `notes`.
    pub(crate) fn tuning_for(&self, setup: &Setup, notes: &[Note]) -> Tuning {
        tuning(&self.claude, setup, &self.model, notes)
    }

    /// The text that the CLI sends for the host's system messages.
    pub fn directive_texts(&self) -> impl Iterator<Item = &str> {
        self.directives.texts()
    }
}

/// What `model` can be sent of a setup and the system messages in its history.
fn fit(
    asked: &Setup,
    history: &History,
    model: &str,
    cli: &Cli,
    mode: Mode,
) -> Result<(Setup, Directives, Toolset)> {
    let mut setup = asked.clone();
    let directives = Directives::new(&mut setup, history, model, cli, mode)?;
    let tools = Toolset::exact(&setup.tools, (history, &directives), model, cli, mode)?;
    Ok((setup, directives, tools))
}

fn tuning(claude: &Claude, setup: &Setup, model: &str, notes: &[Note]) -> Tuning {
    let configured = claude.config().settings.as_ref().and_then(|it| it.str("effortLevel"));
    let [configured, marked] = [configured, Fact::Effort.latest(notes, usize::MAX)]
        .map(|level| level.and_then(|level| level.parse().ok()));
    Tuning::new(setup, model, Efforts { configured, marked })
}

/// The notes to replay for `history`, in a call with `setup`.
fn find(store: &Store, model: &str, history: &History, setup: &Setup, account: &Arc<str>) -> Found {
    let mut found = store.look_up(model, history);
    let is_effort = |note: &Note| Fact::Effort.of(note).is_some();
    if !history.has_reply() {
        // The CLI's own would be an earlier conversation's. It writes true ones in the same place.
        found.notes.retain(|note| note.as_preface().is_some());
    } else if !found.is_new && setup.effort.is_none() && !found.notes.iter().any(is_effort) {
        // Version 0.1.0 stored no effort, and left the default to the CLI.
        let level = Model::of(model).cli_effort;
        found.notes.extend(level.map(|level| Fact::Effort.note(0, level.as_str())));
    }
    if Tuning::new(setup, model, Efforts::default()).has_fixed_effort {
        // The service now refuses every mark but the first, even an old one.
        found.notes.retain(|note| !is_effort(note) || note.after == 0);
    }
    let notes = found.notes.into_iter().map(|note| note.made_on(account));
    Found { notes: notes.collect(), ..found }
}
