//! The life of one UI, as a state machine with no I/O and no clock.
//!
//! The relay holds each request of the UI. Staging ends with the host's request held and checked,
//! so nothing is billed until core asks for it. The host gets the reply as it streams. The UI gets
//! it whole, and only if it will then wait: so it never sees a cut reply, a refusal or a usage
//! limit, after which it would go on by itself.

mod boot;

use std::mem::take;
use std::time::{Duration, Instant};

use tether_claude::process::owner::{self, Answer, Owed, gone, protocol, stalled};
use tether_claude::process::{lines, renewal};
use tether_claude::request::tools::{Toolset, split_results};
use tether_core::backend::{Assembler, Staged};
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{Block, Error, ErrorKind, Event, Json, Result};

pub(crate) use self::boot::Boot;
use crate::mcp::COMMAND;
use crate::screen::Screen;

/// How long a live UI may take for each step to its request. After that an import is the quicker way.
const STEP_TIME: Duration = Duration::from_secs(20);
/// The UI writes notes some 100 ms after it has made their request.
const NOTES_TIME: Duration = Duration::from_secs(3);
/// How long the UI may take to end by itself.
const CLOSE_TIME: Duration = Duration::from_secs(2);

/// One UI. It takes what the UI or the service does, an order or a deadline, and returns what to do.
///
/// ```text
///  Booting --at the input box--> Idle <-------------------------------------.
///     |                           | Stage                                   |
///     | a request                 v                                         |
///     |        Feeding --> Refusing --> Focusing --> Typing --> Awaiting    |
///     |                       ^                                    |        |
///     v                       | Stage with words                   |        |
///  Collecting ----------> Holding <------- Collecting <------------'        |
///                             | Request                                     |
///                             v                                             |
///     Renewing <--a 401--> Forwarding --> Streaming --> Delivering ---------'
///                  once
///
///  any state --a fault, a deadline, Retire or an unclean reply--> Leaving --> Closing --> Closed
/// ```
///
/// Staging takes only the steps that it needs. `Idle` and `Holding` wait for core. Every other
/// state has a [deadline](Self::deadline).
pub(crate) struct Machine {
    state: State,
    /// When the wait of this state began.
    since: Instant,
    /// How long the service may be silent.
    patience: Duration,
    /// How long to wait for a note. After one that never came, not at all.
    notes_time: Duration,
    boot: Boot,
    tools: Toolset,
    call: CallSoFar,
    actions: Vec<Action>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    Booting,
    Idle,
    /// The UI asks as soon as it has results. If words are to follow, that request is awaited here.
    Feeding,
    /// Waits for the end of the turn whose request was refused, which leaves no trace.
    Refusing,
    /// Waits for the input box. Keys go only into that, so that none can answer a dialog.
    Focusing,
    /// Waits until the command shows in the input box.
    Typing,
    /// Waits for the request of the host's call.
    Awaiting,
    /// Waits until the transcript has the notes of the request that is held.
    Collecting(Owed),
    Holding,
    /// Waits for the head of the service's response.
    Forwarding {
        may_renew: bool,
    },
    /// Only the CLI can renew its login. It then asks once more.
    Renewing,
    Streaming,
    /// Waits to hear whether the UI has taken the reply.
    Delivering,
    /// Lets a renewal of the login finish.
    Leaving,
    Closing,
    Closed,
}

/// What is known of the call in progress.
#[derive(Default)]
struct CallSoFar {
    /// Whether the request that is held is the one for the history.
    fit: Option<Result<Staged>>,
    /// What to fail with if the login is not renewed.
    rejection: Option<Error>,
    reply: Assembler,
    /// The reply as the service sent it.
    bytes: Vec<u8>,
}

