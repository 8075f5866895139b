//! The end of a turn that nothing goes on from, and of the process: the verdict on a fault, what the
//! last request has cost, and the signal.

use tether_core::backend::Staged;
use tether_core::{Error, Message, Result, ToolResult};

use super::{Action, Brake, CliTurn, Fault, Machine, State};
use crate::process::owner::{Answer, Owed, protocol, stalled};
use crate::process::renewal;
use crate::stream::wire::Control;

impl Machine {
    pub(super) fn on_deadline(&mut self) -> Result<(), Fault> {
        match self.state {
            State::HandingOver { .. } => self.close_with(Answer::Staged(Ok(Staged::Inexact))),
            State::Draining => {
                self.is_leaving = true;
                self.query();
            }
            State::Querying { .. } | State::Stopping => self.end_process(),
            State::Renewing { .. } => {
                self.since = self.now;
                self.actions.push(Action::CheckRenewal);
            }
            State::Closing => self.state = State::Closed,
            _ => return Err(stalled(self.patience).into()),
        }
        Ok(())
    }

    pub(super) fn on_renewal(&mut self, is_renewing: bool) {
        let State::Renewing { until } = self.state else { return };
        if !is_renewing || self.now >= until {
            self.signal(self.could_request());
        } else if self.turn != CliTurn::Over && !self.call.is_interrupted {
            // Its request may be waiting for the new login.
            self.interrupt();
        }
    }

    /// The CLI is going on by itself, with no brake to hold it.
    pub(super) fn stop_stray(&mut self) {
        self.head_off(protocol("was about to make a request that the host had not asked for"));
    }

    pub(super) fn on_refusal(&mut self, error: Error) {
        // The log can overtake the announcement of the request.
        if self.state == State::Opening {
            self.answer(Answer::Requested(Ok(())), State::Streaming { may_reopen: false });
        }
        self.head_off(error);
    }

    /// Kills a CLI whose next request is milliseconds away. A renewal of the login puts the kill off,
    /// but also that request, so an interrupt then comes in time.
    fn head_off(&mut self, error: Error) {
        self.kill(error.into());
        self.ask(Control::Interrupt);
    }

    /// Ends the process at once.
    pub(super) fn kill(&mut self, fault: Fault) {
        let verdict = self.verdict(fault);
        self.signal(true);
        self.actions.extend(verdict);
    }

    pub(super) fn fail(&mut self, fault: Fault) {
        if !self.is_ending() {
            let verdict = self.verdict(fault);
            self.close();
            self.actions.extend(verdict);
        }
    }

    /// What core is told of a `fault` now, if it waits for anything.
    fn verdict(&self, fault: Fault) -> Option<Action> {
        let owed = match self.state {
            State::Starting => Owed::Launch,
            State::HandingOver { .. }
            | State::Stepping { .. }
            | State::Tuning { .. }
            | State::Rehearsing => Owed::Stage,
            State::Opening => Owed::Request,
            State::Reopening | State::Streaming { .. } => Owed::Reply,
            // The reply is whole and paid for, whatever becomes of the process.
            State::Settling { .. } => return Some(Action::Answer(Answer::Ended(Ok(false)))),
            _ => return None,
        };
        Some(Action::Fail(owed, fault))
    }

    pub(super) fn close_with(&mut self, answer: Answer) {
        self.close();
        self.actions.push(Action::Answer(answer));
    }

    /// Starts on the way out.
    pub(super) fn close(&mut self) {
        let is_asking = matches!(self.state, State::Draining | State::Querying { .. });
        self.is_leaving = true;
        if !self.is_unreported || self.may_be_sending() {
            self.end_process();
        } else if !is_asking {
            self.end_turn();
        }
    }

    /// Brings the CLI to rest, so that it can be rewound. On any doubt it is ended instead.
    pub(super) fn recover(&mut self) {
        if self.brake == Brake::Broken || (self.brake == Brake::Off && self.may_be_sending()) {
            self.close();
        } else if self.is_turn_open || self.is_unreported {
            self.end_turn();
        } else {
            self.rest();
        }
    }

    /// The CLI has said how the account stands, or has ended its turn.
    pub(super) fn rest(&mut self) {
        if self.is_leaving {
            return self.end_process();
        }
        self.mcp.forget_calls();
        self.is_unreported = false;
        self.state = if self.is_turn_open { State::Stopping } else { State::Idle };
    }

    fn end_turn(&mut self) {
        let reply = self.call.reply.stop().map(|_| self.call.reply.message());
        let calls: Vec<_> = reply.iter().flat_map(Message::calls).collect();
        if calls.is_empty() || !self.is_turn_open {
            return self.query();
        }
        // With its limit of one turn, the CLI takes these and stops.
        self.set_brake(true);
        for call in calls {
            let response = self.mcp.result(&ToolResult::new(call.id.clone(), ["Not run."]));
            self.send_mcp(response);
        }
        self.state = State::Draining;
    }

    pub(super) fn query(&mut self) {
        if self.turn != CliTurn::Over {
            self.interrupt();
        }
        if !self.is_unreported {
            return self.rest();
        }
        self.state = State::Querying { id: self.ask(Control::GetUsage { skip_behaviors: true }) };
    }

    fn interrupt(&mut self) {
        self.call.is_interrupted = true;
        self.ask(Control::Interrupt);
        self.set_brake(true);
    }

    fn end_process(&mut self) {
        self.is_leaving = true;
        (self.state, self.is_unreported) =
            (State::Renewing { until: self.now + renewal::TIME }, false);
        self.actions.push(Action::CheckRenewal);
    }

    /// Whether a request may be about to leave, which only a kill is sure to prevent.
    fn may_be_sending(&self) -> bool {
        self.could_request() && self.call.reply.head().is_none()
    }

    fn could_request(&self) -> bool {
        self.turn != CliTurn::Over && self.brake != Brake::On
    }

    /// Only a CLI that could still make a request is denied the time to end in good order.
    fn signal(&mut self, kills: bool) {
        self.actions.push(if kills { Action::Kill } else { Action::Terminate });
        (self.state, self.is_unreported, self.is_leaving) = (State::Closing, false, true);
    }
}
