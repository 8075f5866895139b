//! Everything that connects us to one UI, and what has to be handled whenever it is heard.

use std::time::Duration;

use serde_json::json;
use tether_claude::mcp::{self, Server};
use tether_claude::owner::protocol;
use tether_claude::tools::Toolset;
use tether_claude::{Failure, Import, Mode, NoteTracker, owner};
use tether_core::{Block, Error, Json, Result, ToolResult};
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::command::Draft;
use crate::endpoint::{Endpoint, Heard, Held};
use crate::hold::Hold;
use crate::inspect::Sent;
use crate::journal::Journal;
use crate::screen::Screen;
use crate::terminal::Terminal;
use crate::upstream::Upstream;

/// The MCP prompt that carries the user's words, and the command that makes the UI fetch it.
const PROMPT: &str = "turn";
const COMMAND: &str = "/mcp__host__turn ";

/// How often the screen or the transcript is looked at while something is awaited there.
pub(crate) const GLANCE: Duration = Duration::from_millis(5);
/// The UI writes notes some 100 ms after it has made their request.
const NOTES_WAIT: Duration = Duration::from_secs(3);

pub(crate) struct Link {
    pub(crate) terminal: Terminal,
    endpoint: Endpoint,
    pub(crate) upstream: Upstream,
    mcp: Server<oneshot::Sender<Json>>,
    /// What the prompt will give when the UI fetches it.
    words: Vec<Block>,
    /// When the UI got the list of tools, and that of prompts.
    listed: [Option<Instant>; 2],
    /// Until the UI has been released.
    pub(crate) hold: Option<Hold>,
    journal: Journal,
    /// How long to wait for a note. After one that never came, not at all.
    notes_wait: Duration,
    pub(crate) tracker: NoteTracker,
    /// Last, so that its folder outlives the child.
    pub(crate) import: Import,
}

/// The request of a turn. It goes no further than the relay unless it is forwarded.
pub(crate) struct Asked {
    pub(crate) held: Held,
    pub(crate) sent: Sent,
}

/// What the UI does that a session has to answer.
pub(crate) enum Signal {
    Asked(Box<Asked>),
    /// A turn has ended in this failure.
    Failed(Error),
}

impl Link {
    pub(crate) async fn open(import: Import) -> Result<Self> {
        let tools = Toolset::new(&import.launch.setup.tools, Mode::Interactive)?;
        let draft = Draft::new(&import)?;
        let upstream = Upstream::new(&draft.base_url(), |name| draft.variable(name))?;
        let endpoint = Endpoint::open(upstream.clone()).await?;
        let (command, hold) = draft.finish(&endpoint.address)?;
        let journal = Journal::open(&import.transcript)
            .map_err(|error| Error::io("follow the transcript", error))?;
        Ok(Self {
            terminal: Terminal::spawn(command)?,
            endpoint,
            upstream,
            mcp: Server::new(tools).with_prompts(),
            words: Vec::new(),
            listed: [None; 2],
            hold: Some(hold),
            journal,
            notes_wait: NOTES_WAIT,
            tracker: NoteTracker::new(&import),
            import,
        })
    }

    pub(crate) fn tools(&self) -> &Toolset {
        self.mcp.tools()
    }

    /// Since when the UI has had both lists.
    pub(crate) fn listed_at(&self) -> Option<Instant> {
        Some(self.listed[0]?.max(self.listed[1]?))
    }

    /// The next signal. It is safe to use in `select!`.
    pub(crate) async fn next(&mut self) -> Result<Signal> {
        loop {
            let heard = tokio::select! {
                biased;
                () = self.terminal.closed() => return Err(self.terminal.explain_exit().await),
                heard = self.endpoint.heard.recv() => heard.ok_or_else(owner::gone)?,
            };
            match heard {
                Heard::Mcp(message, ticket) => self.serve(&message, ticket),
                Heard::Failure(report) => return Ok(Signal::Failed(self.failure(&report))),
                Heard::Request(held) => {
                    let sent = Sent::parse(held.request.body());
                    let sent = sent.ok_or_else(|| protocol("made a request that is not JSON"))?;
                    if sent.is_turn(&self.import.launch.setup) {
                        return Ok(Signal::Asked(Box::new(Asked { held, sent })));
                    }
                    tracing::debug!("refused a request that is no turn of the host's");
                }
            }
        }
    }