#[derive(Debug)]
pub(crate) enum Input {
    /// The UI has made a turn's request, which the relay holds, and which fits the history or not.
    Asked(Result<Staged>),
    /// A turn of the UI has ended in this failure.
    TurnFailed(Error),
    /// What can only be polled; see [`Machine::poll_interval`].
    Polled(View),
    Response(Piece),
    Delivered(bool),
    /// The process has ended, or cannot be served any more.
    Lost(Error),
    Step(Step),
    Deadline,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct View {
    pub(crate) screen: Screen,
    /// Whether the UI has got the tools and the prompt.
    pub(crate) is_listed: bool,
    /// Whether the UI waits in the hook that holds back its first turn.
    pub(crate) is_in_hook: bool,
    /// Whether the transcript has the notes of the last request.
    pub(crate) has_notes: bool,
    /// Whether its login is being renewed.
    pub(crate) is_renewing: bool,
}

/// A piece of the service's response.
#[derive(Debug)]
pub(crate) enum Piece {
    Accepted,
    Line(Vec<u8>),
    /// A 401, which the UI can mend.
    Unauthorized(Error),
    /// Any other end: a refusal, a broken connection, or the end of the body.
    Ended(Error),
}

#[derive(Debug, Clone)]
pub(crate) enum Step {
    /// Gives the UI these blocks of a user message.
    Stage(Vec<Block>),
    Request,
    Retire,
}

#[derive(Debug)]
pub(crate) enum Action {
    Press(&'static str),
    /// Lets the UI out of its hook.
    Release,
    /// The UI is at its input box, or has made its first request.
    Booted,
    HandOver(Vec<Block>),
    /// Has the prompt give these words.
    Offer(Vec<Block>),
    /// Fails the request that is held, locally.
    Refuse,
    /// Sends the request that is held to the service.
    Forward,
    /// An event of the reply, and its JSON.
    Event(Event, Json),
    Progress,
    /// Gives the UI the service's 401.
    PassRejection,
    /// Gives the UI the reply.
    Deliver(Vec<u8>),
    Answer(Answer),
    /// The reply has ended in this `error` event.
    FailReply(Json),
    /// Refuses what is held, cuts what was forwarded, and takes no more orders.
    Disconnect,
    Terminate,
}

impl Machine {
    pub(crate) fn new(boot: Boot, tools: Toolset, patience: Duration, now: Instant) -> Self {
        let (call, actions) = Default::default();
        Self {
            state: State::Booting,
            since: now,
            patience,
            notes_time: NOTES_TIME,
            boot,
            tools,
            call,
            actions,
        }
    }

    pub(crate) fn handle(&mut self, input: Input, now: Instant) -> Vec<Action> {
        let (before, is_progress) = (self.state, matches!(input, Input::Response(_)));
        let is_lost = matches!(input, Input::Lost(_));
        if let Err(error) = self.react(input, now) {
            self.fail(error);
        }
        if is_lost {
            self.state = State::Closed;
        }
        if self.state != before || (is_progress && self.state == State::Streaming) {
            self.since = now;
        }
        take(&mut self.actions)
    }

    /// A call may wait longer than the launch has said.
    pub(crate) fn allow_silence(&mut self, idle_timeout: Option<Duration>) {
        self.patience = self.patience.max(idle_timeout.map(owner::patience).unwrap_or_default());
    }

    /// When to give it [`Input::Deadline`].
    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.since.checked_add(match self.state {
            State::Idle | State::Holding | State::Closed => return None,
            State::Booting => boot::TIME,
            State::Collecting(_) => self.notes_time,
            State::Forwarding { .. } | State::Renewing | State::Streaming => self.patience,
            State::Leaving => renewal::TIME,
            State::Closing => CLOSE_TIME,
            _ => STEP_TIME,
        })
    }

    /// How often to give it [`Input::Polled`], while it waits for the screen or a file.
    pub(crate) fn poll_interval(&self) -> Option<Duration> {
        match self.state {
            State::Booting => Some(Duration::from_millis(20)),
            State::Leaving => Some(renewal::POLL),
            State::Focusing | State::Typing | State::Collecting(_) => {
                Some(Duration::from_millis(5))
            }
            _ => None,
        }
    }

    pub(crate) fn is_ending(&self) -> bool {
        matches!(self.state, State::Leaving | State::Closing | State::Closed)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.state == State::Closed
    }

    pub(crate) fn reply(&self) -> &Assembler {
        &self.call.reply
    }

