//! Plumbing for subcommands that talk to a person.

mod signals;
mod spinner;

use std::fmt::{self, Write as _};
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use tether_core::{Error, Result};

pub use self::signals::{any_signal, interruptible, terminable};
pub use self::spinner::{erase_spinner, spinner};

/// For headings and totals.
pub const BOLD: Style = Style::new().bold();
/// For what a reader can skip.
pub const DIM: Style = Style::new().dimmed();
/// For charts and names.
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
/// For what is amiss.
pub const WARNING: Style = AnsiColor::Yellow.on_default();
const FAILURE: Style = AnsiColor::Red.on_default().bold();

/// Text from outside, shown so that a terminal cannot take any of it for a command.
#[derive(Debug)]
pub struct Inert<'a>(pub &'a str);

impl fmt::Display for Inert<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '\n' | '\t' => f.write_char(c),
            '\r' => Ok(()),
            _ if is_obeyed(c) => c.escape_unicode().fmt(f),
            _ => f.write_char(c),
        })
    }
}

/// Whether it is a control character, or one that reorders the text around it.
pub fn is_obeyed(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Prints an error on standard error.
pub fn report(message: &str) {
    writeln!(anstream::stderr(), "{FAILURE}error:{FAILURE:#} {}", Inert(message)).ok();
}

/// The outcome of writing to standard output. A reader that has left is no failure.
pub fn written(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.map_err(|error| Error::io("write to standard output", error)),
    }
}

/// Runs blocking work off the runtime.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inert_text_keeps_its_layout_and_loses_its_commands() {
        let shown = Inert("é\t👩‍💻\r\n\x1b]0;title\x07\u{9b}2J\x08\u{202e}").to_string();
        assert_eq!(shown, "é\t👩‍💻\n\\u{1b}]0;title\\u{7}\\u{9b}2J\\u{8}\\u{202e}");
    }
}
