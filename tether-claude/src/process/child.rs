//! Child processes that cannot outlive their host.

use std::io;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tether_core::{Error, ErrorKind, Result};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::stderr::{Rejection, Stderr};

const CHUNK_BYTES: usize = 8192;
/// Even SIGKILL does not end a process that waits for a stuck disk.
const KILL_TIME: Duration = Duration::from_secs(10);
/// Where nothing reaps orphans, as in some containers, a group never empties.
#[cfg(unix)]
const GROUP_TIME: Duration = Duration::from_millis(500);
#[cfg(windows)]
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

/// Runs the owner of one child on a thread and a runtime of its own.
///
/// Linux ends a child when the *thread* that spawned it ends, and a pool's threads come and go. And
/// a child has to be read on time even while the host blocks its own runtime.
pub fn on_own_thread<F: Future<Output = ()>>(
    owner: impl FnOnce() -> F + Send + 'static,
) -> Result<()> {
    #[cfg(unix)]
    allow_enough_open_files();
    let (span, subscriber) =
        (tracing::Span::current(), tracing::dispatcher::get_default(Clone::clone));
    let run = move || {
        let _subscribed = tracing::dispatcher::set_default(&subscriber);
        match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(async { owner().await }.instrument(span)),
            Err(error) => tracing::error!(%error, "cannot start a runtime for a child process"),
        }
    };
    let thread = std::thread::Builder::new().name("tether-child".into()).spawn(run);
    thread.map(drop).map_err(|error| Error::io("start a thread", error))
}

/// A process takes about ten descriptors, and macOS starts a program with a limit of 256.
#[cfg(unix)]
fn allow_enough_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    /// Any more could break a host that uses `select`.
    const ENOUGH: u64 = 1024;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|limit| limit < ENOUGH) {
        let current = Some(maximum.map_or(ENOUGH, |most| most.min(ENOUGH)));
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
    }
}

/// A Job Object, whose processes Windows ends when it is closed, be it by the death of the host.
#[cfg(windows)]
fn job_of(process: &tokio::process::Child) -> Option<win32job::Job> {
    let mut limits = win32job::ExtendedLimitInfo::new();
    let job = win32job::Job::create_with_limit_info(limits.limit_kill_on_job_close()).ok()?;
    job.assign_process(process.raw_handle()? as isize).ok().map(|()| job)
}

