//! The pipes to one process, and everything that has to be handled whenever it is read.

use std::process::Command;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{
    Allowance, Block, Effort, Error, Json, Message, Notice, Result, Role, ToolResult,
};
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

use super::frame::Frame;
use crate::child::Child;
use crate::lines::{self, Line, Lines};
use crate::mcp::Server;
use crate::owner::protocol;
use crate::tools::Toolset;
use crate::{Import, Mode, NoteTracker};

/// The context size from which the CLI refuses to make a request.
pub(super) const BRAKE: &str = "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE";
pub(super) const BRAKE_ON: &str = "1";
/// Whether a history fits is for the service to say; the CLI only estimates.
pub(super) const BRAKE_OFF: &str = "1000000000";

/// How long a process may take to end by itself.
const GRACE: Duration = Duration::from_secs(2);
const MAX_UNREAD_LINES: usize = 4096;

pub(super) struct Link {
    child: Child,
    stdin: mpsc::Sender<Vec<u8>>,
    stdout: Lines<ChildStdout>,
    /// Its tickets are the ids of control requests.
    mcp: Server<Json>,
    pub(super) tracker: NoteTracker,
    /// Whether notes of a request may still come.
    pub(super) owes: watch::Sender<bool>,
    pub(super) allowance: Option<Allowance>,
    reporting: Option<JoinHandle<()>>,
    pub(super) brake: Brake,
    /// Whether the CLI may announce a request.
    invited: bool,
    /// Whether it has announced one unasked, which the brake stopped.
    pub(super) strayed: bool,
    /// Whether a request may be under way, or could follow from its reply.
    pub(super) in_flight: bool,
    /// The effort that the CLI was last told, and the level that it has made of that.
    pub(super) effort: (Option<Effort>, Option<String>),
    /// The notice for the thinking that the service has dropped from the request in flight.
    pub(super) dropped_thinking: Option<Notice>,
    /// The service's own words for the last failure, which the CLI only puts in its transcript.
    pub(super) failure_details: Option<String>,
    questions: u64,
    /// Last, so that its folder outlives the child.
    pub(super) import: Import,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Brake {
    On,
    /// It will hold once the control request with this id is answered.
    Engaging(String),
    Off,
    /// This CLI has made a request despite it.
    Broken,
}

impl Link {
    pub(super) fn open(
        import: Import,
        command: Command,
        owes: watch::Sender<bool>,
    ) -> Result<Self> {
        let mcp = Server::new(Toolset::new(&import.launch.setup.tools, Mode::Print)?);
        let (child, pipe, stdout) = Child::spawn(command)?;
        let (stdin, queue) = mpsc::channel(MAX_UNREAD_LINES);
        tokio::spawn(feed(pipe, queue));
        Ok(Self {
            child,
            stdin,
            stdout: Lines::new(stdout),
            mcp,
            tracker: NoteTracker::new(&import),
            owes,
            allowance: None,
            reporting: None,
            brake: if import.needs_rehearsal { Brake::On } else { Brake::Off },
            invited: false,
            strayed: false,
            in_flight: false,
            effort: (None, None),
            dropped_thinking: None,
            failure_details: None,
            questions: 0,
            import,
        })
    }

    pub(super) fn tools(&self) -> &Toolset {
        self.mcp.tools()
    }

    /// A closed pipe is no error here: reading will find out why it closed.
    fn send(&mut self, line: &impl Serialize) -> Result<()> {
        let mut line =
            serde_json::to_vec(line).map_err(|error| Error::io("encode", error.into()))?;
        line.push(b'\n');
        match self.stdin.try_send(line) {
            Err(mpsc::error::TrySendError::Full(_)) => {
                Err(protocol("has stopped reading its input"))
            }
            _ => Ok(()),
        }
    }

    /// Sends a control request, and returns the id that its answer will have.
    pub(super) fn ask(&mut self, request: serde_json::Value) -> Result<String> {
        self.questions += 1;
        let id = self.questions.to_string();
        self.send(&json!({ "type": "control_request", "request_id": id, "request": request }))?;
        Ok(id)
    }

    /// Starts a turn. With no content the CLI makes its request from what it holds.
    pub(super) fn say(&mut self, content: &[Block]) -> Result<()> {
        #[derive(Serialize)]
        #[serde(tag = "type", rename = "user")]
        struct UserLine {
            message: Message,
            parent_tool_use_id: (),
            /// Keeps `/clear` and `@file` text.
            client_composed: bool,
        }
        (self.invited, self.in_flight) = (true, true);
        let message = Message::new(Role::User, content.iter().cloned());
        self.send(&UserLine { message, parent_tool_use_id: (), client_composed: true })
    }

    pub(super) fn hand_over(&mut self, result: &ToolResult) -> Result<()> {
        self.mcp.result(result).map_or(Ok(()), |answer| self.send(&mcp_response(answer)))
    }

    /// Returns the id of the answer that confirms it.
    pub(super) fn set_brake(&mut self, on: bool) -> Result<String> {
        let limit = if on && self.brake != Brake::Broken { BRAKE_ON } else { BRAKE_OFF };
        let settings = json!({ "env": { BRAKE: limit } });
        let id = self.ask(json!({ "subtype": "apply_flag_settings", "settings": settings }))?;
        match (&self.brake, on) {
            (Brake::Broken, _) | (Brake::On, true) => {}
            (_, true) => self.brake = Brake::Engaging(id.clone()),
            (_, false) => self.brake = Brake::Off,
        }
        Ok(id)
    }

