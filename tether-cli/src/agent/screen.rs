//! What the agent shows. All of it goes out as [`Inert`] text.

use std::io::{self, Write};

use anstyle::Style;
use indicatif::HumanCount;
use tether_core::{Delta, Error, ErrorKind, Event, Reply, Result, Stop};
use tether_frontend::advice::Advice;
use tether_frontend::terminal::{self, ACCENT, DIM, Inert, WARNING};

/// How much of a call's arguments is shown.
const MAX_ARGUMENT_CHARS: usize = 120;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stream {
    Output,
    Error,
}

#[derive(Debug)]
pub(crate) struct Screen {
    /// Where everything but the model's answer goes.
    asides: Stream,
    /// The stream and style of a line that has not ended yet.
    open_line: Option<(Stream, Style)>,
    pub(super) advice: Advice,
}

impl Screen {
    /// Only the answer goes to standard output, so that it can be piped.
    pub(crate) fn split(advice: Advice) -> Self {
        Self { asides: Stream::Error, open_line: None, advice }
    }

    /// Everything goes to standard output.
    pub(crate) fn joined(advice: Advice) -> Self {
        Self { asides: Stream::Output, open_line: None, advice }
    }

    /// Shows a line that is no part of the answer.
    pub(crate) fn aside(&mut self, style: Style, text: &str) -> Result<()> {
        self.end_line()?;
        self.write(self.asides, style, &format!("{text}\n"))
    }

    /// Ends the line on which the terminal has echoed a Ctrl-C.
    pub(crate) fn interrupted(&mut self) -> Result<()> {
        self.open_line.get_or_insert((self.asides, Style::new()));
        self.end_line()
    }

    pub(super) fn shows(event: &Event) -> bool {
        matches!(event, Event::Notice(_)) || event.text().or(thought(event)).is_some()
    }

    pub(super) fn event(&mut self, event: &Event) -> Result<()> {
        if let Event::Notice(notice) = event {
            self.aside(WARNING, &self.advice.add_to(format_args!("note: {notice}"), &notice.remedy))
        } else if let Some(thought) = thought(event) {
            self.write(self.asides, DIM.italic(), thought)
        } else {
            self.write(Stream::Output, Style::new(), event.text().unwrap_or_default())
        }
    }

    /// Shows a reply's calls, and how it came about.
    pub(super) fn reply(&mut self, reply: &Reply) -> Result<()> {
        for call in reply.message.calls() {
            let mut arguments = call.input.to_string();
            if let Some((cut, _)) = arguments.char_indices().nth(MAX_ARGUMENT_CHARS) {
                arguments.replace_range(cut.., "…");
            }
            self.aside(ACCENT, &format!("  → {} {arguments}", call.name))?;
        }
        self.aside(DIM, &format!("  {}", status(reply)))
    }

    pub(super) fn end_line(&mut self) -> Result<()> {
        match self.open_line.take() {
            Some((stream, _)) => put(stream, "\n"),
            None => Ok(()),
        }
    }

    fn write(&mut self, stream: Stream, style: Style, text: &str) -> Result<()> {
        if self.open_line != Some((stream, style)) {
            self.end_line()?;
        }
        self.open_line = (!text.ends_with('\n')).then_some((stream, style));
        put(stream, &format!("{style}{}{style:#}", Inert(text)))
    }
}

fn thought(event: &Event) -> Option<&str> {
    match event {
        Event::BlockDelta { delta: Delta::Thinking(text), .. } if !text.is_empty() => Some(text),
        _ => None,
    }
}

fn put(stream: Stream, styled: &str) -> Result<()> {
    let send = |to: &mut dyn Write| to.write_all(styled.as_bytes()).and_then(|()| to.flush());
    let outcome = match stream {
        Stream::Output => send(&mut anstream::stdout()),
        Stream::Error => send(&mut anstream::stderr()),
    };
    match outcome {
        // Nobody is left to read the reply, so it should cost no more.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Cancelled, "the output was closed"))
        }
        outcome => terminal::written(outcome),
    }
}

fn status(reply: &Reply) -> String {
    let Reply { route, cause, latency, usage, stop, .. } = reply;
    let mut parts = vec![match cause {
        Some(cause) => format!("{route} ({})", cause.as_str().replace('_', " ")),
        None => route.to_string(),
    }];
    parts.push(format!("{} ms", latency.as_millis()));
    parts.extend(usage.cache_share().map(|share| {
        let percent = (share * 100.0).floor();
        format!("{percent}% of {} tokens from cache", HumanCount(usage.total_input()))
    }));
    if !matches!(stop, Stop::EndTurn | Stop::ToolUse) {
        parts.push(format!("stopped: {stop}"));
    }
    parts.join(" · ")
}
