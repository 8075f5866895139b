//! Serving core's orders on one process, step by step.

use std::sync::Arc;

use serde_json::json;
use tether_core::backend::{Assembler, History, Mark, Output, Staged};
use tether_core::{
    Block, Effort, Error, ErrorKind, Event, Json, Message, Notice, NoticeKind, Result,
};
use tokio::sync::{mpsc, oneshot, watch};

use super::frame::Frame;
use super::link::{Brake, Link};
use crate::options::unwanted_thinking;
use crate::owner::{Order, gone, protocol};
use crate::tools::{split_results, survives_live};
use crate::{Claude, Disclosures, FLOOR, Failure, fidelity};

/// The `terminal_reason` of a turn that the brake has ended.
const BRAKED: &str = "blocking_limit";

pub(super) struct Session<'a> {
    claude: &'a Claude,
    link: &'a mut Link,
    outputs: mpsc::Sender<Result<Output>>,
    disclosures: Disclosures,
    /// The effort of the call that is being staged.
    effort: watch::Receiver<Option<Effort>>,
    rehearsed: bool,
    staged: Option<(Arc<History>, Opening)>,
    /// The CLI's word for why the current turn is failing.
    failing: Option<String>,
}

/// What starts the staged request.
enum Opening {
    /// A user message with these blocks, or none.
    Say(Vec<Block>),
    /// Nothing: the rehearsal became the request, and its reply began with this.
    Begun(Event),
}

impl<'a> Session<'a> {
    pub(super) fn new(
        claude: &'a Claude,
        link: &'a mut Link,
        outputs: mpsc::Sender<Result<Output>>,
        disclosures: Disclosures,
        effort: watch::Receiver<Option<Effort>>,
    ) -> Self {
        let rehearsed = !link.import.needs_rehearsal;
        Self { claude, link, outputs, disclosures, effort, rehearsed, staged: None, failing: None }
    }

    /// Returns once the process is of no more use.
    pub(super) async fn serve(mut self, mut orders: mpsc::Receiver<Order>) {
        loop {
            let is_reply_waiting = matches!(self.staged, Some((_, Opening::Begun(_))));
            let order = tokio::select! {
                // What the CLI has said comes first: it may be that it has ended.
                biased;
                frame = self.link.next(), if !is_reply_waiting => match frame {
                    // It has answered a call by itself, or ended a turn that was parked.
                    Ok(Frame::Echo(_) | Frame::Result(_)) | Err(_) => return,
                    Ok(_) => continue,
                },
                order = orders.recv() => order,
            };
            let goes_on = match order {
                Some(Order::Stage { history, held, done }) => {
                    let staged = self.stage(history, held).await;
                    self.link.reported().await;
                    let is_exact = matches!(staged, Ok(Staged::Exact));
                    done.send(staged).is_ok() && is_exact
                }
                Some(Order::Request { made }) => self.request(made).await,
                None => false,
            };
            if !goes_on {
                return;
            }
        }
    }

    async fn stage(&mut self, history: Arc<History>, held: Mark) -> Result<Staged> {
        let Some(new) = history.since(held).filter(|new| new.iter().all(survives_live)) else {
            return Ok(Staged::Inexact);
        };
        // Where the CLI joins two user messages, it adds a line break to the text of the first.
        let before = history.unanswered().iter().rev().nth(new.len());
        if !new.is_empty() && before.is_some_and(|block| block.as_text().is_some()) {
            return Ok(Staged::Inexact);
        }
        let (import, (results, words)) = (&self.link.import, split_results(new));
        let (named, model) = (&import.launch.setup.model, &import.model);
        if new.iter().any(|block| matches!(block, Block::Document(_)))
            && fidelity::check_media(history.messages(), named, model, &import.cli).is_err()
        {
            return Ok(Staged::Inexact);
        }
        self.link.tracker.stage(&history);
        if !results.is_empty() && !self.hand_over(results).await? {
            return Ok(Staged::Inexact);
        }
        self.apply_effort(&history).await?;
        let opening = match std::mem::replace(&mut self.rehearsed, true) {
            true => Opening::Say(words.to_vec()),
            false => self.rehearse(words).await?,
        };
        self.staged = Some((history, opening));
        Ok(Staged::Exact)
    }

    /// Tells the CLI the call's effort, and notes which one the request will have.
    async fn apply_effort(&mut self, history: &History) -> Result<()> {
        let (wanted, import) = (*self.effort.borrow(), &self.link.import);
        let marked = self.link.tracker.marked_effort().map(str::to_owned);
        let effort = import.tuning.fit_effort(wanted, &import.model);
        if effort != self.link.effort.0 {
            let settings = json!({ "effortLevel": effort });
            self.link.ask(json!({ "subtype": "apply_flag_settings", "settings": settings }))?;
            let asked = self.link.ask(json!({ "subtype": "get_settings" }))?;
            let answer = loop {
                if let Frame::Answer { id, response } = self.link.next().await?
                    && id == asked
                {
                    break response.unwrap_or_default();
                }
            };
            let level = answer.get("applied").and_then(|applied| applied.str("effort"));
            self.link.effort = (effort, level.map(str::to_owned));
        }
        // The CLI marks a change only after the user's words, and not within a tool loop.
        let is_held = self.link.import.cli.version > FLOOR
            && split_results(history.unanswered()).1.is_empty();
        let level = marked.filter(|_| is_held).or(self.link.effort.1.clone());
        if let Some(level) = &level {
            self.link.tracker.effort(&self.link.import, level);
        }
        self.disclosures.effort(&self.link.import, wanted, level.as_deref());
        Ok(())
    }

