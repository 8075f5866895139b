//! What the machine can be told to do.

use tether_core::Block;
use uuid::Uuid;

use super::{Action, Brake, CallOptions, Fault, Machine, Progress, State};
use crate::import::transcript::EarlierReply;
use crate::process::owner::{Answer, gone, protocol};
use crate::request::tools::split_results;
use crate::stream::wire::{Control, Outgoing, Variable};

/// The steps from `Rewind` on change what an idle CLI holds, make no request, and end in
/// [`Action::Stepped`].
#[derive(Debug, Clone)]
pub(in crate::stream) enum Step {
    /// Gives the CLI these blocks of a user message, and makes no request.
    Stage {
        input: Vec<Block>,
        options: CallOptions,
    },
    Request,
    /// Ends the turn, if one is open, but not the process.
    Interrupt,
    Retire,
    /// Removes the user line `target` and all after it.
    Rewind {
        target: Uuid,
        last_seen: Uuid,
    },
    /// Makes the brake hold, which the steps that add anything need.
    Brake,
    Set(Variable),
    Reply(EarlierReply),
    /// Adds results, or words.
    User(Vec<Block>),
    /// Starts a request that the brake stops, so that the CLI adds its notes.
    Rehearse,
}

impl Machine {
    pub(super) fn take_step(&mut self, step: Step) -> Result<(), Fault> {
        match (self.state, step) {
            (State::Idle, Step::Stage { input, options }) => {
                let (results, words) = split_results(&input);
                let (results, words) = (results.to_vec(), words.to_vec());
                self.call = Progress { results, words, options, ..Progress::default() };
                self.hand_over();
            }
            (State::Staged, Step::Request) => {
                let words = std::mem::take(&mut self.call.words);
                self.begin_turn(words, State::Opening);
            }
            (State::Overrun, Step::Request) => {
                self.answer(Answer::Requested(Ok(())), State::Streaming { may_reopen: false });
                let event = self.call.early_event.take().unwrap_or_default();
                self.on_event(event)?;
            }
            (
                State::Idle | State::Reopening | State::Streaming { .. } | State::Settling { .. },
                Step::Interrupt,
            ) => self.recover(),
            (_, Step::Request | Step::Retire) => return Err(gone().into()),
            (State::Idle, step) => self.change_history(step)?,
            _ => return Err(gone().into()),
        }
        Ok(())
    }

    fn change_history(&mut self, step: Step) -> Result<(), Fault> {
        let awaiting = |id| State::Stepping { id: Some(id) };
        match (step, self.brake) {
            (Step::Rewind { target, last_seen }, _) => {
                self.state = awaiting(self.ask(Control::RewindConversation { target, last_seen }));
            }
            (Step::Set(variable), _) => self.state = awaiting(self.set(variable)),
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
            (Step::Rehearse, Brake::On) => {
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
