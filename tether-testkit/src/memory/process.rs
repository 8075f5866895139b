//! A process of the in-memory backend. It keeps its own copy of the conversation, as a CLI does,
//! so that a wrong route shows in what it sends.

use futures::stream::{self, StreamExt};
use tether_core::backend::{
    Assembler, Call, Capabilities, History, Launch, Output, Process, Purpose, Reporter, Reuse,
    Staged, async_trait,
};
use tether_core::{Block, Error, ErrorKind, Message, Result, Role, Stop};

use super::answer::{Step, Steps};
use super::{MemoryBackend, Received};

pub(super) struct MemoryProcess {
    backend: MemoryBackend,
    number: usize,
    reporter: Reporter,
    /// What its next request sends.
    holds: Received,
    steps: Steps,
    reply: Assembler,
    can: Capabilities,
    is_standby: bool,
    /// Whether it holds more than core can go on from.
    is_unsettled: bool,
}

impl MemoryProcess {
    pub(super) fn new(
        backend: MemoryBackend,
        number: usize,
        launch: Launch,
        can: Capabilities,
    ) -> Self {
        let Launch { setup, account, history, reporter, purpose, breakpoints, .. } = launch;
        let messages = sent(&history, can);
        let holds = Received { process: reporter.process(), setup, account, messages, breakpoints };
        let (steps, reply) = (stream::empty().boxed(), Assembler::default());
        let is_standby = purpose == Purpose::Standby;
        Self {
            backend,
            number,
            reporter,
            holds,
            steps,
            reply,
            can,
            is_standby,
            is_unsettled: false,
        }
    }

    fn check_alive(&self) -> Result<()> {
        if self.is_alive() { Ok(()) } else { Err(killed()) }
    }

    fn end(&mut self) -> Output {
        let reply = std::mem::take(&mut self.reply);
        let message = reply.message();
        let says_something = |block: &Block| !block.is_thinking() && !block.is_blank();
        let reusable =
            matches!(reply.stop(), Some(Stop::EndTurn | Stop::StopSequence | Stop::ToolUse))
                && message.content.iter().any(says_something);
        self.holds.messages.push(message);
        Output::End { reusable }
    }
}

#[async_trait]
impl Process for MemoryProcess {
    async fn take(
        &mut self,
        Call { setup, history, held, breakpoints, .. }: &Call,
    ) -> Result<Staged> {
        self.check_alive()?;
        if let Some(outcome) = self.backend.state().next_stage.take() {
            return outcome;
        }
        if self.can.reuse >= Reuse::Rewind {
            self.holds.setup = setup.clone();
        }
        let earlier = std::mem::replace(&mut self.holds.breakpoints, breakpoints.clone());
        let is_unsettled = std::mem::take(&mut self.is_unsettled);
        let Some(held) = held else {
            self.holds.messages = sent(history, self.can);
            return Ok(if std::mem::take(&mut self.is_standby) {
                Staged::Exact
            } else {
                Staged::Rewound
            });
        };
        if is_unsettled || self.is_standby {
            return Err(Error::new(
                ErrorKind::Internal,
                "no call can go on from what the process holds",
            ));
        }
        let Some(added) = history.since(*held) else { return Ok(Staged::Inexact) };
        match self.holds.messages.last_mut() {
            _ if added.is_empty() => {}
            Some(last) if last.role == Role::User => last.content.extend_from_slice(added),
            _ => self.holds.messages.push(Message::new(Role::User, added.to_vec())),
        }
        // Claude Code keeps a breakpoint for as long as its message.
        let is_kept = earlier.blocks.iter().eq(breakpoints.blocks.range(..=held.blocks));
        Ok(if is_kept || self.can.reuse < Reuse::Rewind { Staged::Exact } else { Staged::Rewound })
    }

    fn interrupt(&mut self) -> bool {
        (self.steps, self.reply) = (stream::empty().boxed(), Assembler::default());
        self.is_unsettled = true;
        self.is_alive()
    }

    async fn request(&mut self) -> Result<()> {
        self.check_alive()?;
        let (number, scripted, responder) = self.backend.change(|state| {
            state.next_request.take().map_or(Ok(()), Err)?;
            state.requests.push(self.holds.clone());
            #[cfg(feature = "upstream")]
            if let Err(refusal) = state.judge(&self.holds) {
                return Ok((
                    state.requests.len(),
                    Some(super::Answer::error(refusal)),
                    state.responder.clone(),
                ));
            }
            Ok::<_, Error>((
                state.requests.len(),
                state.script.pop_front(),
                state.responder.clone(),
            ))
        })?;
        let id = format!("msg_{number}");
        self.steps = match scripted {
            Some(answer) => answer.play(&self.holds, &id),
            None => responder(&self.holds, &id),
        };
        Ok(())
    }

    async fn next(&mut self) -> Result<Output> {
        let number = self.number;
        let step = tokio::select! {
            biased;
            () = self.backend.wait_until(|state| !state.alive.contains(&number)) => Err(killed()),
            step = self.steps.next() => step.transpose(),
        };
        match step? {
            Some(Step::Event(event)) => self.reply.push(&event).map(|()| Output::Event(event)),
            Some(Step::Allowance(allowance)) => {
                self.reporter.allowance(allowance).await;
                Ok(Output::Progress)
            }
            None => Ok(self.end()),
        }
    }

    fn is_alive(&self) -> bool {
        self.backend.state().alive.contains(&self.number)
    }
}

impl Drop for MemoryProcess {
    fn drop(&mut self) {
        self.backend.state().alive.remove(&self.number);
        self.reporter.exited(None);
    }
}

/// Without the capability, core has applied the system messages to the setup.
pub(super) fn sent(history: &History, can: Capabilities) -> Vec<Message> {
    if can.sends_everything { history.to_messages() } else { history.messages().to_vec() }
}

fn killed() -> Error {
    Error::new(ErrorKind::Exited, "the in-memory process was killed; send the call again")
}
