//! A CLI that has started, and waits for its history.
//!
//! Its transcript is a FIFO, so it gets as far as reading that. The prompt and the tools follow on
//! its input, as they always do.

use std::fs::{self, File};
use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::fs::{CWD, Mode, OFlags};
use tether_core::{Cause, Error, Result};

use super::Link;
use super::launching::{Launching, Spawned};
use crate::owner::{Answer, Demand, Responder};
use crate::{Import, renewal};

/// How often to look whether the CLI has opened the FIFO.
const POLL: Duration = Duration::from_millis(5);

impl Launching {
    /// Waits for a history, which then is the launch's. Goes on with the CLI, unless that history
    /// needs another command.
    pub(super) async fn stand_by(
        &mut self,
        core: &mut Responder,
    ) -> ControlFlow<Option<ExitStatus>, Option<Spawned>> {
        let mut spawned = match self.spawn(None, core, make_fifo).await {
            Ok(spawned) => spawned,
            Err(error) => {
                core.answer(Answer::Launched(Err(error))).await;
                return ControlFlow::Break(None);
            }
        };
        let (retired, path) = (core.retired(), spawned.import.transcript.clone());
        let called = async {
            let fifo = open_once_read(&path).await;
            core.answer(Answer::Launched(Ok(()))).await;
            let Demand::Import(history) = core.next().await else { return None };
            self.claude.pending_notes().wait().await;
            Some((fifo, history))
        };
        let ended = async { while let Ok(Some(_)) = spawned.pipes.next().await {} };
        let called = tokio::select! {
            called = called => called,
            () = ended => None,
            () = retired.cancelled() => None,
        };
        let Some((fifo, history)) = called else {
            core.hang_up();
            return ControlFlow::Break(self.end(spawned).await);
        };
        self.launch.setup = core.setup().unwrap_or_else(|| self.launch.setup.clone());
        (self.launch.history, self.launch.cause) = (history, Cause::NoProcess);
        match self.hand_over(&spawned.import, fifo) {
            Some(import) => ControlFlow::Continue(Some(Spawned { import, ..spawned })),
            // The next start names the fault, if it is one.
            None => {
                self.end(spawned).await;
                ControlFlow::Continue(None)
            }
        }
    }

    fn hand_over(&self, blank: &Import, mut fifo: File) -> Option<Import> {
        // The CLI adds to the file of that name.
        fs::remove_file(&blank.transcript).ok()?;
        let import = blank.overwrite(self.backend, self.launch.clone()).ok()?;
        let transcript = fs::read(&import.transcript).ok().filter(|_| import.starts_as(blank))?;
        rustix::fs::fcntl_setfl(&fifo, OFlags::empty()).ok()?;
        tokio::task::spawn_blocking(move || io::Write::write_all(&mut fifo, &transcript));
        Some(import)
    }

    async fn end(&self, mut spawned: Spawned) -> Option<ExitStatus> {
        renewal::Lock::of(&self.claude, &self.launch.account).wait(|| true).await;
        spawned.child.reap().await
    }
}

fn make_fifo(Import { transcript, .. }: &Import) -> Result<()> {
    fs::remove_file(transcript)
        .and_then(|()| Ok(rustix::fs::mkfifoat(CWD, transcript, Mode::RUSR | Mode::WUSR)?))
        .map_err(|error| Error::io(format!("make the FIFO {}", transcript.display()), error))
}

/// Opening a FIFO in this way fails until it has a reader.
async fn open_once_read(path: &Path) -> File {
    loop {
        match rustix::fs::open(
            path,
            OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        ) {
            Ok(fifo) => return fifo.into(),
            Err(_) => tokio::time::sleep(POLL).await,
        }
    }
}
