//! The UI's process and its pseudo-terminal.

use std::io;
use std::process::Command;

use pty_process::{OwnedReadPty, OwnedWritePty, Size};
use tether_claude::process::child::{self, Child};
use tether_claude::process::renewal;
use tether_core::{Error, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;

use crate::screen::Screen;

const ROWS: u16 = 40;
const COLUMNS: u16 = 120;

/// Dropping it kills the process group.
pub(crate) struct Terminal {
    pub(crate) child: Child,
    keyboard: OwnedWritePty,
    display: watch::Receiver<vt100::Parser>,
}

impl Terminal {
    /// Call it on the thread that will own the process.
    pub(crate) fn spawn(mut command: Command, renewal: renewal::Lock) -> Result<Self> {
        let action = format!("start {} in a terminal", command.get_program().display());
        child::die_with_this_thread(&mut command);
        let open = || {
            let (pty, pts) = pty_process::open()?;
            pty.resize(Size::new(ROWS, COLUMNS))?;
            let command = pty_process::Command::from(tokio::process::Command::from(command));
            Ok::<_, pty_process::Error>((pty, command.spawn(pts)?))
        };
        let (pty, process) = open().map_err(|error| Error::io(action, io::Error::other(error)))?;
        let (output, keyboard) = pty.into_split();
        let (painter, display) = watch::channel(vt100::Parser::new(ROWS, COLUMNS, 0));
        tokio::spawn(paint(output, painter));
        Ok(Self { child: Child::adopt(process, renewal), keyboard, display })
    }

    pub(crate) fn screen(&self) -> Screen {
        Screen(self.display.borrow().screen().rows(0, COLUMNS).collect())
    }

    /// Only constants are typed: the UI would run a `!command` in the host's text, and alter more.
    ///
    /// A closed terminal is no error here, since [`Self::closed`] will tell.
    pub(crate) async fn press(&mut self, keys: &'static str) {
        let _ = self.keyboard.write_all(keys.as_bytes()).await;
    }

    /// Waits until the process has ended. It is safe to use in `select!`.
    pub(crate) async fn closed(&mut self) {
        while self.display.changed().await.is_ok() {}
    }
}

/// The UI blocks unless its output is read.
async fn paint(mut output: OwnedReadPty, painter: watch::Sender<vt100::Parser>) {
    let mut chunk = vec![0; 16 << 10];
    while let Ok(read @ 1..) = output.read(&mut chunk).await {
        painter.send_modify(|display| display.process(&chunk[..read]));
    }
}
