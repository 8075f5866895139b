//! The terminal's side of the commands that manage things: questions and reports.

use std::io::{self, Write};

use tether_claude::Dialog;
use tether_claude::process::lines::{Line, Lines};
use tether_core::backend::async_trait;
use tether_core::{Error, ErrorKind, Result};
use tether_frontend::advice::Advice;
use tether_frontend::report::{Report, Sink, as_json};
use tether_frontend::terminal::{Inert, erase_spinner, written};
use tokio::io::Stdin;
use tokio::sync::Mutex;

const MAX_ANSWER_BYTES: usize = 64 << 10;

/// How a report is printed.
#[derive(Debug, Clone, Copy, clap::Args)]
pub(crate) struct Format {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

impl Format {
    pub(crate) fn with(self, advice: Advice) -> impl Sink {
        Printer { format: self, advice }
    }
}

/// Standard output.
struct Printer {
    format: Format,
    advice: Advice,
}

impl Sink for Printer {
    fn print(&mut self, report: &impl Report) -> Result<()> {
        let mut out = io::stdout().lock();
        written(if self.format.json {
            writeln!(out, "{}", as_json(report)?)
        } else {
            writeln!(out, "{}", Inert(&self.advice.add_to(report, &report.remedies())))
        })
    }
}

/// Talks on standard error, which leaves standard output to the report.
pub(crate) struct Console {
    /// One reader for all questions, so that an abandoned one cannot take the next one's answer.
    input: Mutex<Lines<Stdin>>,
    always_yes: bool,
}

impl Console {
    pub(crate) fn new() -> Self {
        let input = Lines::with_limit(tokio::io::stdin(), MAX_ANSWER_BYTES);
        Self { input: Mutex::new(input), always_yes: false }
    }

    pub(crate) fn always_yes(self, always_yes: bool) -> Self {
        Self { always_yes, ..self }
    }
}

/// Ends the line of a question that gets no answer.
struct OpenLine;

impl Drop for OpenLine {
    fn drop(&mut self) {
        writeln!(io::stderr()).ok();
    }
}

#[async_trait]
impl Dialog for Console {
    async fn tell(&self, text: &str) {
        let mut stderr = io::stderr().lock();
        erase_spinner();
        writeln!(stderr, "{}", Inert(text)).ok();
    }

    async fn ask(&self, question: &str) -> Result<Option<String>> {
        write!(io::stderr(), "{} ", Inert(question)).ok();
        let open = OpenLine;
        let line = self.input.lock().await.next().await;
        let answer = match line.map_err(|error| Error::io("read standard input", error))? {
            Some(Line::Whole(line)) => String::from_utf8_lossy(&line).into_owned(),
            Some(Line::TooLong) => String::new(),
            None => {
                let message = "standard input ended before the answer; run this on a terminal";
                return Err(Error::new(ErrorKind::Io, message));
            }
        };
        // A terminal has echoed the user's line break.
        if io::IsTerminal::is_terminal(&io::stdin()) {
            std::mem::forget(open);
        }
        Ok(Some(answer.trim_start_matches('\u{feff}').to_owned()))
    }

    async fn confirm(&self, question: &str) -> Result<bool> {
        if self.always_yes {
            return Ok(true);
        }
        let answer = self.ask(&format!("{question} [y/N]")).await?.unwrap_or_default();
        let is_yes = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
        if !is_yes {
            self.tell("Nothing was done.").await;
        }
        Ok(is_yes)
    }
}