    fn react(&mut self, input: Input, now: Instant) -> Result<()> {
        use State::*;
        match (self.state, input) {
            (_, Input::Lost(error)) => return Err(error),
            (_, Input::Deadline) if self.deadline().is_none_or(|deadline| now < deadline) => {}
            (Leaving, Input::Deadline | Input::Polled(View { is_renewing: false, .. })) => {
                self.actions.push(Action::Terminate);
                self.state = Closing;
            }
            (Closing, Input::Deadline) => self.state = Closed,
            (Collecting(owed), Input::Deadline) => {
                tracing::warn!("a note was not recorded, so an import may miss the cache");
                self.notes_time = Duration::ZERO;
                self.hold(owed)?;
            }
            (Booting, Input::Deadline) => return Err(boot::too_slow()),
            (Forwarding { .. } | Renewing | Streaming, Input::Deadline) => {
                return Err(stalled(self.patience));
            }
            (_, Input::Deadline) => return Err(protocol("did not take its input")),

            (Idle | Holding, Input::Step(Step::Stage(input))) => self.stage(&input)?,
            (Holding, Input::Step(Step::Request)) if self.call.fit.is_none() => {
                self.actions.extend([Action::Answer(Answer::Requested(Ok(()))), Action::Forward]);
                self.state = Forwarding { may_renew: true };
            }
            (_, Input::Step(_)) => return Err(gone()),

            (Booting, Input::Polled(view)) => {
                self.actions.extend(self.boot.look(&view, now)?);
                if self.boot.is_done(&view.screen) {
                    self.state = Idle;
                    self.actions.push(Action::Booted);
                }
            }
            (Focusing, Input::Polled(view)) if view.screen.input().is_some() => {
                self.press(COMMAND, Typing)
            }
            (Typing, Input::Polled(view))
                if view.screen.input().is_some_and(|line| line.contains(COMMAND.trim_end())) =>
            {
                self.press("\r", Awaiting);
            }
            (Collecting(owed), Input::Polled(view)) if view.has_notes => self.hold(owed)?,

            (Booting, Input::Asked(fit)) => {
                self.boot.check_released()?;
                (self.state, self.call.fit) = (Collecting(Owed::Launch), Some(fit));
            }
            (Awaiting, Input::Asked(fit)) => {
                (self.state, self.call.fit) = (Collecting(Owed::Stage), Some(fit))
            }
            (Feeding, Input::Asked(_)) => self.refuse(),
            (Renewing, Input::Asked(Ok(Staged::Exact))) => {
                self.actions.push(Action::Forward);
                self.state = Forwarding { may_renew: false };
            }
            // The UI may give up on a long reply. That costs the process, but not the reply.
            (Forwarding { .. } | Streaming | Leaving | Closing | Closed, Input::Asked(_)) => {
                self.actions.push(Action::Refuse)
            }
            (Forwarding { .. } | Streaming, Input::TurnFailed(_)) => {}
            (Refusing, Input::TurnFailed(_)) => self.state = Focusing,
            (_, Input::Asked(_)) => {
                return Err(protocol("made a request that the host had not asked for"));
            }
            (_, Input::TurnFailed(error)) => return Err(error),

            (Forwarding { .. }, Input::Response(Piece::Accepted)) => self.state = Streaming,
            (Forwarding { may_renew: true }, Input::Response(Piece::Unauthorized(error))) => {
                self.actions.push(Action::PassRejection);
                (self.state, self.call.rejection) = (Renewing, Some(error));
            }
            (
                Forwarding { .. } | Streaming,
                Input::Response(Piece::Unauthorized(error) | Piece::Ended(error)),
            ) => {
                return Err(error);
            }
            (Streaming, Input::Response(Piece::Line(line))) => self.on_line(&line)?,
            (Delivering, Input::Delivered(true)) => {
                self.actions.push(Action::Answer(Answer::Ended(Ok(true))));
                self.state = Idle;
            }
            (Delivering, Input::Delivered(false)) => return Err(gone()),
            (_, Input::Polled(_) | Input::Response(_) | Input::Delivered(_)) => {}
        }
        Ok(())
    }

