//! What each frame of the CLI means in each state.

use tether_core::backend::{Assembler, Staged};
use tether_core::{Block, Error, ErrorKind, Event, Json, Message, Result, Text};

use super::{
    Action, BRAKE_OFF, Brake, CliTurn, Fault, GET_CONTEXT, GET_SETTINGS, GET_VERSION, INITIALIZE,
    Machine, State,
};
use crate::process::owner::{Answer, Owed, protocol};
use crate::stream::wire::{
    CliRequest, Control, Frame, Outgoing, Response, SessionCost, Status, System, TurnResult,
    Variable,
};

impl Machine {
    pub(super) fn on_frame(&mut self, frame: Frame) -> Result<(), Fault> {
        if matches!(frame, Frame::Result(_) | Frame::User { .. } | Frame::ControlRequest { .. }) {
            self.stream_the_unstreamed()?;
        }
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
                self.call.failing.clone_from(&error);
                self.fail_if_parked();
            }
            Frame::Assistant { message, .. } => match self.state {
                State::Streaming { .. } => self.on_stored(message),
                State::Settling { .. } => self.call.is_tainted = true,
                _ => {}
            },
            Frame::User { message } => self.on_echo(&message.content)?,
            Frame::Result(result) => self.on_result(result)?,
            Frame::RateLimitEvent { .. } => self.is_unreported = false,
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
            (CliTurn::Invited, State::Opening) => {
                self.is_unreported = true;
                self.set_brake(true);
                self.answer(Answer::Requested(Ok(())), State::Streaming { may_reopen: true });
            }
            // This time the brake waits for the reply.
            (CliTurn::Invited, State::Reopening) => {
                self.state = State::Streaming { may_reopen: false }
            }
            (CliTurn::Invited, _) => {}
            _ if self.brake == Brake::On => self.call.is_tainted = true,
            _ => self.stop_stray(),
        }
        self.turn = CliTurn::Running;
        Ok(())
    }

    pub(super) fn on_event(&mut self, json: Json) -> Result<(), Fault> {
        match (self.state, Event::from_json(&json)?) {
            (State::Streaming { .. }, Some(Event::Ping)) => {
                self.actions.push(Action::Event(Event::Ping, json))
            }
            (_, Some(Event::Ping)) => {}
            (State::Rehearsing, Some(_)) => {
                (self.brake, self.call.early_event, self.is_unreported) =
                    (Brake::Broken, Some(json), true);
                self.answer(Answer::Staged(Ok(Staged::Requested)), State::Overrun);
            }
            (State::Streaming { .. }, None) => self.actions.push(Action::Progress),
            (State::Streaming { .. }, Some(event)) => self.add_to_reply(event, json)?,
            (State::Stepping { .. }, Some(_)) => self.stop_stray(),
            (State::Settling { .. }, Some(_)) => return Err(protocol("went on by itself").into()),
            _ => {}
        }
        Ok(())
    }

    fn add_to_reply(&mut self, event: Event, json: Json) -> Result<(), Fault> {
        if self.brake == Brake::Off {
            self.set_brake(true);
        }
        if self.call.reply.head().is_none() {
            self.call.failing = None;
        }
        self.call.reply.push(&event)?;
        // The CLI makes this event up for a stream that has broken off.
        if event == Event::MessageStop && self.call.reply.stop().is_none() {
            self.fail_if_parked();
            return Ok(());
        }
        self.actions.push(Action::Event(event, json));
        self.settle_if_whole();
        Ok(())
    }

    /// After a stream that broke off behind a whole call, the CLI waits for that call's result, and
    /// so does not end its turn.
    fn fail_if_parked(&mut self) {
        let has_call = self.call.stored_reply.iter().any(|it| matches!(it, Block::ToolCall(_)));
        if has_call && matches!(self.state, State::Streaming { .. }) {
            self.fail_reply(broke_off().into());
        }
    }

    fn on_stored(&mut self, message: Json) {
        let blocks = Message::try_from(message.clone()).map(|message| message.content);
        self.call.stored_reply.extend(blocks.into_iter().flatten());
        if self.call.reply.head().is_none() && message.str("stop_reason").is_some() {
            self.call.unstreamed = Some(message);
        }
    }

    /// After a 404 the CLI asks again without streaming. That reply is paid for, so the host gets it.
    fn stream_the_unstreamed(&mut self) -> Result<(), Fault> {
        let message = self.call.unstreamed.take();
        let Some(message) = message.filter(|_| matches!(self.state, State::Streaming { .. }))
        else {
            return Ok(());
        };
        let start = Json::NULL.with("type", "message_start").with("message", message.clone());
        let end =
            ["stop_reason", "stop_sequence", "stop_details"].map(|key| (key, message[key].clone()));
        let end = Json::NULL.with("type", "message_delta").with("delta", Json::object(end));
        let blocks = Assembler::block_events(&self.call.stored_reply);
        self.on_event(start)?;
        blocks.into_iter().try_for_each(|event| self.add_to_reply(event, Json::NULL))?;
        self.on_event(end)?;
        self.add_to_reply(Event::MessageStop, Json::NULL)
    }

    fn on_echo(&mut self, blocks: &[Block]) -> Result<(), Fault> {
        match self.state {
            State::HandingOver { echoed } if self.call.results[echoed..].starts_with(blocks) => {
                self.state = State::HandingOver { echoed: echoed + blocks.len() };
            }
            State::HandingOver { .. } => self.close_with(Answer::Staged(Ok(Staged::Inexact))),
            // The CLI is prompting itself, which comes a moment before it announces the request.
            State::Settling { marker: None } if self.brake != Brake::On => {
                self.stop_stray();
            }
            State::Streaming { .. } | State::Settling { .. } => self.call.is_tainted = true,
            // It has answered a call by itself.
            State::Idle | State::Staged => self.close(),
            _ => {}
        }
        Ok(())
    }

    fn on_result(&mut self, result: Box<TurnResult>) -> Result<(), Fault> {
        let was_rehearsed = self.turn != CliTurn::Over;
        (self.turn, self.is_turn_open) = (CliTurn::Over, false);
        self.count_cost(*result.total_cost_usd);
        // The CLI reports only a change, and before the end of a turn whose response it has read.
        let is_rejected = result.api_error_status.is_some() && self.call.reply.head().is_none();
        let was_read = matches!(
            self.state,
            State::Settling { .. } | State::HandingOver { .. } | State::Draining
        );
        if is_rejected || (was_read && !self.doubts_silence) {
            self.is_unreported = false;
        }
        match self.state {
            State::Draining if self.is_unreported => self.query(),
            State::Draining | State::Stopping => self.rest(),
            State::Stepping { id: None } if was_rehearsed => self.end_step(result.is_braked()),
            State::Stepping { id: None } => self.end_step(*result.is_error != Some(true)),
            State::Starting => {
                return Err(protocol(&format!("refused the history ({:?})", result.text())).into());
            }
            State::HandingOver { echoed }
                if echoed == self.call.results.len()
                    && result.subtype.as_deref() == Some("error_max_turns") =>
            {
                match self.is_unreported {
                    true => self.state = State::Tuning { id: self.ask_for_usage() },
                    false => self.tune(),
                }
            }
            State::HandingOver { .. } => self.close_with(Answer::Staged(Ok(Staged::Inexact))),
            State::Rehearsing if result.is_braked() => {
                self.set_brake(false);
                self.actions.push(Action::Rehearsed);
                self.answer(Answer::Staged(Ok(Staged::Exact)), State::Staged);
            }
            State::Streaming { may_reopen } if result.is_braked() => {
                if !may_reopen || self.call.reply.head().is_some() || self.call.is_tainted {
                    self.fail_reply(broke_off().into());
                    return Ok(());
                }
                self.set_brake(false);
                self.begin_turn(Vec::new(), State::Reopening);
            }
            State::Streaming { .. } => {
                let category = self.call.failing.take();
                self.fail_reply(Fault::Turn(result, category));
            }
            State::Rehearsing | State::Opening | State::Reopening => {
                return Err(Fault::Turn(result, self.call.failing.take()));
            }
            State::Settling { marker } => {
                self.call.is_tainted |= marker.is_some() || *result.is_error == Some(true);
                if !self.call.is_tainted {
                    self.set_brake(false);
                }
                match self.is_unreported && !self.call.is_tainted {
                    true => self.state = State::Settling { marker: Some(self.ask_for_usage()) },
                    false => self.end_call(),
                }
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
            State::Starting => self.on_introduction(id, outcome)?,
            State::Tuning { .. } | State::Settling { .. } if self.usage_question == Some(id) => {
                self.on_usage(outcome);
                if matches!(self.state, State::Tuning { .. }) {
                    self.tune()
                } else {
                    self.end_call()
                }
            }
            State::Tuning { id: awaited } => {
                let answer = outcome
                    .map_err(|reason| protocol(&format!("refused an option ({reason:?})")))?;
                if answer.get("applied").is_some() {
                    self.settings = Some(answer.decode().unwrap_or_default());
                }
                if id == awaited {
                    self.rehearse();
                }
            }
            State::Stepping { id: awaited } if awaited == Some(id) => {
                self.end_step(outcome.is_ok_and(|answer| answer["rewound"] != Json::from(false)));
            }
            State::Settling { .. } if self.call.costing == Some(id) => {
                let cost = outcome.ok().and_then(|cost| cost.decode::<SessionCost>().ok());
                self.count_cost(cost.and_then(|cost| cost.usd()));
            }
            State::Settling { marker } if marker == Some(id) => self.end_call(),
            State::Querying { id: awaited } if id == awaited => {
                self.on_usage(outcome);
                self.rest();
            }
            _ => {}
        }
        Ok(())
    }

    fn on_introduction(&mut self, id: u64, outcome: Result<Json, String>) -> Result<(), Fault> {
        let refused = |reason| protocol(&format!("refused to start ({reason:?})"));
        let said = &mut self.introduction;
        match id {
            INITIALIZE => said.greeting = outcome.map_err(refused)?.decode().unwrap_or_default(),
            GET_VERSION => {
                said.version = outcome.ok().and_then(|it| it.str("version")?.parse().ok())
            }
            GET_CONTEXT => said.context = outcome.map_err(refused)?.decode().unwrap_or_default(),
            GET_SETTINGS => {
                self.settings = Some(outcome.map_err(refused)?.decode().unwrap_or_default())
            }
            _ => return Ok(()),
        }
        said.answered.insert(id);
        if said.answered.iter().copied().eq(INITIALIZE..=GET_SETTINGS) {
            // After the brake has stopped a request, the CLI would cut a message that fills much of
            // its window down to an excerpt. It has just told us the real window.
            self.set(Variable::Window(BRAKE_OFF));
            self.state = State::Idle;
            self.actions.push(Action::Started);
        }
        Ok(())
    }

    fn ask_for_usage(&mut self) -> u64 {
        let id = self.ask(Control::GetUsage { skip_behaviors: true });
        *self.usage_question.insert(id)
    }

    fn on_usage(&mut self, outcome: Result<Json, String>) {
        self.is_unreported = false;
        self.actions.extend(outcome.ok().and_then(|usage| usage.decode().ok()).map(Action::Usage));
    }

    fn settle_if_whole(&mut self) {
        let Some(stop) = self.call.reply.stop() else { return };
        let reply = self.call.reply.message();
        self.call.is_tainted |= !self.mcp.tools().is_harmless(&reply, stop)
            || !is_copy(&self.call.stored_reply, &reply);
        // A turn with calls stays open, so no result will say what it has cost.
        self.call.costing = reply.calls().next().map(|_| self.ask(Control::GetSessionCost));
        let marker = self.call.costing.map(|_| self.set_brake(self.call.is_tainted));
        self.state = State::Settling { marker };
    }

    fn count_cost(&mut self, total_usd: Option<f64>) {
        let Some(total) = total_usd else { return };
        let added = (total - std::mem::replace(&mut self.spent_usd, total)).max(0.0);
        if matches!(self.state, State::Settling { .. }) {
            *self.call.cost_usd.get_or_insert_default() += added;
        }
    }

    /// The turn is over, and the process may still serve the next call.
    fn fail_reply(&mut self, fault: Fault) {
        self.recover();
        self.actions.push(Action::Fail(Owed::Reply, fault));
    }

    fn end_call(&mut self) {
        if self.call.is_tainted {
            self.recover();
            return self.actions.push(Action::Answer(Answer::Ended(Ok(false))));
        }
        self.turn = CliTurn::Over;
        self.answer(Answer::Ended(Ok(true)), State::Idle);
    }
}

fn broke_off() -> Error {
    Error::new(ErrorKind::Upstream, "the reply broke off; try again")
}

/// Whether the CLI holds the reply as it was streamed. It rewrites the arguments of some calls, and
/// can lose citations.
fn is_copy(stored: &[Block], reply: &Message) -> bool {
    let citations = |block: &Text| block.extra["citations"].as_array().map_or(0, <[_]>::len);
    stored.len() == reply.content.len()
        && stored.iter().zip(&reply.content).all(|pair| match pair {
            (Block::ToolCall(a), Block::ToolCall(b)) => {
                (&a.id, &a.name, &a.input) == (&b.id, &b.name, &b.input)
            }
            (Block::Text(a), Block::Text(b)) => a.text == b.text && citations(a) == citations(b),
            (a, b) => a == b,
        })
}
