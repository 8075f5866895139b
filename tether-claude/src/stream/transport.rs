//! What lies between the protocol and the CLI's pipes.

use std::process::Command;

use tether_core::Result;
use tether_core::backend::async_trait;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;

use crate::import::Import;
use crate::process::child::Child;
use crate::process::lines::{Line, Lines};
use crate::process::owner::protocol;
use crate::process::renewal;

const MAX_UNREAD_LINES: usize = 4096;

/// A way to start the CLI and to reach it. Its methods run on the process's own thread, so they may block.
#[async_trait(?Send)]
pub trait Transport: Send + 'static {
    /// The command that starts the CLI on `import`.
    async fn command(&mut self, import: &Import) -> Result<Command>;

    /// Connects to the CLI that the last command has started. By default nothing lies between.
    fn connect(&mut self, pipes: Pipes) -> Result<Box<dyn Link>> {
        Ok(Box::new(pipes))
    }
}

/// The lines of stream-json, in both directions.
#[async_trait(?Send)]
pub trait Link {
    /// Queues a line, which has no LF. One that `starts_turn` leads the CLI to announce a request.
    fn send(&mut self, line: Vec<u8>, starts_turn: bool) -> Result<()>;

    /// The next line, or `None` once the CLI has ended. It has to be safe to use in `select!`.
    async fn next(&mut self) -> Result<Option<Line>>;
}

/// The CLI's own pipes.
#[derive(Debug)]
pub struct Pipes {
    input: mpsc::Sender<Vec<u8>>,
    output: Lines<ChildStdout>,
    #[cfg_attr(not(unix), expect(dead_code, reason = "there are no signals"))]
    leader: Option<u32>,
}

impl Pipes {
    pub(super) fn spawn(command: Command, renewal: renewal::Lock) -> Result<(Child, Self)> {
        let (child, stdin, stdout) = Child::spawn(command, renewal)?;
        let (input, queue) = mpsc::channel(MAX_UNREAD_LINES);
        tokio::spawn(write_lines(stdin, queue));
        let leader = child.id();
        Ok((child, Self { input, output: Lines::new(stdout), leader }))
    }

    /// Takes lines for the CLI, with no LF, from any thread.
    pub fn input(&self) -> mpsc::Sender<Vec<u8>> {
        self.input.clone()
    }

    /// Stops the CLI, or lets it go on. On Windows this does nothing.
    pub fn hold(&self, is_held: bool) {
        #[cfg(unix)]
        {
            use rustix::process::Signal;
            crate::process::child::signal_group(
                self.leader,
                if is_held { Signal::STOP } else { Signal::CONT },
            );
        }
        #[cfg(not(unix))]
        let _ = is_held;
    }
}

#[async_trait(?Send)]
impl Link for Pipes {
    /// A closed pipe is no error here: reading will find out why it closed.
    fn send(&mut self, line: Vec<u8>, _: bool) -> Result<()> {
        match self.input.try_send(line) {
            Err(mpsc::error::TrySendError::Full(_)) => {
                Err(protocol("has stopped reading its input"))
            }
            _ => Ok(()),
        }
    }

    async fn next(&mut self) -> Result<Option<Line>> {
        Ok(self.output.next().await.ok().flatten())
    }
}

async fn write_lines(mut pipe: ChildStdin, mut lines: mpsc::Receiver<Vec<u8>>) {
    while let Some(mut line) = lines.recv().await {
        line.push(b'\n');
        if pipe.write_all(&line).await.is_err() {
            return;
        }
    }
}
