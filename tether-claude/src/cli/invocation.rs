//! Runs of the CLI that serve no call, such as `auth status`.

use std::io;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use tether_core::{Account, Error, ErrorKind, Json, Remedy, Result, private};
use tokio::io::{AsyncRead, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::Claude;
use crate::cli::Greeting;
use crate::cli::claude::unblock;
use crate::cli::rejection::{LoggedFailure, log_entry};
use crate::process::child::{self, Child};
use crate::process::lines::{self, Line, Lines};
use crate::process::renewal::Lock;
use crate::stream::wire::{Control, Frame, Outgoing, Response};

/// How long an invocation may take that waits for no person.
const PATIENCE: Duration = Duration::from_secs(60);
/// How long the CLI gets to end by itself.
const GRACE: Duration = Duration::from_secs(3);
const MAX_OUTPUT_BYTES: usize = 1 << 20;
const MAX_STDERR_CHARS: usize = 400;

/// A running command. Dropping it ends the process.
#[derive(Debug)]
pub(crate) struct Invocation {
    /// Dropping this ends the process.
    input: Option<mpsc::Sender<String>>,
    output: mpsc::Receiver<io::Result<Printed>>,
    last_stderr: String,
    /// The first count of tokens that the CLI has logged as failed. It then guesses one.
    failed_count: Option<LoggedFailure>,
}

#[derive(Debug)]
pub(crate) enum Printed {
    Stdout(String),
    Stderr(String),
    Exit(ExitStatus),
}

impl Claude {
    /// Starts the CLI on the login of `account`, in a folder that holds no project's settings.
    #[cfg(feature = "roster")]
    pub(crate) async fn invoke(&self, account: &Account, args: &[&str]) -> Result<Invocation> {
        Invocation::start(self.subcommand(account, args).await?, Lock::of(self, account), ())
    }

    async fn subcommand(&self, account: &Account, args: &[&str]) -> Result<Command> {
        let mut command = self.command(self.locate().await?.path, account);
        self.config().environment.fix(&mut command, &[])?;
        let home = self.config().home_dir()?;
        let (this, account) = (self.clone(), account.clone());
        let prepare = move || {
            for folder in [&home].into_iter().chain(&account.profile) {
                private::create_dir(folder)
                    .map_err(|error| Error::io(format!("make {}", folder.display()), error))?;
            }
            if !this.profile_variables(&account)?.is_empty() {
                // These hold only tether's own values, so they may show in the list of processes.
                let pins = this.pins(&account, &command, &Json::NULL, &[])?;
                command.arg(format!("--settings={}", Json::NULL.with("env", pins)));
            }
            command.current_dir(home);
            Ok(command)
        };
        let mut command = unblock(prepare).await?;
        command.args(args);
        Ok(command)
    }

    /// Starts the CLI on `account` for its greeting. It makes no model request.
    pub async fn greeting(&self, account: &Account) -> Result<Greeting> {
        let answer =
            self.inquire("list its models", account, Control::Initialize { host: None }).await?;
        Ok(answer.decode().unwrap_or_default())
    }

    /// Starts the CLI for one control request, which is to `purpose`. It is sent no message, so it
    /// asks no model.
    pub(crate) async fn inquire(
        &self,
        purpose: &str,
        account: &Account,
        request: Control,
    ) -> Result<Json> {
        self.ask(purpose, self.subcommand(account, &[]).await?, account, [request], ()).await
    }

    /// The same for a `command` and several requests. It gives the answer to the last, unless the
    /// CLI has logged that a count of tokens in it is only a guess.
    pub(super) async fn ask(
        &self,
        purpose: &str,
        mut command: Command,
        account: &Account,
        requests: impl IntoIterator<Item = Control, IntoIter: Send> + Send,
        kept: impl Send + 'static,
    ) -> Result<Json> {
        command
            .args(["-p", "--input-format", "stream-json", "--output-format", "stream-json"])
            .args(["--verbose", "--tools", "", "--strict-mcp-config", "--no-chrome"])
            .args([
                "--setting-sources",
                "",
                "--disable-slash-commands",
                "--no-session-persistence",
            ]);
        let mut invocation = Invocation::start(command, Lock::of(self, account), kept)?;
        let in_turn = async {
            let mut answer = Json::NULL;
            for (id, request) in (1..).zip(requests) {
                let frame = Outgoing::ControlRequest { request_id: format!("{id}"), request };
                invocation.send(&serde_json::json!(frame).to_string()).await;
                answer = invocation.answer(purpose).await?;
            }
            Ok(answer)
        };
        let answer = promptly(&format!("asking Claude Code to {purpose}"), in_turn).await;
        invocation.stop().await;
        invocation.failed_count.map_or(answer, |refusal| Err(refusal.into_error(&account.name)))
    }
}

impl Invocation {
    /// What is `kept` is dropped only once the process is gone, also after a cancel.
    fn start(command: Command, renewal: Lock, kept: impl Send + 'static) -> Result<Self> {
        let (input, to_write) = mpsc::channel(4);
        let (said, output) = mpsc::channel(16);
        child::on_own_thread(renewal.clone(), async move || {
            let exit = supervise(command, renewal, to_write, &said).await;
            drop(kept);
            let _ = said.send(exit.map(Printed::Exit)).await;
        })?;
        Ok(Self { input: Some(input), output, last_stderr: String::new(), failed_count: None })
    }

    /// Writes a line. If the process has ended, [`Self::next`] says how.
    pub(crate) async fn send(&self, line: &str) {
        if let Some(input) = &self.input {
            let _ = input.send(format!("{line}\n")).await;
        }
    }

    /// The next line, or at last the exit. It is safe to use in `select!`.
    pub(crate) async fn next(&mut self) -> Result<Printed> {
        let said = self.output.recv().await.unwrap_or(Err(io::ErrorKind::BrokenPipe.into()));
        let said = said.map_err(|error| Error::io("run Claude Code", error))?;
        match &said {
            Printed::Stderr(line) if log_entry(line).is_some() => {
                self.failed_count =
                    self.failed_count.take().or_else(|| LoggedFailure::of_count(line));
            }
            Printed::Stderr(line) if !line.trim().is_empty() => {
                self.last_stderr = line.trim().to_owned();
            }
            _ => {}
        }
        Ok(said)
    }

    /// Waits for the exit, and gives it with the standard output.
    #[cfg(feature = "roster")]
    pub(crate) async fn finish(&mut self) -> Result<(ExitStatus, String)> {
        let mut output = String::new();
        loop {
            match self.next().await? {
                Printed::Stdout(line) if output.len() < MAX_OUTPUT_BYTES => {
                    output += &(line + "\n")
                }
                Printed::Exit(status) => return Ok((status, output)),
                _ => {}
            }
        }
    }

    async fn answer(&mut self, purpose: &str) -> Result<Json> {
        let fault = loop {
            match self.next().await? {
                Printed::Stdout(line) => {
                    let Ok(Frame::ControlResponse { response }) = lines::parse_as(line.as_bytes())
                    else {
                        continue;
                    };
                    match response {
                        Response::Success { response, .. } => {
                            return Ok(response.unwrap_or_default());
                        }
                        Response::Error { error, .. } => {
                            break format!("{:?}", error.unwrap_or_default());
                        }
                    }
                }
                Printed::Exit(status) => break self.explain(status),
                Printed::Stderr(_) => {}
            }
        };
        let message = format!("Claude Code did not {purpose} ({fault}); check its installation");
        Err(Error::new(ErrorKind::Protocol, message).with_remedy(Remedy::RunDoctor))
    }

    /// Ends the process, and reads all that it has said.
    pub(crate) async fn stop(&mut self) {
        self.input = None;
        while self.next().await.is_ok() {}
    }

    /// Keeps `secret` out of [`Self::explain`].
    #[cfg(feature = "roster")]
    pub(crate) fn conceal(&mut self, secret: &str) {
        self.last_stderr = self.last_stderr.replace(secret, "…");
    }

    /// An exit, with the last line of standard error.
    pub(crate) fn explain(&self, status: ExitStatus) -> String {
        let last_stderr: String = self.last_stderr.chars().take(MAX_STDERR_CHARS).collect();
        if last_stderr.is_empty() {
            status.to_string()
        } else {
            format!("{status}: {last_stderr:?}")
        }
    }
}

/// Gives up on `work`, which `what` names, if it takes far longer than it should.
pub(crate) async fn promptly<T>(what: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(PATIENCE, work).await.unwrap_or_else(|_| {
        let message = format!("{what} took more than {PATIENCE:?}; check the network, and retry");
        Err(Error::new(ErrorKind::Timeout, message))
    })
}

async fn supervise(
    command: Command,
    renewal: Lock,
    mut input: mpsc::Receiver<String>,
    said: &mpsc::Sender<io::Result<Printed>>,
) -> io::Result<ExitStatus> {
    let mut process = child::start(command)?;
    let readers = [
        process.stdout.take().map(|pipe| tokio::spawn(relay(pipe, Printed::Stdout, said.clone()))),
        process.stderr.take().map(|pipe| tokio::spawn(relay(pipe, Printed::Stderr, said.clone()))),
    ];
    // This stays open until the child has ended, since the CLI would leave in the middle of a renewal.
    let mut stdin = process.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut child = Child::adopt_alone(process, renewal);
    let feed = async {
        while let Some(line) = input.recv().await {
            let _ = stdin.write_all(line.as_bytes()).await;
        }
    };
    tokio::select! {
        _ = child.exit() => {}
        () = feed => {}
        () = said.closed() => {}
    }
    let status = child.end(GRACE).await.ok_or(io::ErrorKind::TimedOut)?;
    // A browser may have inherited the pipes, so their end is not certain to come.
    let drained = async {
        for reader in readers.into_iter().flatten() {
            let _ = reader.await;
        }
    };
    let _ = timeout(GRACE, drained).await;
    Ok(status)
}

async fn relay(
    pipe: impl AsyncRead + Unpin,
    wrap: fn(String) -> Printed,
    said: mpsc::Sender<io::Result<Printed>>,
) {
    let mut lines = Lines::with_limit(pipe, MAX_OUTPUT_BYTES);
    while let Ok(Some(line)) = lines.next().await {
        if let Line::Whole(line) = line {
            let _ = said.send(Ok(wrap(String::from_utf8_lossy(&line).into_owned()))).await;
        }
    }
}
