//! The life of the thread that owns a process.

use std::process::Command;

use tether_core::Result;
use tether_core::backend::Launch;

use super::io::{Io, Start};
use super::machine::CallOptions;
use super::{Pipes, Transport, starts_braked};
use crate::cli::Mode;
use crate::import::Import;
use crate::process::child::Child;
use crate::process::owner::{Answer, Channels, Responder, gone, protocol};
use crate::{Claude, Cli};

/// What a process is launched from.
pub(super) struct Launching {
    pub(super) claude: Claude,
    pub(super) backend: &'static str,
    pub(super) cli: Cli,
    pub(super) launch: Launch,
    pub(super) transport: Box<dyn Transport>,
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
    /// Only a running CLI can say what an alias means and which notes it opens with. While the store
    /// knows neither, an import can take a second start.
    pub(super) async fn run(mut self, channels: Channels) {
        let mut core = Responder::new(channels, self.launch.reporter.clone());
        let (mut waiting, mut model) = (None, None);
        #[cfg(target_os = "linux")]
        if self.launch.cause == tether_core::Cause::Standby {
            match self.stand_by(&mut core).await {
                std::ops::ControlFlow::Continue(spawned) => waiting = spawned,
                std::ops::ControlFlow::Break(status) => return core.exited(status).await,
            }
        }
        let mut has_switched = false;
        loop {
            let start = if model.is_none() { Start::First } else { Start::Last };
            let spawned = match waiting.take() {
                Some(spawned) => Ok(spawned),
                None => self.spawn(model.take(), &core, |_, _| Ok(())).await,
            };
            let io = spawned.and_then(|it| Io::new(it, &mut *self.transport, start, &mut core));
            // Shutdown waits for the last reporter, and so for the files to be gone.
            let (status, start, ran) = match io {
                Ok(io) => io.run().await,
                Err(error) => return core.answer(Answer::Launched(Err(error))).await,
            };
            match start {
                _ if core.retired().is_cancelled() => return core.exited(status).await,
                Start::First | Start::Last => return core.exited(status).await,
                Start::ToRepeat => model = Some(ran),
                Start::OtherVersion => match self.claude.locate().await {
                    Ok(cli) if !has_switched => (self.cli, has_switched) = (cli, true),
                    outcome => {
                        let error =
                            outcome.err().unwrap_or_else(|| protocol("keeps changing its version"));
                        return core.answer(Answer::Launched(Err(error))).await;
                    }
                },
            }
        }
    }

    /// Writes the import for `model`, lets `prepare` change its files and its command, and starts the CLI on it.
    pub(super) async fn spawn(
        &mut self,
        model: Option<String>,
        core: &Responder,
        prepare: impl FnOnce(&Import, &mut Command) -> Result<()>,
    ) -> Result<Spawned> {
        let (cli, launch) = (self.cli.clone(), self.launch.clone());
        let import = Import::write(&self.claude, self.backend, Mode::Print, cli, launch, model)?;
        let command =
            core.retired().run_until_cancelled_owned(self.transport.command(&import)).await;
        let mut command = command.ok_or_else(gone)??;
        prepare(&import, &mut command)?;
        let (child, pipes) = Pipes::spawn(command)?;
        let options = CallOptions { effort: import.tuning.effort, body: import.launch_body() };
        Ok(Spawned { child, pipes, options, is_braked: starts_braked(&import), import })
    }
}