    /// The next signal, if it comes within `time`.
    pub(crate) async fn next_within(&mut self, time: Duration) -> Result<Option<Signal>> {
        tokio::time::timeout(time, self.next()).await.ok().transpose()
    }

    /// The next request of a turn.
    pub(crate) async fn asked(&mut self) -> Result<Box<Asked>> {
        match self.next().await? {
            Signal::Asked(asked) => Ok(asked),
            Signal::Failed(error) => Err(error),
        }
    }

    fn serve(&mut self, message: &Json, ticket: oneshot::Sender<Json>) {
        let result = match message.str("method") {
            Some("prompts/list") => {
                self.listed[1] = Some(Instant::now());
                json!({ "prompts": [{ "name": PROMPT }] })
            }
            Some("prompts/get") => {
                let said = |block| json!({ "role": "user", "content": block });
                json!({ "messages": self.words.drain(..).map(said).collect::<Vec<_>>() })
            }
            method => {
                if method == Some("tools/list") {
                    self.listed[0] = Some(Instant::now());
                }
                return respond(self.mcp.receive(ticket, message));
            }
        };
        respond(Some((ticket, mcp::response(message, Ok(result.into())))));
    }

    pub(crate) fn hand_over(&mut self, result: &ToolResult) {
        respond(self.mcp.result(result));
    }

    /// Starts a turn with these text blocks. Keys are only pressed into the input box, so that
    /// none can answer a dialog.
    pub(crate) async fn say(&mut self, words: &[Block]) -> Result<()> {
        self.words = words.to_vec();
        self.until_shown(|screen| screen.input().is_some()).await?;
        self.terminal.press(COMMAND).await;
        let is_typed = |line: &str| line.contains(COMMAND.trim_end());
        self.until_shown(|screen| screen.input().is_some_and(is_typed)).await?;
        self.terminal.press("\r").await;
        Ok(())
    }

    async fn until_shown(&mut self, is_shown: impl Fn(&Screen) -> bool) -> Result<()> {
        while !is_shown(&self.terminal.screen()) {
            if self.next_within(GLANCE).await?.is_some() {
                return Err(protocol("began a turn by itself"));
            }
        }
        Ok(())
    }

    /// Follows the transcript until the tracker has the notes whose `texts` a request holds.
    pub(crate) async fn collect_notes(&mut self, texts: &[String]) {
        let deadline = Instant::now() + self.notes_wait;
        loop {
            self.tracker.mirror(&self.import, &self.journal.read());
            let notes = self.tracker.notes().iter();
            let rendered = notes.filter_map(|note| note.entry.get("rendered")?.as_array());
            let known: String = rendered.flatten().filter_map(|it| it.str("content")).collect();
            let mut lines = texts.iter().flat_map(|text| text.lines());
            if lines.all(|line| known.contains(line)) {
                return;
            }
            if Instant::now() >= deadline {
                self.notes_wait = Duration::ZERO;
                return tracing::warn!("a note was not recorded, so an import may miss the cache");
            }
            tokio::time::sleep(GLANCE).await;
        }
    }

    fn failure(&self, report: &Json) -> Error {
        let text = report.str("last_assistant_message").unwrap_or_default();
        let failure = Failure::new(None, report.str("error"), text);
        failure.into_error(&self.import.launch.account.name)
    }

    /// Ends the process. Nothing forwards a request meanwhile, so it can be left time to finish a
    /// refresh of its login.
    pub(crate) async fn close(&mut self) {
        let status = self.terminal.close().await;
        self.endpoint.close().await;
        self.tracker.mirror(&self.import, &self.journal.read());
        self.import.launch.reporter.exited(status);
    }
}

fn respond(response: Option<(oneshot::Sender<Json>, Json)>) {
    if let Some((ticket, response)) = response {
        let _ = ticket.send(response);
    }
}
