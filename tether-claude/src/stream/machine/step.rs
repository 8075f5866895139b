//! Changing what an idle CLI holds, with no request.

use tether_core::Block;
use uuid::Uuid;

use super::{Action, Brake, Fault, Machine, State};
use crate::import::transcript::Reply;
use crate::process::owner::protocol;
use crate::stream::wire::{Control, FlagSettings, Outgoing, Variable};

/// Each ends in [`Action::Stepped`].
#[derive(Debug, Clone)]
pub(in crate::stream) enum Step {
    /// Removes the user line `target` and all after it.
    Rewind {
        target: Uuid,
        last_seen: Uuid,
    },
    /// Makes the brake hold, which the steps that add anything need.
    Brake,
    Set(Variable),
    Reply(Reply<'static>),
    /// Adds results, or words.
    User(Vec<Block>),
    /// Rehearses a request, so that the CLI adds its notes.
    Notes,
}

impl Machine {
    pub(super) fn take_step(&mut self, step: Step) -> Result<(), Fault> {
        let awaiting = |id| State::Stepping { id: Some(id) };
        match (step, self.brake) {
            (Step::Rewind { target, last_seen }, _) => {
                self.state = awaiting(self.ask(Control::RewindConversation { target, last_seen }));
            }
            (Step::Set(variable), _) => {
                let settings = FlagSettings::Env(variable);
                self.state = awaiting(self.ask(Control::ApplyFlagSettings { settings }));
            }
            (Step::Brake, Brake::Off) => self.state = awaiting(self.set_brake(true)),
            (Step::Brake, Brake::Engaging(id)) => self.state = awaiting(id),
            (Step::Brake, Brake::On) => self.end_step(true),
            (Step::Reply(message), Brake::On) => {
                let (uuid, parent_tool_use_id) = (self.next_line(), ());
                self.actions.push(Action::Send(Outgoing::Assistant {
                    message,
                    parent_tool_use_id,
                    uuid,
                }));
                self.end_step(true);
            }
            (Step::User(blocks), Brake::On) => {
                self.state = State::Stepping { id: None };
                self.say(blocks, Some(false));
            }
            (Step::Notes, Brake::On) => {
                self.begin_turn(Vec::new(), State::Stepping { id: None });
            }
            _ => return Err(protocol("has no brake to hold it").into()),
        }
        Ok(())
    }

    pub(super) fn end_step(&mut self, is_taken: bool) {
        self.state = State::Idle;
        self.actions.push(Action::Stepped(is_taken));
    }
}
