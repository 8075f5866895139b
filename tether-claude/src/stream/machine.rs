//! The stream-json protocol, as a state machine with no I/O and no clock.

mod exit;
mod frames;
mod step;

use std::collections::BTreeSet;
use std::mem::{discriminant, take};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tether_core::backend::{Assembler, Staged};
use tether_core::{Block, Effort, Error, Event, Json, Message, Role};
use uuid::Uuid;

pub(super) use self::step::Step;
use super::wire::{
    CliSettings, ContextUsage, Control, FlagSettings, Frame, Host, McpResponse, Outgoing,
    PlanUsage, Response, TurnResult, Variable,
};
use crate::Version;
use crate::cli::Greeting;
use crate::import::transcript;
use crate::process::mcp::Server;
use crate::process::owner::{self, Answer, Owed};
use crate::process::renewal;
use crate::request::caching::Switches;
use crate::request::tools::{SERVER, Toolset};

/// The context size from which the CLI refuses to make a request.
pub(super) const BRAKE_ON: &str = "1";
/// Whether a history fits is for the service to say; the CLI only estimates.
pub(super) const BRAKE_OFF: &str = "1000000000";

/// How long the CLI may take for what it says after a whole reply.
const SETTLE_TIME: Duration = Duration::from_secs(3);
/// How long the plan's usage is waited for. The next request waits too.
const QUERY_TIME: Duration = Duration::from_secs(3);
/// How long a process may take to end by itself.
const CLOSE_TIME: Duration = Duration::from_secs(2);

/// How long the CLI may take to accept results, or a step. It does not while the last response stays open.
const HAND_OVER_TIME: Duration = Duration::from_secs(15);

/// The ids of the questions that a process starts with.
const INITIALIZE: u64 = 1;
const GET_VERSION: u64 = 2;
const GET_CONTEXT: u64 = 3;
const GET_SETTINGS: u64 = 4;

