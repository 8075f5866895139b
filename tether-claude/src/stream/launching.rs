//! The life of the thread that owns a process.

use tether_core::Result;
use tether_core::backend::Launch;

use super::io::{Io, Start};
use super::machine::CallOptions;
use super::{Pipes, Transport, starts_braked};
use crate::child::Child;
use crate::owner::{Answer, Channels, Responder, gone};
use crate::{Claude, Cli, Import, Mode};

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
        loop {
            let start = if model.is_none() { Start::First } else { Start::Last };
            let spawned = match waiting.take() {
                Some(spawned) => Ok(spawned),
                None => self.spawn(model.take(), &core, |_| Ok(())).await,
            };
            let io = spawned.and_then(|it| Io::new(it, &mut *self.transport, start, &mut core));
            let status = match io {
                // Shutdown waits for the last reporter, and so for the files to be gone.
                Ok(io) => io.run(&mut model).await,
                Err(error) => return core.answer(Answer::Launched(Err(error))).await,
            };
            if model.is_none() || core.retired().is_cancelled() {
                return core.exited(status).await;
            }
        }
    }

    /// Writes the import for `model`, lets `prepare` change its files, and starts the CLI on it.
    pub(super) async fn spawn(
        &mut self,
        model: Option<String>,
        core: &Responder,
        prepare: fn(&Import) -> Result<()>,
    ) -> Result<Spawned> {
        let (cli, launch) = (self.cli.clone(), self.launch.clone());
        let import = Import::write(&self.claude, self.backend, Mode::Print, cli, launch, model)?;
        prepare(&import)?;
        let command =
            core.retired().run_until_cancelled_owned(self.transport.command(&import)).await;
        let (child, pipes) = Pipes::spawn(command.ok_or_else(gone)??)?;
        let options = CallOptions { effort: import.tuning.effort, body: import.launch_body() };
        Ok(Spawned { child, pipes, options, is_braked: starts_braked(&import), import })
    }
}
