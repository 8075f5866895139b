//! The small agent behind `tether chat` and `tether demo`. It owns prompt, tools and history.

mod files;
mod screen;

use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::{Behavior, DefaultEditor};
use tether_core::{Error, ErrorKind, Message, Reply, Request, Result, Role, Tether};
use tether_frontend::options::Options;
use tether_frontend::terminal::{self, DIM, blocking, interruptible};

use self::files::Files;
pub(crate) use self::screen::Screen;

const SYSTEM_PROMPT: &str = "\
You are an assistant in a terminal. You can list and read the files in the user's working \
directory, and cannot change them or run commands. Read what you need before you answer. Be brief, \
and write plain text, since Markdown is not rendered.";

/// The most requests for one message, so that a model that never stops cannot drain the plan.
const MAX_ROUNDS: usize = 50;

pub(crate) struct Agent {
    model: String,
    options: Options,
    files: Files,
    history: Vec<Message>,
    pub(crate) screen: Screen,
}

impl Agent {
    /// An agent that can read `folder`, which must be a real path.
    pub(crate) fn new(model: &str, folder: PathBuf, options: Options, screen: Screen) -> Self {
        let files = Files::new(folder);
        Self { model: model.to_owned(), options, files, history: Vec::new(), screen }
    }

    /// How many replies the history holds.
    pub(crate) fn replies(&self) -> usize {
        self.history.iter().filter(|message| message.role == Role::Assistant).count()
    }

    /// Launches the process for the next message. It makes no request.
    pub(crate) async fn prewarm(&self, tether: &Tether) -> Result<()> {
        let _spinner = terminal::spinner("starting Claude Code");
        tether.prewarm(self.request(&self.history)).await
    }

    /// Answers one message, with as many tool calls as that takes. If it fails or is dropped, the
    /// history stays as it was.
    pub(crate) async fn ask(&mut self, tether: &Tether, prompt: &str) -> Result<()> {
        let mut history = self.history.clone();
        history.push(Message::user(prompt));
        for _ in 0..MAX_ROUNDS {
            let Reply { message, .. } = self.stream(tether, &history).await?;
            let calls: Vec<_> = message.calls().cloned().collect();
            history.push(message);
            if calls.is_empty() {
                self.history = history;
                return Ok(());
            }
            let files = self.files.clone();
            let run = move || Message::results(calls.iter().map(|call| files.run(call)));
            history.push(blocking(run).await);
        }
        let message = format!("no answer after {MAX_ROUNDS} requests; ask a narrower question");
        Err(Error::invalid(message))
    }

    /// Answers `first`, and then what the user types, until Ctrl-D.
    pub(crate) async fn converse(&mut self, tether: &Tether, first: Option<String>) -> Result<()> {
        let config = rustyline::Config::builder().auto_add_history(true);
        let config = config.behavior(Behavior::PreferTerm).build();
        let mut editor = DefaultEditor::with_config(config).map_err(unreadable)?;
        self.screen.aside(DIM, "Ctrl-C cancels a turn. Ctrl-D leaves.\n")?;
        let mut prompt = first.unwrap_or_default();
        loop {
            if !prompt.trim().is_empty() {
                self.ask_and_go_on(tether, &prompt).await?;
            }
            let line;
            (line, editor) = blocking(move || (editor.readline("> "), editor)).await;
            prompt = match line {
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => String::new(),
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(unreadable(error)),
            };
        }
    }

    async fn ask_and_go_on(&mut self, tether: &Tether, prompt: &str) -> Result<()> {
        match interruptible(self.ask(tether, prompt)).await {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::Cancelled => {
                self.screen.interrupted()?;
                self.screen.aside(DIM, "Cancelled. The model will not see that turn.")?;
            }
            Err(error) => terminal::report(&self.screen.advice.explain(&error)),
        }
        self.screen.aside(DIM, "")
    }

    async fn stream(&mut self, tether: &Tether, history: &[Message]) -> Result<Reply> {
        let mut turn = tether.stream(self.request(history));
        let mut spinner = Some(terminal::spinner("waiting"));
        while let Some(event) = turn.next().await {
            if Screen::shows(&event) {
                drop(spinner.take());
                self.screen.event(&event)?;
            }
        }
        drop(spinner);
        self.screen.end_line()?;
        let reply = turn.finish().await?;
        self.screen.reply(&reply)?;
        Ok(reply)
    }

    fn request(&self, history: &[Message]) -> Request {
        let request = Request::new(&*self.model, history).system(SYSTEM_PROMPT);
        self.options.complete(request.tools(Files::tools()).conversation("chat"), None)
    }
}

fn unreadable(error: ReadlineError) -> Error {
    Error::io("read from the terminal", std::io::Error::other(error))
}
