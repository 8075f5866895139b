//! A line that shows that something takes time.
//!
//! indicatif's fills the terminal's width. The echo of a Ctrl-C then wraps, and the wrong line is
//! erased.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::{ACCENT, DIM};

const FRAMES: &str = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const TICK: Duration = Duration::from_millis(80);
const ERASE_LINE: &str = "\r\x1b[2K";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

/// Erases its line when it is dropped.
pub(crate) struct Spinner(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

/// Without a terminal it shows nothing.
pub(crate) fn spinner(message: &'static str) -> Spinner {
    let (stop, stopped) = mpsc::channel();
    let spin = move || {
        let started = Instant::now();
        for frame in FRAMES.chars().cycle() {
            let seconds = started.elapsed().as_secs();
            let mut line =
                anstream::AutoStream::new(Vec::new(), anstream::stderr().current_choice());
            write!(line, "{ACCENT}{frame}{ACCENT:#} {DIM}{message} {seconds}s{DIM:#}").ok();
            let (before, line) = (format!("{ERASE_LINE}{WRAP_OFF}"), line.into_inner());
            io::stderr().write_all(&[before.as_bytes(), &line, WRAP_ON.as_bytes()].concat()).ok();
            if stopped.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
        erase_spinner();
    };
    Spinner(can_redraw().then(|| (stop, thread::spawn(spin))))
}

/// Makes room for a line of text. A running spinner goes on below it.
pub(crate) fn erase_spinner() {
    if can_redraw() {
        io::stderr().write_all(ERASE_LINE.as_bytes()).ok();
    }
}

fn can_redraw() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

impl Drop for Spinner {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}
