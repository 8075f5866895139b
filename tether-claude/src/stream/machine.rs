//! The stream-json protocol, as a state machine with no I/O and no clock.

use std::mem::{discriminant, take};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tether_core::backend::{Assembler, Staged};
use tether_core::{Block, Effort, Error, ErrorKind, Event, Json, Message, Result, Role};

use super::wire::{
    CliRequest, Control, FlagSettings, Frame, Host, McpResponse, Outgoing, Response, Settings,
    Status, System, TurnResult,
};
use crate::mcp::Server;
use crate::owner::{Answer, Owed, gone, protocol, stalled};
use crate::tools::{SERVER, Toolset, split_results};

/// The context size from which the CLI refuses to make a request.
pub(super) const BRAKE_ON: &str = "1";
/// Whether a history fits is for the service to say; the CLI only estimates.
pub(super) const BRAKE_OFF: &str = "1000000000";

/// How long a whole reply waits for what the CLI says after it.
const SETTLE_TIME: Duration = Duration::from_secs(3);
/// How long a process may take to end by itself.
const CLOSE_TIME: Duration = Duration::from_secs(2);

const INITIALIZE: u64 = 1;

/// One process. It takes a frame, an order or a deadline, and returns what to do.
///
/// ```text
///  Starting --> Idle <--Survey--> Surveying
///               ^ |
///               | | Stage: each of these three steps runs only if it is needed
///               | v
///               | HandingOver --> SettingEffort --> Rehearsing ---------.
///               |                                       |               | a reply begins
///               |                                       v               v
///               |                                     Staged         Overrun
///         clean |                                       | Request       | Request
///               |                                       v               |
///               |                                    Opening            |
///               |                                       |               |
///               '------- Settling <--whole reply--- Streaming <---------'
///                                                     |   ^
///                        the brake caught the request v   | once
///                                                   Reopening
///
///  any state --a fault, a deadline, Retire or an unclean reply--> Closing --> Closed
/// ```
///
/// `Idle`, `Staged` and `Overrun` wait for core. Every other state waits for the CLI, and has a
/// [deadline](Self::deadline).
pub(super) struct Machine {
    state: State,
    /// When the wait of this state began.
    since: Instant,
    patience: Duration,
    brake: Brake,
    turn: Turn,
    /// Its tickets are the ids of the CLI's control requests.
    mcp: Server<Json>,
    /// The id of the last control request.
    last_id: u64,
    needs_rehearsal: bool,
    /// The effort that the CLI was last told, and what it has made of its settings.
    effort: Option<Effort>,
    settings: Option<Settings>,
    call: Call,
    actions: Vec<Action>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Starting {
        is_initialized: bool,
    },
    /// Rehearses a request only so that the CLI adds its notes.
    Surveying,
    Idle,
    /// Waits for the CLI's echo of the results, of which so many have come.
    HandingOver {
        echoed: usize,
    },
    /// Waits for the settings under this id.
    SettingEffort {
        id: u64,
    },
    Rehearsing,
    Staged,
    /// The CLI has ignored its brake, so the rehearsal is the request. Asking again would be billed twice.
    Overrun,
    Opening,
    Reopening,
    Streaming {
        may_reopen: bool,
    },
    /// A turn with calls stays open, so the answer with the id `marker` stands for its end.
    Settling {
        marker: Option<u64>,
    },
    Closing,
    Closed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Brake {
    On,
    /// It will hold once the control request with this id is answered.
    Engaging(u64),
    Off,
    /// This CLI has made a request despite it.
    Broken,
}

/// What the CLI may be doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Turn {
    /// Nothing that leads to a request.
    Over,
    /// It has a user message, and may announce one request.
    Invited,
    /// Its request is under way, or another could follow from the reply.
    Running,
}

/// What is known of the call in progress.
#[derive(Default)]
struct Call {
    results: Vec<Block>,
    words: Vec<Block>,
    effort: Option<Effort>,
    /// The first event of a reply that has begun before its order.
    early_event: Option<Json>,
    reply: Assembler,
    /// The reply as the CLI has stored it.
    stored_reply: Vec<Block>,
    /// The CLI's word for why the turn is failing.
    failing: Option<String>,
    /// Whether the CLI holds anything but the history and the reply.
    is_tainted: bool,
}

