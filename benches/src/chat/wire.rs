//! JSON lines to and from a child.

use std::process::Stdio;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::Result;

pub(super) struct Wire {
    child: Child,
    stdin: ChildStdin,
    stdout: Lines<BufReader<ChildStdout>>,
}

impl Wire {
    pub(super) fn spawn(command: &mut Command) -> Result<Self> {
        let spawned =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn();
        let mut child = spawned.map_err(|error| {
            format!("cannot start {}: {error}", command.as_std().get_program().display())
        })?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).ok_or("no pipes")?;
        Ok(Self { child, stdin, stdout: BufReader::new(stdout).lines() })
    }

    pub(super) fn id(&self) -> Option<u32> {
        self.child.id()
    }

    pub(super) async fn send(&mut self, line: Value) -> Result {
        Ok(self.stdin.write_all(format!("{line}\n").as_bytes()).await?)
    }

    pub(super) async fn next(&mut self) -> Result<Value> {
        Ok(serde_json::from_str(&self.stdout.next_line().await?.ok_or("the child has ended")?)?)
    }

    /// Closes its input, and reads on until it has ended.
    pub(super) async fn close(self) -> Result {
        let Self { mut child, stdin, mut stdout } = self;
        drop(stdin);
        while stdout.next_line().await?.is_some() {}
        child.wait().await?;
        Ok(())
    }
}