/// Has Linux kill the child when the spawning thread ends, be it by SIGKILL of the host. Elsewhere
/// this does nothing, and the child ends when its input closes.
pub fn die_with_this_thread(command: &mut Command) {
    #[cfg(target_os = "linux")]
    {
        use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};
        let host = getpid();
        let arm = move || {
            set_parent_process_death_signal(Some(Signal::KILL))?;
            // The host may have died before the signal was armed.
            if getppid() == Some(host) { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
        };
        // SAFETY: between fork and exec, `arm` makes two system calls, and neither allocates nor locks.
        #[allow(unsafe_code)]
        unsafe {
            std::os::unix::process::CommandExt::pre_exec(command, arm)
        };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = command;
}

/// A child that leads a process group. Dropping it kills the group.
#[derive(Debug)]
pub struct Child {
    process: tokio::process::Child,
    stderr: Arc<Mutex<Stderr>>,
    reading_stderr: Option<JoinHandle<()>>,
    /// A second handle on that pipe, with which to read it at once.
    #[cfg(unix)]
    stderr_pipe: Option<std::fs::File>,
    #[cfg(windows)]
    job: Option<win32job::Job>,
}

impl Child {
    /// Spawns `command` on pipes. Call it within [`on_own_thread`].
    pub fn spawn(mut command: Command) -> Result<(Self, ChildStdin, ChildStdout)> {
        let program = command.get_program().to_owned();
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        die_with_this_thread(&mut command);
        // In a group of its own it is also spared the Ctrl-C that is meant for the host.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        #[cfg(windows)]
        std::os::windows::process::CommandExt::creation_flags(
            &mut command,
            CREATE_NEW_PROCESS_GROUP,
        );
        let failed = |error| Error::io(format!("start {}", program.display()), error);
        let mut process = tokio::process::Command::from(command).spawn().map_err(failed)?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (stdin, stdout) = pipes.ok_or_else(|| failed(io::ErrorKind::BrokenPipe.into()))?;
        Ok((Self::adopt(process), stdin, stdout))
    }

    /// Takes over a child that already leads its own group.
    pub fn adopt(mut process: tokio::process::Child) -> Self {
        let (pipe, stderr) = (process.stderr.take(), Arc::<Mutex<Stderr>>::default());
        Self {
            #[cfg(unix)]
            stderr_pipe: pipe.as_ref().and_then(|pipe| {
                std::os::fd::AsFd::as_fd(pipe).try_clone_to_owned().ok().map(Into::into)
            }),
            #[cfg(windows)]
            job: job_of(&process),
            reading_stderr: pipe.map(|pipe| tokio::spawn(read_all(pipe, stderr.clone()))),
            stderr,
            process,
        }
    }

    /// The last request that the CLI has logged as rejected, up to the line that was last read of
    /// its output.
    pub(crate) fn rejection(&self) -> Option<Rejection> {
        #[cfg_attr(not(unix), expect(unused_mut))]
        let mut stderr = self.stderr.lock();
        // The task that reads may not have had its turn yet. The pipe does not block.
        #[cfg(unix)]
        if let Some(pipe) = &self.stderr_pipe {
            let mut waiting = Vec::new();
            let _ = io::Read::read_to_end(&mut io::Read::take(pipe, 1 << 20), &mut waiting);
            stderr.take(&waiting);
        }
        stderr.rejection
    }

    pub(crate) fn id(&self) -> Option<u32> {
        self.process.id()
    }

    /// Asks the group to end. The CLI does not finish a [renewal](crate::process::renewal) of its login first.
    pub fn terminate(&mut self) {
        #[cfg(unix)]
        signal_group(self.process.id(), rustix::process::Signal::TERM);
        #[cfg(not(unix))]
        self.kill();
    }

    /// Ends the group at once.
    pub fn kill(&mut self) {
        #[cfg(unix)]
        signal_group(self.process.id(), rustix::process::Signal::KILL);
        #[cfg(windows)]
        drop(self.job.take());
        let _ = self.process.start_kill();
    }

    /// Kills what is left of the group, and waits for the child. A child that has already begun
    /// to exit keeps its status.
    pub async fn reap(&mut self) -> Option<ExitStatus> {
        // The group's id is only sure to be ours until its leader is waited for.
        self.kill();
        #[cfg(unix)]
        let group = group_of(self.process.id());
        let status = tokio::time::timeout(KILL_TIME, self.process.wait()).await.ok()?.ok()?;
        // A wrapper that was killed has not waited for its CLI.
        #[cfg(unix)]
        if let Some(group) =
            group.filter(|_| std::os::unix::process::ExitStatusExt::signal(&status) == Some(9))
        {
            let emptied = async {
                while rustix::process::test_kill_process_group(group).is_ok() {
                    tokio::time::sleep(Duration::from_millis(2)).await;
                }
            };
            let _ = tokio::time::timeout(GROUP_TIME, emptied).await;
        }
        Some(status)
    }

    /// Reaps a CLI that ended unasked, and says how it did.
    pub async fn explain_exit(&mut self) -> Error {
        let exit = self.describe_exit().await;
        Error::new(
            ErrorKind::Exited,
            format!("Claude Code ended unexpectedly ({exit}); send the call again"),
        )
    }

    /// Reaps the child, and gives its status with the end of its standard error.
    pub async fn describe_exit(&mut self) -> String {
        let mut exit = self.reap().await.map_or("no status".into(), |status| status.to_string());
        if let Some(reading) = self.reading_stderr.take() {
            let _ = tokio::time::timeout(Duration::from_secs(1), reading).await;
        }
        let last_words = self.stderr.lock().last_words();
        if !last_words.is_empty() {
            exit += &format!("; it said: {last_words:?}");
        }
        exit
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}

#[cfg(unix)]
fn group_of(leader: Option<u32>) -> Option<rustix::process::Pid> {
    rustix::process::Pid::from_raw(leader?.try_into().ok()?)
}

#[cfg(unix)]
pub(crate) fn signal_group(leader: Option<u32>, signal: rustix::process::Signal) {
    if let Some(group) = group_of(leader) {
        let _ = rustix::process::kill_process_group(group, signal);
    }
}

async fn read_all(mut pipe: ChildStderr, stderr: Arc<Mutex<Stderr>>) {
    let mut chunk = [0; CHUNK_BYTES];
    while let Ok(read @ 1..) = pipe.read(&mut chunk).await {
        stderr.lock().take(&chunk[..read]);
    }
}