    /// The next frame that the session has to see. It is safe to use in `select!`.
    pub(super) async fn next(&mut self) -> Result<Frame> {
        loop {
            let line = match self.stdout.next().await {
                Ok(Some(Line::Whole(line))) => line,
                Ok(Some(Line::TooLong)) => {
                    return Err(protocol(&format!(
                        "wrote a line of over {} MiB",
                        MAX_LINE_BYTES >> 20
                    )));
                }
                Ok(None) | Err(_) => return Err(self.child.explain_exit().await),
            };
            let Ok(json) = lines::parse(&line) else {
                tracing::debug!(bytes = line.len(), "passed over a line that is not JSON");
                continue;
            };
            if let Some(event) = json.get("event").filter(|it| it.get("message").is_some()) {
                self.dropped_thinking = self.tracker.dropped_thinking(&self.import, event);
            }
            if let Some(frame) =
                Frame::read(&json)?.map(|frame| self.absorb(frame)).transpose()?.flatten()
            {
                return Ok(frame);
            }
        }
    }

    fn absorb(&mut self, frame: Frame) -> Result<Option<Frame>> {
        match frame {
            Frame::Requesting if std::mem::take(&mut self.invited) => return Ok(Some(frame)),
            Frame::Requesting if self.brake == Brake::On => self.strayed = true,
            Frame::Requesting => return Err(self.stop_stray()),
            Frame::Question { id, request } => {
                let is_mcp = request.str("subtype") == Some("mcp_message");
                let answer = match request.get("message").filter(|_| is_mcp) {
                    Some(message) => self.mcp.receive(id, message).map(mcp_response),
                    None => Some(control_response("error", id, ("error", "unsupported".into()))),
                };
                answer.map_or(Ok(()), |answer| self.send(&answer))?;
            }
            Frame::Mirror(entries) => {
                let details = entries.iter().find_map(|entry| entry.str("errorDetails"));
                self.failure_details = details.map(str::to_owned).or(self.failure_details.take());
                if self.tracker.mirror(&self.import, &entries) {
                    self.owes.send_replace(false);
                }
            }
            Frame::Allowance(allowance) => self.report(allowance),
            Frame::Answer { ref id, ref response } => {
                if response.is_ok()
                    && matches!(&self.brake, Brake::Engaging(awaited) if awaited == id)
                {
                    self.brake = Brake::On;
                }
                return Ok(Some(frame));
            }
            Frame::Result(ref result) => {
                self.in_flight = false;
                let usage = result.get("usage").cloned().map(tether_core::Usage::from);
                if let Some(usage) = usage.filter(|usage| *usage != Default::default()) {
                    let cost = result.get("total_cost_usd").and_then(Json::as_f64);
                    self.import.launch.reporter.totals(usage, cost);
                }
                return Ok(Some(frame));
            }
            frame => return Ok(Some(frame)),
        }
        Ok(None)
    }

    /// Kills a CLI that is going on by itself, with no brake to hold it.
    pub(super) fn stop_stray(&mut self) -> Error {
        self.child.kill();
        protocol("was about to make a request that the host had not asked for")
    }

    /// In order, but beside the reading, which must not pause.
    fn report(&mut self, allowance: Allowance) {
        self.allowance = Some(allowance.clone());
        let (earlier, reporter) = (self.reporting.take(), self.import.launch.reporter.clone());
        self.reporting = Some(tokio::spawn(async move {
            if let Some(earlier) = earlier {
                let _ = earlier.await;
            }
            reporter.allowance(allowance).await;
        }));
    }

    /// Waits until the guard knows all that the CLI has said so far.
    pub(super) async fn reported(&mut self) {
        if let Some(reporting) = &mut self.reporting {
            let _ = reporting.await;
            self.reporting = None;
        }
    }

    /// Ends the process, and takes the notes and reports that it still owes.
    pub(super) async fn close(mut self) {
        if self.in_flight && self.brake != Brake::On {
            self.child.kill();
        } else {
            self.child.terminate();
        }
        let _ = tokio::time::timeout(GRACE, async { while self.next().await.is_ok() {} }).await;
        let status = self.child.reap().await;
        self.reported().await;
        let reporter = self.import.launch.reporter.clone();
        // Shutdown waits for the last reporter, and so for the files to be gone.
        drop(self);
        reporter.exited(status);
    }
}

fn mcp_response((id, rpc): (Json, Json)) -> Json {
    control_response("success", id, ("response", Json::object([("mcp_response", rpc)])))
}

fn control_response(subtype: &str, id: Json, outcome: (&str, Json)) -> Json {
    let response = Json::object([("subtype", subtype.into()), ("request_id", id), outcome]);
    Json::object([("type", "control_response".into()), ("response", response)])
}

async fn feed(mut pipe: ChildStdin, mut lines: mpsc::Receiver<Vec<u8>>) {
    while let Some(line) = lines.recv().await
        && pipe.write_all(&line).await.is_ok()
    {}
}
