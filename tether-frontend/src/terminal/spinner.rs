//! A line that shows that something takes time.

use std::io;
use std::time::Duration;

use console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle, TermLike};

/// Erases its line when it is dropped. Without a terminal it shows nothing.
pub fn spinner(message: &'static str) -> ProgressBar {
    if ProgressDrawTarget::stderr().is_hidden() {
        return ProgressBar::hidden();
    }
    let target = ProgressDrawTarget::term_like(Box::new(Unpadded(Term::buffered_stderr())));
    let style = ProgressStyle::with_template("{spinner:.cyan} {msg:.dim} {elapsed:.dim}");
    let spinner = ProgressBar::with_draw_target(None, target)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
        .with_message(message)
        .with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(80));
    spinner
}

/// indicatif pads its line to the terminal's width. The echo of a Ctrl-C would then wrap, and the
/// wrong line be erased, so this terminal leaves the padding out.
#[derive(Debug)]
struct Unpadded(Term);

impl TermLike for Unpadded {
    fn write_str(&self, text: &str) -> io::Result<()> {
        self.0.write_str(text.trim_end_matches(' '))
    }

    fn write_line(&self, text: &str) -> io::Result<()> {
        self.0.write_line(text)
    }

    fn width(&self) -> u16 {
        self.0.width()
    }

    fn move_cursor_up(&self, lines: usize) -> io::Result<()> {
        self.0.move_cursor_up(lines)
    }

    fn move_cursor_down(&self, lines: usize) -> io::Result<()> {
        self.0.move_cursor_down(lines)
    }

    fn move_cursor_right(&self, columns: usize) -> io::Result<()> {
        self.0.move_cursor_right(columns)
    }

    fn move_cursor_left(&self, columns: usize) -> io::Result<()> {
        self.0.move_cursor_left(columns)
    }

    fn clear_line(&self) -> io::Result<()> {
        self.0.clear_line()
    }

    fn flush(&self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Makes room for a line of text. A running spinner goes on below it.
pub fn erase_spinner() {
    if !ProgressDrawTarget::stderr().is_hidden() {
        Term::stderr().clear_line().ok();
    }
}