/// How a process was started.
pub(super) struct Start {
    pub(super) tools: Toolset,
    pub(super) system: Arc<str>,
    pub(super) effort: Option<Effort>,
    /// If so, it has started with the brake on.
    pub(super) needs_rehearsal: bool,
    /// How long the CLI may be silent.
    pub(super) patience: Duration,
}

#[derive(Debug)]
pub(super) enum Input {
    Frame(Frame),
    /// No more frames will come, for this reason.
    Lost(Error),
    Order(Order),
    Deadline,
}

#[derive(Debug, Clone)]
pub(super) enum Order {
    Survey,
    /// Gives the CLI these blocks of a user message, and makes no request.
    Stage {
        input: Vec<Block>,
        effort: Option<Effort>,
    },
    Request,
    Retire,
}

#[derive(Debug)]
pub(super) enum Action {
    Send(Outgoing),
    /// The CLI has taken the history, and has said what its [settings](Machine::settings) are.
    Started,
    Surveyed,
    /// The CLI has held its brake and taken every tool.
    Rehearsed,
    /// An event of the reply, and its JSON.
    Event(Event, Json),
    Progress,
    /// The service has refused a part of the request, and the CLI has sent the rest.
    Resent,
    Answer(Answer),
    Fail(Owed, Fault),
    Terminate,
    Kill,
}

