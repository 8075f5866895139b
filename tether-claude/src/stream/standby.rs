//! A CLI that has started, and waits for its history.
//!
//! Its transcript is a link to a pipe that it has inherited, so it gets as far as reading that. The
//! link goes through `/proc/self`, so it leads no other program to the pipe. The prompt and the tools
//! follow on the CLI's input, as they always do.

use std::fs;
use std::io::{self, PipeWriter, Write};
use std::ops::ControlFlow;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd, ioctl_fionread};
use tether_core::Error;
use tether_core::backend::Purpose;

use super::Link;
use super::launching::{Launching, Spawned};
use crate::cli::Mode;
use crate::import::Import;
use crate::process::owner::{Answer, Order, Responder};

/// How often to look whether the CLI has begun to read.
const POLL: Duration = Duration::from_millis(5);
/// A program that follows the link is unlikely to have a file of its own at this number.
const LOWEST_DESCRIPTOR: i32 = 200;

impl Launching {
    /// Waits for a call, which then is the launch's. Goes on with the CLI, unless that call
    /// needs another command.
    pub(super) async fn stand_by(
        &mut self,
        core: &mut Responder,
    ) -> ControlFlow<Option<ExitStatus>, Option<Spawned>> {
        let mut pipe = None;
        let prepare = |import: &Import, command: &mut Command| {
            let made = replace_by_pipe(import, command);
            pipe = Some(made.map_err(|error| Error::io("make a pipe for the history", error))?);
            Ok(())
        };
        let mut spawned = match self.spawn(None, core, prepare).await {
            Ok(spawned) => spawned,
            Err(error) => {
                core.answer(Answer::Launched(Err(error))).await;
                return ControlFlow::Break(None);
            }
        };
        let retired = core.retired();
        let called = async {
            let pipe = pipe?;
            while ioctl_fionread(&pipe).ok()? > 0 {
                tokio::time::sleep(POLL).await;
            }
            core.answer(Answer::Launched(Ok(()))).await;
            let Order::Take(call) = core.next().await else { return None };
            self.claude.pending_notes().wait().await;
            Some((pipe, call))
        };
        let ended = async { while let Ok(Some(_)) = spawned.pipes.next().await {} };
        let called = tokio::select! {
            called = called => called,
            () = ended => None,
            () = retired.cancelled() => None,
        };
        let Some((pipe, mut call)) = called else {
            core.hang_up();
            return ControlFlow::Break(spawned.child.reap().await);
        };
        (self.launch.setup, self.launch.history) = (call.setup.clone(), call.history.clone());
        (self.launch.purpose, self.launch.breakpoints) = (Purpose::Call, call.breakpoints.clone());
        call.held = Some(call.history.end());
        self.first_call = Some(call);
        match self.hand_over(&spawned.import, pipe) {
            Some(import) => ControlFlow::Continue(Some(Spawned { import, ..spawned })),
            // The next start names the fault, if it is one.
            None => {
                spawned.child.reap().await;
                ControlFlow::Continue(None)
            }
        }
    }

    fn hand_over(&self, blank: &Import, mut pipe: PipeWriter) -> Option<Import> {
        // The CLI adds to the file of that name.
        fs::remove_file(&blank.files.transcript).ok()?;
        let (files, cli, launch) =
            (Some(blank.files.clone()), self.cli.clone(), self.launch.clone());
        let import =
            Import::write(files, &self.claude, (self.backend, Mode::Print), cli, launch, None)
                .ok()?;
        let is_same =
            import.files.transcript == blank.files.transcript && import.fit.starts_as(&blank.fit);
        let transcript = fs::read(&import.files.transcript).ok().filter(|_| is_same)?;
        tokio::task::spawn_blocking(move || pipe.write_all(&transcript));
        Some(import)
    }
}

/// The pipe holds one empty line, whose going shows that the CLI reads.
fn replace_by_pipe(import: &Import, command: &mut Command) -> io::Result<PipeWriter> {
    let (reader, mut writer) = io::pipe()?;
    let reader: OwnedFd = fcntl_dupfd_cloexec(reader, LOWEST_DESCRIPTOR)?;
    writer.write_all(b"\n")?;
    fs::remove_file(&import.files.transcript)?;
    std::os::unix::fs::symlink(
        format!("/proc/self/fd/{}", reader.as_raw_fd()),
        &import.files.transcript,
    )?;
    // SAFETY: between fork and exec this makes one system call, and neither allocates nor locks.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(move || Ok(fcntl_setfd(&reader, FdFlags::empty())?))
    };
    Ok(writer)
}