    /// Returns whether the CLI's echo of the results is what the host sent.
    async fn hand_over(&mut self, results: &[Block]) -> Result<bool> {
        for block in results {
            if let Block::ToolResult(result) = block {
                self.link.hand_over(result)?;
            }
        }
        let mut echo = Vec::new();
        loop {
            match self.link.next().await? {
                Frame::Echo(blocks) => echo.extend(blocks),
                Frame::Result(result) => {
                    return Ok(echo == results && result.str("subtype") == Some("error_max_turns"));
                }
                _ => {}
            }
            if !results.starts_with(&echo) {
                return Ok(false);
            }
        }
    }

    async fn rehearse(&mut self, words: &[Block]) -> Result<Opening> {
        self.link.say(words)?;
        loop {
            match self.link.next().await? {
                Frame::Init { tools } => self.check_taken(&tools)?,
                Frame::Result(result) if result.str("terminal_reason") == Some(BRAKED) => {
                    self.link.set_brake(false)?;
                    self.link.tracker.keep_opening(&self.link.import);
                    self.claude.rehearsals().pass(&self.link.import.cli, &self.link.import.launch);
                    return Ok(Opening::Say(Vec::new()));
                }
                Frame::Result(result) => return Err(self.failure(&result)),
                Frame::Failing(category) => self.failing = Some(category),
                // Asking again would be billed twice.
                Frame::Stream(event) => {
                    self.link.brake = Brake::Broken;
                    return Ok(Opening::Begun(event));
                }
                _ => {}
            }
        }
    }

    fn check_taken(&self, tools: &[Json]) -> Result<()> {
        self.link.tools().check_taken(&tools.iter().filter_map(Json::as_str).collect::<Vec<_>>())
    }

    /// Returns whether the process can be used again.
    async fn request(&mut self, made: oneshot::Sender<Result<()>>) -> bool {
        let begun = self.begin().await;
        let first = match begun {
            Ok(first) => first,
            Err(error) => {
                let _ = made.send(Err(error));
                return false;
            }
        };
        let _ = made.send(Ok(()));
        let outcome = self.relay(first).await;
        self.link.reported().await;
        let reusable = matches!(outcome, Ok(true));
        self.outputs.try_send(outcome.map(|reusable| Output::End { reusable })).is_ok() && reusable
    }

    /// An error means that no request was made.
    async fn begin(&mut self) -> Result<Option<Event>> {
        let (history, opening) = self.staged.take().ok_or_else(gone)?;
        let first = match opening {
            Opening::Begun(event) => Some(event),
            Opening::Say(words) => {
                self.open_turn(&words).await?;
                self.link.set_brake(true)?;
                // The brake is late if it waits for the file work below.
                tokio::task::yield_now().await;
                None
            }
        };
        self.link.owes.send_replace(true);
        self.link.tracker.request(&self.link.import, &history);
        for notice in self.disclosures.take(&self.link.import, &history) {
            self.emit(Event::Notice(notice))?;
        }
        Ok(first)
    }

    async fn open_turn(&mut self, words: &[Block]) -> Result<()> {
        self.failing = None;
        self.link.say(words)?;
        loop {
            match self.link.next().await? {
                Frame::Init { tools } => self.check_taken(&tools)?,
                Frame::Requesting => return Ok(()),
                Frame::Failing(category) => self.failing = Some(category),
                Frame::Result(result) => return Err(self.failure(&result)),
                _ => {}
            }
        }
    }