#[derive(Debug)]
pub(super) enum Fault {
    /// The turn has failed, and the CLI has given this word for why.
    Turn(Box<TurnResult>, Option<String>),
    Other(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Machine {
    /// The machine of a process that has just been spawned, and what to send it.
    pub(super) fn start(start: Start, now: Instant) -> (Self, Vec<Action>) {
        let Start { tools, system, effort, needs_rehearsal, patience } = start;
        let mut this = Self {
            state: State::Starting { is_initialized: false },
            since: now,
            patience,
            brake: if needs_rehearsal { Brake::On } else { Brake::Off },
            turn: Turn::Over,
            mcp: Server::new(tools),
            last_id: 0,
            needs_rehearsal,
            effort,
            settings: None,
            call: Call::default(),
            actions: Vec::new(),
        };
        let host = Host {
            sdk_mcp_servers: [SERVER],
            system_prompt: [system],
            system_prompt_snapshot: false,
        };
        this.ask(Control::Initialize { host: Some(host) });
        this.ask(Control::GetSettings);
        let actions = take(&mut this.actions);
        (this, actions)
    }

    pub(super) fn handle(&mut self, input: Input, now: Instant) -> Vec<Action> {
        let before = self.state;
        let outcome = match input {
            _ if self.is_closed() => Ok(()),
            Input::Frame(frame) => self.on_frame(frame),
            Input::Order(order) => self.on_order(order),
            Input::Deadline if self.deadline().is_none_or(|deadline| now < deadline) => {
                return Vec::new();
            }
            Input::Deadline if self.state != State::Closing => Err(stalled(self.patience).into()),
            Input::Deadline => {
                self.state = State::Closed;
                Ok(())
            }
            Input::Lost(error) => {
                self.fail(error.into());
                self.state = State::Closed;
                Ok(())
            }
        };
        if let Err(fault) = outcome {
            self.fail(fault);
        }
        // Frames do not put off the end of these two.
        let is_bounded = matches!(self.state, State::Settling { .. } | State::Closing);
        if !is_bounded || discriminant(&before) != discriminant(&self.state) {
            self.since = now;
        }
        take(&mut self.actions)
    }

    /// When to give it [`Input::Deadline`].
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.since.checked_add(match self.state {
            State::Idle | State::Staged | State::Overrun | State::Closed => return None,
            State::Settling { .. } => SETTLE_TIME,
            State::Closing => CLOSE_TIME,
            _ => self.patience,
        })
    }

    /// Whether it takes frames now.
    pub(super) fn is_listening(&self) -> bool {
        self.state != State::Overrun
    }

    pub(super) fn is_ending(&self) -> bool {
        matches!(self.state, State::Closing | State::Closed)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state == State::Closed
    }

    pub(super) fn settings(&self) -> Option<&Settings> {
        self.settings.as_ref()
    }

    pub(super) fn reply(&self) -> &Assembler {
        &self.call.reply
    }

    fn on_order(&mut self, order: Order) -> Result<(), Fault> {
        match (self.state, order) {
            (State::Idle, Order::Survey) if self.brake == Brake::On => {
                self.begin_turn(Vec::new(), State::Surveying);
            }
            (State::Idle, Order::Stage { input, effort }) => {
                let (results, words) = split_results(&input);
                self.call = Call {
                    results: results.to_vec(),
                    words: words.to_vec(),
                    effort,
                    ..Call::default()
                };
                self.hand_over();
            }
            (State::Staged, Order::Request) => {
                let words = take(&mut self.call.words);
                self.begin_turn(words, State::Opening);
            }
            (State::Overrun, Order::Request) => {
                self.answer(Answer::Requested(Ok(())), State::Streaming { may_reopen: false });
                let event = self.call.early_event.take().unwrap_or_default();
                self.on_event(event)?;
            }
            _ => return Err(gone().into()),
        }
        Ok(())
    }

    fn on_frame(&mut self, frame: Frame) -> Result<(), Fault> {
        match frame {
            Frame::System(System::Status { status: Status::Requesting }) => {
                self.on_announcement()?
            }
            Frame::System(System::Init { tools })
                if matches!(self.state, State::Rehearsing | State::Opening) =>
            {
                self.mcp.tools().check_taken(&Vec::from_iter(tools.iter().map(String::as_str)))?;
            }
            Frame::System(System::ThinkingTokens)
                if matches!(self.state, State::Streaming { .. }) =>
            {
                self.actions.push(Action::Progress);
            }
            Frame::StreamEvent { event } => self.on_event(event)?,
            Frame::Assistant { error, .. } if error.is_some() => {
                self.call.failing.clone_from(&error)
            }
            Frame::Assistant { message, .. } => match self.state {
                State::Streaming { .. } => self.call.stored_reply.extend(message.content),
                State::Settling { .. } => self.call.is_tainted = true,
                _ => {}
            },
            Frame::User { message } => self.on_echo(&message.content)?,
            Frame::Result(result) => self.on_result(result)?,
            Frame::ControlRequest { request_id, request: CliRequest::McpMessage { message } } => {
                let response = self.mcp.receive(request_id, &message);
                self.send_mcp(response);
            }
            Frame::ControlRequest { request_id, request: CliRequest::Unknown } => {
                let response = Response::Error { request_id, error: Some("unsupported".into()) };
                self.actions.push(Action::Send(Outgoing::ControlResponse { response }));
            }
            Frame::ControlResponse { response } => self.on_response(response)?,
            _ => {}
        }
        Ok(())
    }

    fn on_announcement(&mut self) -> Result<(), Fault> {
        match (self.turn, self.state) {
            (Turn::Invited, State::Opening) => {
                self.set_brake(true);
                self.answer(Answer::Requested(Ok(())), State::Streaming { may_reopen: true });
            }
            // This time the brake waits for the reply.
            (Turn::Invited, State::Reopening) => {
                self.state = State::Streaming { may_reopen: false }
            }
            (Turn::Invited, _) => {}
            _ if self.brake == Brake::On => self.call.is_tainted = true,
            _ => return Err(self.stop_stray()),
        }
        self.turn = Turn::Running;
        Ok(())
    }

    fn on_event(&mut self, json: Json) -> Result<(), Fault> {
        match (self.state, Event::from_json(&json)?) {
            (State::Rehearsing, Some(_)) => {
                (self.brake, self.call.early_event) = (Brake::Broken, Some(json));
                self.answer(Answer::Staged(Ok(Staged::Exact)), State::Overrun);
            }
            (State::Streaming { .. }, None) => self.actions.push(Action::Progress),
            (State::Streaming { .. }, Some(event)) => {
                if self.brake == Brake::Off {
                    self.set_brake(true);
                }
                if self.call.reply.head().is_none() && self.call.failing.take().is_some() {
                    self.actions.push(Action::Resent);
                }
                self.call.reply.push(&event)?;
                self.actions.push(Action::Event(event, json));
                self.settle_if_whole();
            }
            (State::Settling { .. }, Some(_)) => return Err(protocol("went on by itself").into()),
            _ => {}
        }
        Ok(())
    }

    fn on_echo(&mut self, blocks: &[Block]) -> Result<(), Fault> {
        match self.state {
            State::HandingOver { echoed } if self.call.results[echoed..].starts_with(blocks) => {
                self.state = State::HandingOver { echoed: echoed + blocks.len() };
            }
            State::HandingOver { .. } => self.close_with(Answer::Staged(Ok(Staged::Inexact))),
            // The CLI is prompting itself, which comes a moment before it announces the request.
            State::Settling { marker: None } if self.brake != Brake::On => {
                return Err(self.stop_stray());
            }
            State::Streaming { .. } | State::Settling { .. } => self.call.is_tainted = true,
            // It has answered a call by itself.
            State::Idle | State::Staged => self.close(),
            _ => {}
        }
        Ok(())
    }

    fn on_result(&mut self, result: Box<TurnResult>) -> Result<(), Fault> {
        self.turn = Turn::Over;
        match self.state {
            State::Starting { .. } => {
                return Err(protocol(&format!("refused the history ({:?})", result.text())).into());
            }
            State::Surveying => {
                self.state = State::Idle;
                self.actions.push(Action::Surveyed);
            }
            State::HandingOver { echoed }
                if echoed == self.call.results.len()
                    && result.subtype.as_deref() == Some("error_max_turns") =>
            {
                self.set_effort();
            }
            State::HandingOver { .. } => self.close_with(Answer::Staged(Ok(Staged::Inexact))),
            State::Rehearsing if result.is_braked() => {
                self.set_brake(false);
                self.actions.push(Action::Rehearsed);
                self.answer(Answer::Staged(Ok(Staged::Exact)), State::Staged);
            }
            State::Streaming { may_reopen } if result.is_braked() => {
                if !may_reopen || self.call.reply.head().is_some() || self.call.is_tainted {
                    return Err(
                        Error::new(ErrorKind::Upstream, "the reply broke off; try again").into()
                    );
                }
                self.set_brake(false);
                self.begin_turn(Vec::new(), State::Reopening);
            }
            State::Rehearsing | State::Opening | State::Reopening | State::Streaming { .. } => {
                return Err(Fault::Turn(result, self.call.failing.take()));
            }
            State::Settling { marker } => {
                self.call.is_tainted |= marker.is_some() || *result.is_error == Some(true);
                if !self.call.is_tainted {
                    self.set_brake(false);
                }
                self.end_call();
            }
            // It has ended a turn that was parked.
            State::Idle | State::Staged => self.close(),
            _ => {}
        }
        Ok(())
    }

    fn on_response(&mut self, response: Response<Json>) -> Result<(), Fault> {
        let (id, outcome) = match response {
            Response::Success { request_id, response } => {
                (request_id, Ok(response.unwrap_or_default()))
            }
            Response::Error { request_id, error } => (request_id, Err(error.unwrap_or_default())),
        };
        let Some(id) = id.as_str().and_then(|id| id.parse().ok()) else { return Ok(()) };
        if self.brake == Brake::Engaging(id) && outcome.is_ok() {
            self.brake = Brake::On;
        }
        match self.state {
            State::Starting { mut is_initialized } => {
                let answer = outcome
                    .map_err(|reason| protocol(&format!("refused to start ({reason:?})")))?;
                match id {
                    INITIALIZE => is_initialized = true,
                    _ => self.settings = Some(answer.decode().unwrap_or_default()),
                }
                self.state = State::Starting { is_initialized };
                if is_initialized && self.settings.is_some() {
                    self.state = State::Idle;
                    self.actions.push(Action::Started);
                }
            }
            State::SettingEffort { id: awaited } if id == awaited => {
                self.settings = Some(outcome.unwrap_or_default().decode().unwrap_or_default());
                self.rehearse();
            }
            State::Settling { marker } if marker == Some(id) => self.end_call(),
            _ => {}
        }
        Ok(())
    }

    fn hand_over(&mut self) {
        if self.call.results.is_empty() {
            return self.set_effort();
        }
        for block in self.call.results.clone() {
            if let Block::ToolResult(result) = block {
                let response = self.mcp.result(&result);
                self.send_mcp(response);
            }
        }
        self.state = State::HandingOver { echoed: 0 };
    }

    fn set_effort(&mut self) {
        if self.effort == self.call.effort {
            return self.rehearse();
        }
        self.effort = self.call.effort;
        self.ask(Control::ApplyFlagSettings { settings: FlagSettings::EffortLevel(self.effort) });
        self.state = State::SettingEffort { id: self.ask(Control::GetSettings) };
    }

    fn rehearse(&mut self) {
        if !take(&mut self.needs_rehearsal) {
            return self.answer(Answer::Staged(Ok(Staged::Exact)), State::Staged);
        }
        let words = take(&mut self.call.words);
        self.begin_turn(words, State::Rehearsing);
    }

    fn begin_turn(&mut self, words: Vec<Block>, next: State) {
        (self.state, self.turn, self.call.failing) = (next, Turn::Invited, None);
        let message = Message::new(Role::User, words);
        self.actions.push(Action::Send(Outgoing::User {
            message,
            parent_tool_use_id: (),
            client_composed: true,
        }));
    }

    fn settle_if_whole(&mut self) {
        let Some(stop) = self.call.reply.stop() else { return };
        let reply = self.call.reply.message();
        self.call.is_tainted |= !self.mcp.tools().is_harmless(&reply, stop)
            || !is_copy(&self.call.stored_reply, &reply);
        let marker = reply.calls().next().map(|_| self.set_brake(self.call.is_tainted));
        self.state = State::Settling { marker };
    }

    fn end_call(&mut self) {
        if self.call.is_tainted {
            return self.close_with(Answer::Ended(Ok(false)));
        }
        self.turn = Turn::Over;
        self.answer(Answer::Ended(Ok(true)), State::Idle);
    }

    /// Returns the id of the answer that confirms it.
    fn set_brake(&mut self, on: bool) -> u64 {
        let brake = if on && self.brake != Brake::Broken { BRAKE_ON } else { BRAKE_OFF };
        let id = self.ask(Control::ApplyFlagSettings { settings: FlagSettings::Env { brake } });
        match (self.brake, on) {
            (Brake::Broken, _) | (Brake::On, true) => {}
            (_, true) => self.brake = Brake::Engaging(id),
            (_, false) => self.brake = Brake::Off,
        }
        id
    }

    /// Sends a control request, and returns the id that its answer will have.
    fn ask(&mut self, request: Control) -> u64 {
        self.last_id += 1;
        self.actions.push(Action::Send(Outgoing::ControlRequest {
            request_id: self.last_id.to_string(),
            request,
        }));
        self.last_id
    }

    fn send_mcp(&mut self, response: Option<(Json, Json)>) {
        self.actions.extend(response.map(|(request_id, mcp_response)| {
            let response =
                Response::Success { request_id, response: Some(McpResponse { mcp_response }) };
            Action::Send(Outgoing::ControlResponse { response })
        }));
    }

    fn answer(&mut self, answer: Answer, next: State) {
        self.actions.push(Action::Answer(answer));
        self.state = next;
    }

    /// The CLI is going on by itself, with no brake to hold it.
    fn stop_stray(&mut self) -> Fault {
        self.turn = Turn::Running;
        if self.state == State::Closing {
            self.actions.push(Action::Kill);
        }
        protocol("was about to make a request that the host had not asked for").into()
    }

    fn fail(&mut self, fault: Fault) {
        let owed = match self.state {
            State::Starting { .. } | State::Surveying => Owed::Launch,
            State::HandingOver { .. } | State::SettingEffort { .. } | State::Rehearsing => {
                Owed::Stage
            }
            State::Opening => Owed::Request,
            State::Reopening | State::Streaming { .. } => Owed::Reply,
            // The reply is whole and paid for, whatever becomes of the process.
            State::Settling { .. } => return self.close_with(Answer::Ended(Ok(false))),
            State::Idle | State::Staged | State::Overrun => return self.close(),
            State::Closing | State::Closed => return,
        };
        self.close();
        self.actions.push(Action::Fail(owed, fault));
    }

    fn close_with(&mut self, answer: Answer) {
        self.close();
        self.actions.push(Action::Answer(answer));
    }

    /// Only a CLI that could still make a request is denied the time to end in good order.
    fn close(&mut self) {
        let could_request = self.turn != Turn::Over && self.brake != Brake::On;
        self.actions.push(if could_request { Action::Kill } else { Action::Terminate });
        self.state = State::Closing;
    }
}

/// Whether the CLI holds the reply as it was streamed. It rewrites the arguments of some calls.
fn is_copy(stored: &[Block], reply: &Message) -> bool {
    stored.len() == reply.content.len()
        && stored.iter().zip(&reply.content).all(|pair| match pair {
            (Block::ToolCall(a), Block::ToolCall(b)) => {
                (&a.id, &a.name, &a.input) == (&b.id, &b.name, &b.input)
            }
            (Block::Text(a), Block::Text(b)) => a.text == b.text,
            (a, b) => a == b,
        })
}

#[cfg(test)]
mod tests;
