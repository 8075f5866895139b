//! The life of the thread that owns a process.

use std::process::Command;

use tether_core::Result;
use tether_core::backend::{Call, Launch, Purpose};

use super::io::Io;
use super::machine::{BRAKE_OFF, BRAKE_ON, CallOptions, Outset};
use super::session::{Restart, Start, Starting};
use super::{BRAKE_VARIABLE, Pipes, Transport};
use crate::cli::Mode;
use crate::import::Import;
use crate::process::child::Child;
use crate::process::owner::{self, Answer, Responder, gone, protocol};
use crate::process::renewal;
use crate::{Claude, Cli};

/// What a process is launched from.
pub(super) struct Launching {
    pub(super) claude: Claude,
    pub(super) backend: &'static str,
    pub(super) cli: Cli,
    pub(super) launch: Launch,
    pub(super) transport: Box<dyn Transport>,
    /// The call that has turned a standby into a launch.
    pub(super) first_call: Option<Call>,
}

/// A CLI that has been told nothing yet.
pub(super) struct Spawned {
    pub(super) child: Child,
    pub(super) pipes: Pipes,
    /// What its command has set.
    pub(super) options: CallOptions,
    pub(super) is_braked: bool,
    /// Last, so that its folder outlives the child.
    pub(super) import: Import,
}

impl Launching {
    /// Starts the CLI as often as its session asks for, and serves core until it has ended.
    pub(super) async fn run(mut self, mut core: Responder) {
        let (mut waiting, mut model, mut has_switched) = (None, None, false);
        #[cfg(target_os = "linux")]
        if self.launch.purpose == Purpose::Standby {
            match self.stand_by(&mut core).await {
                std::ops::ControlFlow::Continue(spawned) => waiting = spawned,
                std::ops::ControlFlow::Break(status) => return core.exited(status).await,
            }
        }
        let error = loop {
            let is_repeated = model.is_some();
            let spawned = match waiting.take() {
                Some(spawned) => Ok(spawned),
                None => self.spawn(model.take(), &core, |_, _| Ok(())).await,
            };
            // Shutdown waits for the last reporter, and so for the files to be gone.
            let (status, restart) =
                match spawned.and_then(|it| self.connect(it, is_repeated, &mut core)) {
                    Ok(io) => io.run().await,
                    Err(error) => break error,
                };
            match restart.filter(|_| !core.retired().is_cancelled()) {
                None => return core.exited(status).await,
                Some(Restart::Rewrite(ran)) => model = Some(ran),
                Some(Restart::OtherVersion) if has_switched => {
                    break protocol("keeps changing its version");
                }
                Some(Restart::OtherVersion) => match self.claude.locate().await {
                    Ok(cli) => (self.cli, has_switched) = (cli, true),
                    Err(error) => break error,
                },
            }
        };
        core.answer(Answer::Launched(Err(error))).await;
    }

    fn connect<'a>(
        &mut self,
        spawned: Spawned,
        is_repeated: bool,
        core: &'a mut Responder,
    ) -> Result<Io<'a>> {
        let Spawned { child, pipes, options, is_braked, import } = spawned;
        let outset = Outset {
            tools: import.fit.tools.clone(),
            system: import.fit.setup.system.clone(),
            options,
            is_braked,
            needs_rehearsal: is_braked && needs_rehearsal(&import),
            last_entry: import.files.last_entry(),
            patience: owner::patience(import.launch.idle_timeout),
        };
        let start = Start {
            outset,
            fit: import.fit.clone(),
            markers: import.caching.blocks.clone(),
            user_entries: import.files.user_entries.clone(),
            notes: import.found.notes.clone(),
            account: import.launch.account.name.clone(),
            starting: Starting {
                history: import.launch.history.clone(),
                settings: import.settings.clone().unwrap_or_default(),
                is_repeated,
                first_call: self.first_call.clone(),
            },
        };
        Ok(Io::new(import, start, child, self.transport.connect(pipes)?, core))
    }

    /// Writes the import for `model`, lets `prepare` change its files and its command, and starts the CLI on it.
    pub(super) async fn spawn(
        &mut self,
        model: Option<String>,
        core: &Responder,
        prepare: impl FnOnce(&Import, &mut Command) -> Result<()>,
    ) -> Result<Spawned> {
        let (cli, launch) = (self.cli.clone(), self.launch.clone());
        let import =
            Import::write(None, &self.claude, (self.backend, Mode::Print), cli, launch, model)?;
        let command =
            core.retired().run_until_cancelled_owned(self.transport.command(&import)).await;
        let mut command = command.ok_or_else(gone)??;
        let is_braked = needs_rehearsal(&import) || import.launch.purpose == Purpose::Standby;
        command.env(BRAKE_VARIABLE, if is_braked { BRAKE_ON } else { BRAKE_OFF });
        prepare(&import, &mut command)?;
        let (child, pipes) =
            Pipes::spawn(command, renewal::Lock::of(&self.claude, &self.launch.account))?;
        let options = CallOptions {
            effort: import.fit.tuning.effort,
            body: import.fit.launch_body(),
            caching: import.caching.switches.clone(),
        };
        Ok(Spawned { child, pipes, options, is_braked, import })
    }
}

/// Whether a rehearsal of the first request could show anything new.
fn needs_rehearsal(import: &Import) -> bool {
    let may_show_notes = !import.launch.history.has_reply() || import.found.lacks_opening;
    may_show_notes || !import.claude.rehearsals().contains(&import.rehearsal_key())
}
