//! The one loop that reads, writes and sleeps for a process. The [`Session`] decides.

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::time::Instant;

use tether_core::backend::Staged;
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{Error, Event, Result};

use super::session::{Effect, Input, Restart, Session, Start};
use super::wire::{Frame, Outgoing};
use super::{Link, check};
use crate::import::Import;
use crate::process::child::Child;
use crate::process::lines::{self, Line};
use crate::process::owner::{Alarm, Answer, Order, Responder, protocol};
use crate::process::pending::Debt;

pub(super) struct Io<'a> {
    session: Session,
    effects: VecDeque<Effect>,
    core: &'a mut Responder,
    child: Child,
    link: Box<dyn Link>,
    owed_notes: Debt,
    owed_report: Debt,
    /// Last, so that its folder outlives the child.
    import: Import,
}

impl<'a> Io<'a> {
    pub(super) fn new(
        import: Import,
        start: Start,
        child: Child,
        link: Box<dyn Link>,
        core: &'a mut Responder,
    ) -> Self {
        let (session, effects) = Session::start(start, Instant::now());
        let owed_notes = import.claude.pending_notes().register(core.attention.clone());
        let owed_report = import.claude.pending_reports().register(core.attention.clone());
        Self {
            session,
            effects: effects.into(),
            core,
            child,
            link,
            owed_notes,
            owed_report,
            import,
        }
    }

    /// Serves core until the process has ended.
    pub(super) async fn run(mut self) -> (Option<ExitStatus>, Option<Restart>) {
        let mut alarm = Alarm::new();
        loop {
            while let Some(effect) = self.effects.pop_front() {
                if self.session.is_leaving() {
                    self.core.hang_up();
                }
                if let Some(input) = self.perform(effect).await {
                    self.handle(input);
                }
            }
            self.settle_debts().await;
            if self.session.machine().is_closed() {
                return (self.child.reap().await, self.session.into_restart());
            }
            let input = self.wait(&mut alarm).await;
            // A request can only be rejected before its reply begins.
            if self.session.machine().reply().head().is_none()
                && let Some(rejection) = self.child.take_rejection()
            {
                self.handle(Input::Rejected(rejection));
            }
            self.handle(input);
        }
    }

    /// The new effects go first, so that no signal waits behind an answer.
    fn handle(&mut self, input: Input) {
        let effects = self.session.handle(input, Instant::now());
        effects.into_iter().rev().for_each(|effect| self.effects.push_front(effect));
    }

    async fn wait(&mut self, alarm: &mut Alarm) -> Input {
        let (machine, retired) = (self.session.machine(), self.core.retired());
        let line = tokio::select! {
            biased;
            () = retired.cancelled(), if !machine.is_ending() => return Input::Order(Order::Retire),
            () = alarm.at(machine.deadline()) => return Input::Deadline,
            rejection = self.child.rejection() => return Input::Rejected(rejection),
            // Before any order, since the CLI may have ended.
            line = self.link.next(), if machine.is_listening() => line,
            order = self.core.next(), if !machine.is_winding_down() => return Input::Order(order),
        };
        match line {
            Ok(Some(Line::Whole(line))) => {
                Input::Frame(lines::parse_as(&line).unwrap_or(Frame::Unknown))
            }
            Ok(Some(Line::TooLong)) => {
                Input::Lost(protocol(&format!("wrote a line of over {} MiB", MAX_LINE_BYTES >> 20)))
            }
            Ok(None) => Input::Lost(self.child.explain_exit().await),
            Err(error) => Input::Lost(error),
        }
    }

    /// Returns what the session has to hear of it.
    async fn perform(&mut self, effect: Effect) -> Option<Input> {
        match effect {
            Effect::Send(line) => return self.send(&line).err().map(Input::Lost),
            Effect::Answer(answer) => self.answer(answer).await,
            Effect::Report(allowance) => self.core.report(allowance),
            Effect::Totals(usage, cost_usd) => self.import.launch.reporter.totals(usage, cost_usd),
            Effect::Save(save) => self.import.keep([save]),
            Effect::EraseTranscript => self.import.files.erase_transcript(),
            Effect::Rehearsed => {
                _ = self.import.claude.rehearsals().is_news(&self.import.rehearsal_key())
            }
            Effect::Check => {
                return Some(Input::Checked(
                    check::started(&mut self.import, self.session.machine()).await,
                ));
            }
            Effect::LookUp(call) => {
                self.settle_debts().await;
                self.core
                    .retired()
                    .run_until_cancelled(self.import.claude.pending_notes().wait())
                    .await;
                let found = self.import.notes_for(&call.history, &call.setup);
                return Some(Input::Found(call, found));
            }
            Effect::CheckRenewal => return Some(Input::Renewing(self.child.is_renewing())),
            Effect::Terminate => self.child.terminate(),
            Effect::Kill => self.child.kill(),
        }
        None
    }

    fn send(&mut self, line: &Outgoing) -> Result<()> {
        let bytes = serde_json::to_vec(line).map_err(|error| Error::io("encode", error.into()))?;
        self.link.send(bytes, matches!(line, Outgoing::User { should_query: None, .. }))
    }

    async fn answer(&mut self, answer: Answer) {
        match answer {
            Answer::Staged(Ok(Staged::Exact | Staged::Rewound)) => {
                // The guard is asked next, and a process on its way out may have been billed.
                let reported = self.import.claude.pending_reports().wait();
                self.core.retired().run_until_cancelled(reported).await;
            }
            Answer::Requested(Ok(())) => {
                // The brake is late if its line waits for the file work that follows.
                tokio::task::yield_now().await;
                self.owed_notes.incur();
                self.owed_report.incur();
                self.core.answer(answer).await;
                return self.core.emit(self.import.first_notices().into_iter().map(Event::Notice));
            }
            Answer::Ended(_) => self.owed_notes.fall_due(),
            _ => {}
        }
        self.core.answer(answer).await;
    }

    /// Lets go on whatever waits for this process's report or notes.
    async fn settle_debts(&mut self) {
        if !self.session.machine().is_unreported() && self.owed_report.is_open() {
            // The guard knows a report once its task has begun. Reading must not wait for the disk.
            tokio::task::yield_now().await;
            self.owed_report.settle();
        }
        if !self.session.owes_notes() {
            self.owed_notes.settle();
        }
    }
}
