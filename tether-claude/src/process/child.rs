//! Child processes that cannot outlive their host.
//!
//! Every CLI is ended through a [`Child`], which sends no signal while the login is being renewed.

use std::io;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tether_core::{Error, ErrorKind, Result, vigil};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tracing::Instrument;

use super::renewal;
use super::stderr::Stderr;
use crate::cli::rejection::Rejection;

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
    renewal: renewal::Lock,
    owner: impl FnOnce() -> F + Send + 'static,
) -> Result<()> {
    #[cfg(unix)]
    allow_enough_open_files();
    let (span, subscriber) =
        (tracing::Span::current(), tracing::dispatcher::get_default(Clone::clone));
    // The child dies with its host, which may return from `main` in the middle of a renewal.
    let vigil = vigil::keep(renewal::TIME, move || renewal.is_held());
    let run = move || {
        let _vigil = vigil;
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

/// Starts `command` on pipes, as the leader of a new group. That also spares it the Ctrl-C that is
/// meant for the host. Call it within [`on_own_thread`].
pub(crate) fn start(mut command: Command) -> io::Result<tokio::process::Child> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    die_with_this_thread(&mut command);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    #[cfg(windows)]
    std::os::windows::process::CommandExt::creation_flags(&mut command, CREATE_NEW_PROCESS_GROUP);
    tokio::process::Command::from(command).spawn()
}

/// A child that leads a process group. Dropping it kills the group.
#[derive(Debug)]
pub struct Child {
    process: tokio::process::Child,
    renewal: renewal::Lock,
    /// Whether signals go only to the child, and not to the programs that it has started.
    #[cfg(unix)]
    spares_group: bool,
    stderr: Arc<Mutex<Stderr>>,
    /// Notified when there is a new rejection in `stderr`.
    rejected: Arc<Notify>,
    reading_stderr: Option<JoinHandle<()>>,
    /// A second handle on that pipe, with which to read it at once.
    #[cfg(unix)]
    stderr_pipe: Option<std::fs::File>,
    #[cfg(windows)]
    job: Option<win32job::Job>,
}

impl Child {
    /// Spawns `command` on pipes. Call it within [`on_own_thread`].
    pub fn spawn(
        command: Command,
        renewal: renewal::Lock,
    ) -> Result<(Self, ChildStdin, ChildStdout)> {
        let program = command.get_program().to_owned();
        let failed = |error| Error::io(format!("start {}", program.display()), error);
        let mut process = start(command).map_err(failed)?;
        let pipes = process.stdin.take().zip(process.stdout.take());
        let (stdin, stdout) = pipes.ok_or_else(|| failed(io::ErrorKind::BrokenPipe.into()))?;
        Ok((Self::adopt(process, renewal), stdin, stdout))
    }

    /// Takes over a child that already leads its own group.
    pub fn adopt(process: tokio::process::Child, renewal: renewal::Lock) -> Self {
        Self::new(process, renewal, false)
    }

    /// The same for a child whose group may hold the user's browser, which has to stay open.
    pub(crate) fn adopt_alone(process: tokio::process::Child, renewal: renewal::Lock) -> Self {
        Self::new(process, renewal, true)
    }

    fn new(mut process: tokio::process::Child, renewal: renewal::Lock, spares_group: bool) -> Self {
        let pipe = process.stderr.take();
        let (stderr, rejected) = (Arc::<Mutex<Stderr>>::default(), Arc::<Notify>::default());
        Self {
            #[cfg(unix)]
            stderr_pipe: pipe.as_ref().and_then(|pipe| {
                std::os::fd::AsFd::as_fd(pipe).try_clone_to_owned().ok().map(Into::into)
            }),
            #[cfg(windows)]
            job: if spares_group { None } else { job_of(&process) },
            reading_stderr: pipe
                .map(|pipe| tokio::spawn(read_all(pipe, stderr.clone(), rejected.clone()))),
            stderr,
            rejected,
            renewal,
            #[cfg(unix)]
            spares_group,
            process,
        }
    }

    /// The request that the CLI has logged as rejected since this was last asked, up to the line that
    /// was last read of its output.
    pub(crate) fn take_rejection(&self) -> Option<Rejection> {
        let mut stderr = self.stderr.lock();
        // The task that reads may not have had its turn yet. The pipe does not block.
        #[cfg(unix)]
        if let Some(pipe) = &self.stderr_pipe {
            let mut waiting = Vec::new();
            let _ = io::Read::read_to_end(&mut io::Read::take(pipe, 1 << 20), &mut waiting);
            stderr.take(&waiting);
        }
        stderr.rejection.take()
    }

    /// Waits until the CLI logs a rejected request. It is safe to use in `select!`.
    pub(crate) async fn rejection(&self) -> Rejection {
        loop {
            self.rejected.notified().await;
            if let Some(rejection) = self.take_rejection() {
                return rejection;
            }
        }
    }

    pub(crate) fn id(&self) -> Option<u32> {
        self.process.id()
    }

    /// Whether the login that the child runs on is being renewed.
    pub fn is_renewing(&self) -> bool {
        self.renewal.is_held()
    }

    /// Asks the child to end, unless the login is being renewed. [`Self::reap`] then waits for that.
    pub fn terminate(&mut self) {
        #[cfg(unix)]
        if !self.is_renewing() {
            self.signal(rustix::process::Signal::TERM);
        }
        #[cfg(not(unix))]
        self.kill();
    }

    /// Ends the child at once, with the same exception.
    pub fn kill(&mut self) {
        if !self.is_renewing() {
            self.force();
        }
    }

    fn force(&mut self) {
        #[cfg(unix)]
        self.signal(rustix::process::Signal::KILL);
        #[cfg(windows)]
        drop(self.job.take());
        let _ = self.process.start_kill();
    }

    #[cfg(unix)]
    fn signal(&self, signal: rustix::process::Signal) {
        match pid(self.id()) {
            Some(child) if self.spares_group => _ = rustix::process::kill_process(child, signal),
            _ => signal_group(self.id(), signal),
        }
    }

    /// It does not reap the child, since the group's id is only sure to be ours until then.
    #[cfg(unix)]
    fn is_running(&mut self) -> bool {
        use rustix::process::{WaitId, WaitIdOptions, waitid};
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        pid(self.id()).is_some_and(|child| matches!(waitid(WaitId::Pid(child), peek), Ok(None)))
    }

    #[cfg(not(unix))]
    fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    /// Waits until the child has ended by itself. It is safe to use in `select!`.
    pub(crate) async fn exit(&mut self) -> io::Result<ExitStatus> {
        self.process.wait().await
    }

    /// Waits for any renewal of the login, kills what is left of the group, and waits for the child.
    /// A child that has already begun to exit keeps its status.
    ///
    /// Keep the child's input open meanwhile: the CLI leaves some 4 s after that is closed.
    pub async fn reap(&mut self) -> Option<ExitStatus> {
        self.renewal.clone().wait(|| self.is_running()).await;
        self.force();
        #[cfg(unix)]
        let group = pid(self.id()).filter(|_| !self.spares_group);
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

    /// The same, but the child is first asked to end, and gets `grace` for that.
    pub(crate) async fn end(&mut self, grace: Duration) -> Option<ExitStatus> {
        self.renewal.clone().wait(|| self.is_running()).await;
        self.terminate();
        let _ = tokio::time::timeout(grace, self.exit()).await;
        self.reap().await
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
        self.force();
    }
}

#[cfg(unix)]
fn pid(id: Option<u32>) -> Option<rustix::process::Pid> {
    rustix::process::Pid::from_raw(id?.try_into().ok()?)
}

#[cfg(unix)]
pub(crate) fn signal_group(leader: Option<u32>, signal: rustix::process::Signal) {
    if let Some(group) = pid(leader) {
        let _ = rustix::process::kill_process_group(group, signal);
    }
}

async fn read_all(mut pipe: ChildStderr, stderr: Arc<Mutex<Stderr>>, rejected: Arc<Notify>) {
    let mut chunk = [0; CHUNK_BYTES];
    while let Ok(read @ 1..) = pipe.read(&mut chunk).await {
        let mut stderr = stderr.lock();
        stderr.take(&chunk[..read]);
        if stderr.rejection.is_some() {
            rejected.notify_one();
        }
    }
}