    /// Streams the reply, and returns whether the process can be used again.
    async fn relay(&mut self, mut first: Option<Event>) -> Result<bool> {
        let (mut reply, mut copy, mut may_repeat) = (Assembler::default(), Vec::new(), true);
        let mut is_touched = false;
        loop {
            let frame = match first.take() {
                Some(event) => Frame::Stream(event),
                None => self.link.next().await?,
            };
            match frame {
                Frame::Stream(event) => {
                    if self.link.brake == Brake::Off {
                        self.link.set_brake(true)?;
                    }
                    if reply.head().is_none() && self.failing.take().is_some() {
                        self.emit(repaired("what it had refused, such as an image"))?;
                    }
                    if let Some(notice) = self.link.dropped_thinking.take() {
                        self.emit(Event::Notice(notice))?;
                    }
                    reply.push(&event)?;
                    self.link.tracker.follow(&self.link.import, &event, &reply);
                    self.forward(event)?;
                }
                Frame::Progress if self.outputs.capacity() == self.outputs.max_capacity() => {
                    let _ = self.outputs.try_send(Ok(Output::Progress));
                }
                Frame::Reply(blocks) => copy.extend(blocks),
                Frame::Echo(_) => is_touched = true,
                Frame::Failing(category) => self.failing = Some(category),
                Frame::Result(result) if result.str("terminal_reason") != Some(BRAKED) => {
                    return Err(self.failure(&result));
                }
                // The brake caught the host's own request, so this time it waits for the reply.
                Frame::Result(_) if may_repeat && reply.head().is_none() && !self.link.strayed => {
                    may_repeat = false;
                    self.link.set_brake(false)?;
                    self.open_turn(&[]).await?;
                }
                Frame::Result(_) => {
                    return Err(Error::new(ErrorKind::Upstream, "the reply broke off; try again"));
                }
                _ => {}
            }
            if let Some(stop) = reply.stop() {
                let message = reply.message();
                let is_clean = !is_touched
                    && self.link.tools().is_harmless(&message, stop)
                    && is_copy(&copy, &message);
                // The reply is whole and paid for, whatever becomes of the process.
                let reusable = self.settle(&message, is_clean).await.unwrap_or(false);
                if self.link.tracker.has_just_stripped_thinking() {
                    self.emit(repaired("the thinking of earlier replies"))?;
                }
                return Ok(reusable);
            }
        }
    }

    /// Waits for what the CLI says right after a reply, above all the allowance.
    async fn settle(&mut self, reply: &Message, mut is_clean: bool) -> Result<bool> {
        // A turn with calls stays open, so the answer to a question has to mark the spot.
        let marker = reply.calls().next().map(|_| self.link.set_brake(!is_clean)).transpose()?;
        loop {
            match self.link.next().await? {
                Frame::Answer { id, .. } if Some(&id) == marker.as_ref() => break,
                Frame::Result(result) => {
                    is_clean &= marker.is_none()
                        && result.get("is_error").and_then(Json::as_bool) != Some(true);
                    if is_clean {
                        self.link.set_brake(false)?;
                    }
                    break;
                }
                // It is prompting itself, which comes a moment before it announces the request.
                Frame::Echo(_) if marker.is_none() && self.link.brake != Brake::On => {
                    return Err(self.link.stop_stray());
                }
                Frame::Echo(_) | Frame::Reply(_) => is_clean = false,
                Frame::Stream(_) => return Err(protocol("went on by itself")),
                _ => {}
            }
        }
        self.link.in_flight &= !is_clean;
        Ok(is_clean && !self.link.strayed)
    }

    /// Passes an event on under the host's tool names.
    fn forward(&mut self, mut event: Event) -> Result<()> {
        let import = &self.link.import;
        if let Some(notice) = unwanted_thinking(&event, &import.launch.setup, &import.model) {
            self.emit(Event::Notice(notice))?;
        }
        self.link.tools().restore_name(&mut event);
        self.emit(event)
    }

    fn emit(&self, event: Event) -> Result<()> {
        self.outputs.try_send(Ok(Output::Event(event))).map_err(|_| gone())
    }

    fn failure(&self, result: &Json) -> Error {
        let errors = result.get("errors").map(Json::to_string);
        let text = result.str("result").or(errors.as_deref()).unwrap_or_default();
        let details = self.link.failure_details.as_deref().and_then(|details| {
            let body: Json = details[details.find('{')?..].parse().ok()?;
            body.get("error")?.str("message").map(str::to_owned)
        });
        let failure = Failure {
            status: result.get("api_error_status").and_then(Json::as_u64),
            category: self.failing.as_deref(),
            text: details
                .as_deref()
                .filter(|_| result.str("terminal_reason") == Some("prompt_too_long"))
                .unwrap_or(text),
            allowance: self.link.allowance.as_ref(),
        };
        failure.into_error(&self.link.import.launch.account.name)
    }
}

/// The CLI repairs some refused requests by itself, and has no setting against that.
fn repaired(left_out: &str) -> Event {
    let message = format!(
        "The service refused a request of this conversation, so Claude Code sent it again \
         without {left_out}."
    );
    Event::Notice(Notice::new(NoticeKind::InputAdjusted, message))
}

/// Whether the CLI holds the reply as it was streamed. It rewrites the arguments of some calls.
fn is_copy(copy: &[Block], reply: &Message) -> bool {
    copy.len() == reply.content.len()
        && copy.iter().zip(&reply.content).all(|pair| match pair {
            (Block::ToolCall(a), Block::ToolCall(b)) => {
                (&a.id, &a.name, &a.input) == (&b.id, &b.name, &b.input)
            }
            (Block::Text(a), Block::Text(b)) => a.text == b.text,
            (a, b) => a == b,
        })
}