/// One process. It takes a frame, a [`Step`] or a deadline, and returns what to do.
///
/// ```text
///  Starting --> Idle <--a step of a rewind, or Rehearse--> Stepping
///               ^ |
///               | | Stage: each of these three steps runs only if it is needed
///               | v
///               | HandingOver --> Tuning --> Rehearsing ---------.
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
///  Interrupt, a failed request or an unclean reply ------------.
///                                                              v
///                        Idle <-- Stopping <--.
///                                             +-- Querying <-- Draining
///        Closed <-- Closing <-- Renewing <----'                ^
///                                                              |
///  any state --another fault, a deadline or Retire-------------'
/// ```
///
/// Both ways take only the steps that they need. The first two learn the allowance after a request
/// that has brought no report, and `Renewing` lets a renewal of the login finish.
///
/// `Idle`, `Staged` and `Overrun` wait for core. Every other state waits for the CLI, and has a
/// [deadline](Self::deadline).
pub(super) struct Machine {
    state: State,
    /// When the wait of this state began.
    since: Instant,
    /// The time of the input that is being handled.
    now: Instant,
    patience: Duration,
    brake: Brake,
    turn: CliTurn,
    /// Whether a turn has yet to give its result. One that is parked on calls has.
    is_turn_open: bool,
    /// Whether it is on the way out.
    is_leaving: bool,
    /// The id of the last message that the CLI was given.
    last_line: Uuid,
    /// Its tickets are the ids of the CLI's control requests.
    mcp: Server<Json>,
    /// The id of the last control request.
    last_id: u64,
    needs_rehearsal: bool,
    /// Whether a request may have been billed, and the CLI has not said how the account stands since.
    is_unreported: bool,
    /// Whether a request that brings no report may still have changed the allowance.
    doubts_silence: bool,
    /// The id of the question for the plan's usage that such a doubt has raised.
    usage_question: Option<u64>,
    introduction: Introduction,
    /// What the CLI was last told, and what it has made of its settings.
    options: CallOptions,
    settings: Option<CliSettings>,
    /// What the CLI last said that all its requests have cost.
    spent_usd: f64,
    call: Progress,
    actions: Vec<Action>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Starting,
    Idle,
    /// Waits for the answer with this id, or else for the result of a turn.
    Stepping {
        id: Option<u64>,
    },
    /// Waits for the CLI's echo of the results, of which so many have come.
    HandingOver {
        echoed: usize,
    },
    /// Has sent the call's options, and waits for the answer with this id.
    Tuning {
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
    /// Has answered the calls of the last reply, and waits for the end of their turn. The report of a
    /// request comes before that.
    Draining,
    /// Waits for the plan's usage under this id.
    Querying {
        id: u64,
    },
    /// Waits for the end of the turn that it has interrupted.
    Stopping,
    /// Looks again and again whether the login is being renewed, until then at most.
    Renewing {
        until: Instant,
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
enum CliTurn {
    /// Nothing that leads to a request.
    Over,
    /// It has a user message, and may announce one request.
    Invited,
    /// Its request is under way, or another could follow from the reply.
    Running,
}

/// What a CLI says of itself as it starts.
#[derive(Debug, Default)]
pub(super) struct Introduction {
    pub(super) greeting: Greeting,
    pub(super) version: Option<Version>,
    pub(super) context: ContextUsage,
    /// The ids of the questions that it has answered.
    answered: BTreeSet<u64>,
}

/// How far the current call has come.
#[derive(Default)]
struct Progress {
    results: Vec<Block>,
    words: Vec<Block>,
    options: CallOptions,
    /// The id of the question for the cost.
    costing: Option<u64>,
    cost_usd: Option<f64>,
    /// The first event of a reply that has begun before its order.
    early_event: Option<Json>,
    reply: Assembler,
    /// The reply as the CLI has stored it.
    stored_reply: Vec<Block>,
    /// The message of a reply that was not streamed, which the CLI gives block by block.
    unstreamed: Option<Json>,
    /// The CLI's word for why the turn is failing.
    failing: Option<String>,
    is_interrupted: bool,
    /// Whether the CLI holds anything but the history and the reply.
    is_tainted: bool,
}

/// What a live CLI can be told for each call.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct CallOptions {
    pub(super) effort: Option<Effort>,
    /// The fields that replace those of its request, as JSON.
    pub(super) body: String,
    pub(super) caching: Switches,
}

/// How a process was started.
pub(super) struct Outset {
    pub(super) tools: Toolset,
    pub(super) system: Arc<str>,
    pub(super) options: CallOptions,
    /// A rehearsal needs the brake on, or the CLI would send its request.
    pub(super) is_braked: bool,
    pub(super) needs_rehearsal: bool,
    /// The id of the transcript's last entry.
    pub(super) last_entry: Uuid,
    /// How long the CLI may be silent.
    pub(super) patience: Duration,
}

#[derive(Debug)]
pub(super) enum Input {
    Frame(Frame),
    /// No more frames will come, for this reason.
    Lost(Error),
    /// The service has refused some of the request's content, which the CLI is about to leave out.
    Refused(Error),
    Step(Step),
    /// The answer to [`Action::CheckRenewal`].
    Renewing(bool),
    Deadline,
}

#[derive(Debug)]
pub(super) enum Action {
    Send(Outgoing),
    /// The CLI has taken the history, and has said what its [settings](Machine::settings) are.
    Started,
    /// A step is over, and the CLI has taken it or not.
    Stepped(bool),
    /// The CLI has held its brake and taken every tool.
    Rehearsed,
    /// An event of the reply, and its JSON.
    Event(Event, Json),
    Progress,
    Answer(Answer),
    Fail(Owed, Fault),
    /// Stands in for the report of the last request.
    Usage(PlanUsage),
    /// Finds out whether the login is being renewed.
    CheckRenewal,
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
    pub(super) fn start(outset: Outset, now: Instant) -> (Self, Vec<Action>) {
        let Outset { tools, system, options, is_braked, needs_rehearsal, last_entry, patience } =
            outset;
        let mut this = Self {
            state: State::Starting,
            since: now,
            now,
            patience,
            brake: if is_braked { Brake::On } else { Brake::Off },
            turn: CliTurn::Over,
            is_turn_open: false,
            is_leaving: false,
            last_line: transcript::step(last_entry, 1),
            mcp: Server::new(tools),
            last_id: 0,
            needs_rehearsal,
            is_unreported: false,
            doubts_silence: false,
            usage_question: None,
            introduction: Introduction::default(),
            options,
            settings: None,
            spent_usd: 0.0,
            call: Progress::default(),
            actions: Vec::new(),
        };
        let host = Host {
            sdk_mcp_servers: vec![SERVER],
            system_prompt: [system],
            system_prompt_snapshot: false,
        };
        this.ask(Control::Initialize { host: Some(host) });
        this.ask(Control::GetBinaryVersion);
        this.ask(Control::GetContextUsage { detail: "summary" });
        this.ask(Control::GetSettings);
        let actions = take(&mut this.actions);
        (this, actions)
    }

    pub(super) fn handle(&mut self, input: Input, now: Instant) -> Vec<Action> {
        let before = self.state;
        self.now = now;
        let outcome = match input {
            _ if self.is_closed() => Ok(()),
            Input::Frame(frame) => self.on_frame(frame),
            Input::Refused(error) => {
                self.on_refusal(error);
                Ok(())
            }
            Input::Step(step) => self.take_step(step),
            Input::Deadline if self.deadline().is_none_or(|deadline| now < deadline) => {
                return Vec::new();
            }
            Input::Deadline => self.on_deadline(),
            Input::Renewing(is_renewing) => {
                self.on_renewal(is_renewing);
                Ok(())
            }
            Input::Lost(error) => {
                self.kill(error.into());
                self.state = State::Closed;
                Ok(())
            }
        };
        if let Err(fault) = outcome {
            self.fail(fault);
        }
        // Frames put off only the wait for an answer that is owed.
        let is_renewed = !self.is_winding_down() && !matches!(self.state, State::Settling { .. });
        if is_renewed || discriminant(&before) != discriminant(&self.state) {
            self.since = now;
        }
        take(&mut self.actions)
    }

    /// A call may wait longer than the launch has said.
    pub(super) fn allow_silence(&mut self, idle_timeout: Option<Duration>) {
        self.patience = self.patience.max(idle_timeout.map(owner::patience).unwrap_or_default());
    }

    /// When to give it [`Input::Deadline`].
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.since.checked_add(match self.state {
            State::Idle | State::Staged | State::Overrun | State::Closed => return None,
            State::Settling { .. } | State::Draining | State::Stopping => SETTLE_TIME,
            State::HandingOver { .. } => HAND_OVER_TIME,
            State::Stepping { .. } if self.turn == CliTurn::Over => HAND_OVER_TIME,
            State::Querying { .. } => QUERY_TIME,
            State::Renewing { .. } => renewal::POLL,
            State::Closing => CLOSE_TIME,
            _ => self.patience,
        })
    }

    /// Whether it takes frames now.
    pub(super) fn is_listening(&self) -> bool {
        self.state != State::Overrun
    }

    pub(super) fn is_ending(&self) -> bool {
        self.is_leaving
    }

    /// Whether it is ending a turn or the process. The only step that it takes then is `Retire`.
    pub(super) fn is_winding_down(&self) -> bool {
        self.is_leaving
            || matches!(self.state, State::Draining | State::Querying { .. } | State::Stopping)
    }

    /// Whether the CLI has said all that it will of its turns so far.
    pub(super) fn is_at_rest(&self) -> bool {
        self.state == State::Idle && !self.is_turn_open
    }

    /// Whether the brake has yet to be tried.
    pub(super) fn needs_rehearsal(&self) -> bool {
        self.needs_rehearsal
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state == State::Closed
    }

    /// Whether the report of a request that may have been billed is still to come.
    pub(super) fn is_unreported(&self) -> bool {
        self.is_unreported
    }

    pub(super) fn introduction(&self) -> &Introduction {
        &self.introduction
    }

    /// The CLI reports only a change of the allowance, and none whose reset has passed by its clock.
    /// Where the second is possible, the plan's usage is asked for after a request with no report.
    pub(super) fn doubt_silence(&mut self, doubts: bool) {
        self.doubts_silence = doubts;
    }

    pub(super) fn settings(&self) -> Option<&CliSettings> {
        self.settings.as_ref()
    }

    /// The level that a request for `effort` would have, if that is known before the CLI is told.
    pub(super) fn level_for(&self, effort: Option<Effort>) -> Option<&str> {
        let applied = self.settings.as_ref().and_then(|it| it.applied.effort.as_deref());
        applied.filter(|_| effort == self.options.effort).or(effort.map(|it| it.as_str()))
    }

    pub(super) fn reply(&self) -> &Assembler {
        &self.call.reply
    }

    /// What the last reply has cost at list prices.
    pub(super) fn cost_usd(&self) -> Option<f64> {
        self.call.cost_usd
    }

    fn hand_over(&mut self) {
        if self.call.results.is_empty() {
            return self.tune();
        }
        for block in self.call.results.clone() {
            if let Block::ToolResult(result) = block {
                let response = self.mcp.result(&result);
                self.send_mcp(response);
            }
        }
        self.state = State::HandingOver { echoed: 0 };
    }

    fn tune(&mut self) {
        let (wanted, mut last) = (self.call.options.clone(), None);
        if wanted.body != self.options.body {
            last = Some(self.set(Variable::Body(wanted.body.clone())));
        }
        if wanted.caching != self.options.caching {
            last = Some(self.set(Variable::Caching(wanted.caching.clone())));
        }
        if wanted.effort != self.options.effort {
            self.ask(Control::ApplyFlagSettings {
                settings: FlagSettings::EffortLevel(wanted.effort),
            });
            last = Some(self.ask(Control::GetSettings));
        }
        self.options = wanted;
        match last {
            Some(id) => self.state = State::Tuning { id },
            None => self.rehearse(),
        }
    }

    fn rehearse(&mut self) {
        if !take(&mut self.needs_rehearsal) {
            if matches!(self.brake, Brake::On | Brake::Engaging(_)) {
                self.set_brake(false);
            }
            return self.answer(Answer::Staged(Ok(Staged::Exact)), State::Staged);
        }
        let words = take(&mut self.call.words);
        self.begin_turn(words, State::Rehearsing);
    }

    fn begin_turn(&mut self, words: Vec<Block>, next: State) {
        (self.state, self.turn, self.call.failing) = (next, CliTurn::Invited, None);
        self.say(words, None);
    }

    fn say(&mut self, words: Vec<Block>, should_query: Option<bool>) {
        let (message, uuid) = (Message::new(Role::User, words), self.next_line());
        self.is_turn_open = true;
        self.actions.push(Action::Send(Outgoing::User {
            message,
            parent_tool_use_id: (),
            client_composed: true,
            uuid,
            should_query,
        }));
    }

    /// The CLI passes over a line whose id it has ever seen.
    fn next_line(&mut self) -> Uuid {
        self.last_line = transcript::step(self.last_line, 1);
        self.last_line
    }

    /// Returns the id of the answer that confirms it.
    fn set_brake(&mut self, on: bool) -> u64 {
        let brake = if on && self.brake != Brake::Broken { BRAKE_ON } else { BRAKE_OFF };
        let id = self.set(Variable::Brake(brake));
        match (self.brake, on) {
            (Brake::Broken, _) | (Brake::On, true) => {}
            (_, true) => self.brake = Brake::Engaging(id),
            (_, false) => self.brake = Brake::Off,
        }
        id
    }

    /// Sets a variable, and returns the id of the answer that confirms it.
    fn set(&mut self, variable: Variable) -> u64 {
        self.ask(Control::ApplyFlagSettings { settings: FlagSettings::Env(variable) })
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
}

#[cfg(test)]
mod tests;