    fn stage(&mut self, input: &[Block]) -> Result<()> {
        let (results, words) = split_results(input);
        let is_holding = self.state == State::Holding;
        if input.is_empty() && is_holding {
            self.state = State::Collecting(Owed::Stage);
            return self.hold(Owed::Stage);
        }
        self.call = CallSoFar::default();
        self.actions.extend([Action::HandOver(results.to_vec()), Action::Offer(words.to_vec())]);
        match (results.is_empty(), words.is_empty()) {
            (_, true) => self.state = State::Awaiting,
            (false, _) => self.state = State::Feeding,
            (true, _) if is_holding => self.refuse(),
            (true, _) => self.state = State::Focusing,
        }
        Ok(())
    }

    /// The request is held, and its notes are known.
    fn hold(&mut self, owed: Owed) -> Result<()> {
        if owed == Owed::Launch {
            self.actions.push(Action::Booted);
        } else if self.call.fit.take().unwrap_or_else(|| Err(gone()))? == Staged::Exact {
            self.actions.push(Action::Answer(Answer::Staged(Ok(Staged::Exact))));
        } else {
            self.close_with(Action::Answer(Answer::Staged(Ok(Staged::Inexact))));
            return Ok(());
        }
        self.state = State::Holding;
        Ok(())
    }

    fn on_line(&mut self, line: &[u8]) -> Result<()> {
        let CallSoFar { reply, bytes, .. } = &mut self.call;
        if bytes.len() <= MAX_LINE_BYTES {
            bytes.extend(line.iter().chain(b"\n"));
        }
        let Some(data) = line.strip_prefix(b"data:") else { return Ok(()) };
        let json = lines::parse(data).map_err(|error| broke_off().with_source(error))?;
        if json.str("type") == Some("error") {
            self.close_with(Action::FailReply(json));
            return Ok(());
        }
        let Some(event) = Event::from_json(&json)? else {
            self.actions.push(Action::Progress);
            return Ok(());
        };
        reply.push(&event)?;
        self.actions.push(Action::Event(event, json));

        let Some(stop) = reply.stop() else { return Ok(()) };
        let message = reply.message();
        let is_harmless = self.tools.is_harmless(&message, stop)
            && !message.calls().any(|call| call.is_malformed());
        if is_harmless && bytes.len() < MAX_LINE_BYTES {
            bytes.push(b'\n');
            self.actions.push(Action::Deliver(take(bytes)));
            self.state = State::Delivering;
        } else {
            self.close_with(Action::Answer(Answer::Ended(Ok(false))));
        }
        Ok(())
    }

    fn press(&mut self, keys: &'static str, next: State) {
        self.actions.push(Action::Press(keys));
        self.state = next;
    }

    fn refuse(&mut self) {
        self.actions.push(Action::Refuse);
        self.state = State::Refusing;
    }

    fn fail(&mut self, error: Error) {
        use State::*;
        let answer = match self.state {
            Booting => Owed::Launch.fail(error),
            Collecting(owed) => owed.fail(error),
            Feeding | Refusing | Focusing | Typing | Awaiting => Owed::Stage.fail(error),
            Forwarding { .. } | Streaming => Owed::Reply.fail(error),
            Renewing => Owed::Reply.fail(self.call.rejection.take().unwrap_or(error)),
            // The reply is whole and paid for, whatever becomes of the process.
            Delivering => Answer::Ended(Ok(false)),
            Idle | Holding => return self.close(),
            Leaving | Closing | Closed => return,
        };
        self.close_with(Action::Answer(answer));
    }

    fn close_with(&mut self, verdict: Action) {
        self.close();
        self.actions.push(verdict);
    }

    /// Nothing is forwarded from here on, so the UI can be left time to finish a renewal of its login.
    fn close(&mut self) {
        self.actions.push(Action::Disconnect);
        self.state = State::Leaving;
    }
}

pub(crate) fn broke_off() -> Error {
    Error::new(ErrorKind::Upstream, "the reply broke off; try again")
}

#[cfg(test)]
mod tests;
