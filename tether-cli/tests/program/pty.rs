//! Drives a program on a terminal.

use pty_process::{Pty, Size};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::host::soon;

pub(crate) struct Terminal {
    pub(crate) pty: Pty,
    pub(crate) child: Child,
    pub(crate) unread: Vec<u8>,
}

impl Terminal {
    pub(crate) fn run(command: &Command) -> Self {
        let (pty, pts) = pty_process::open().unwrap();
        pty.resize(Size::new(24, 80)).unwrap();
        let command = command.as_std();
        let child = pty_process::Command::new(command.get_program())
            .args(command.get_args())
            .current_dir(command.get_current_dir().unwrap())
            .env_clear()
            .envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .env("TERM", "xterm")
            .kill_on_drop(true)
            .spawn(pts);
        Self { pty, child: child.unwrap(), unread: Vec::new() }
    }

    /// Reads up to the end of the next `text`, and gives what it has read.
    pub(crate) async fn expect(&mut self, text: &str) -> String {
        loop {
            let found = self.unread.windows(text.len()).position(|bytes| bytes == text.as_bytes());
            if let Some(start) = found {
                let read = self.unread.drain(..start + text.len());
                return String::from_utf8_lossy(read.as_slice()).into_owned();
            }
            let read = soon(self.pty.read_buf(&mut self.unread)).await;
            let unread = String::from_utf8_lossy(&self.unread);
            assert!(read.is_ok_and(|bytes| bytes > 0), "no {text:?} in {unread:?}");
        }
    }

    pub(crate) async fn press(&mut self, keys: &str) {
        self.pty.write_all(keys.as_bytes()).await.unwrap();
    }
}
