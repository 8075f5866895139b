//! One CLI from its start to its end, with no I/O.
//!
//! A [`Session`] takes an [`Input`] and returns the [`Effect`]s that `io` has to carry out. Its
//! [`Machine`] speaks the protocol. The session decides which steps bring the CLI to a call, and keeps
//! the books on what the CLI holds.

mod anchors;
mod feed;
mod observing;
mod staging;
mod starting;

use std::sync::Arc;
use std::time::Instant;

use tether_core::backend::{Call, Figures, Output, Staged};
use tether_core::{Allowance, Error, Event, Json, Notice, NoticeKind, Result, Usage};

use self::anchors::Anchors;
use self::feed::Feed;
use self::observing::Reports;
pub(super) use self::starting::{Checked, Restart, Starting};
use super::machine::{self, Action, Machine, Outset, Step};
use super::wire::{Frame, Outgoing};
use crate::cli::rejection::Rejection;
use crate::import::notes::{Found, Note, NoteTracker, Save};
use crate::import::transcript::UserEntry;
use crate::process::bookkeeper::Bookkeeper;
use crate::process::owner::{Answer, Order};
use crate::request::Fit;
use crate::request::caching::Markers;

/// What a CLI has been started on.
pub(super) struct Start {
    pub(super) outset: Outset,
    pub(super) fit: Fit,
    /// The cache markers in the transcript.
    pub(super) markers: Markers,
    pub(super) user_entries: Vec<UserEntry>,
    pub(super) notes: Vec<Note>,
    pub(super) account: Arc<str>,
    pub(super) starting: Starting,
}

#[derive(Debug)]
pub(super) enum Input {
    Order(Order),
    Frame(Frame),
    /// No more frames will come, for this reason.
    Lost(Error),
    Deadline,
    /// The CLI has logged this.
    Rejected(Rejection),
    /// The answer to [`Effect::Check`].
    Checked(Result<Checked>),
    /// The answer to [`Effect::LookUp`].
    Found(Call, Found),
    /// The answer to [`Effect::CheckRenewal`].
    Renewing(bool),
}

#[derive(Debug)]
pub(super) enum Effect {
    Send(Outgoing),
    Answer(Answer),
    /// Tells the guard.
    Report(Allowance),
    /// The CLI's own account of a turn: its tokens, and its running cost.
    Totals(Usage, Option<f64>),
    Save(Save),
    /// The CLI has added to its transcript, which can now be emptied.
    EraseTranscript,
    /// The CLI has held its brake and taken every tool.
    Rehearsed,
    /// Checks what the CLI has said as it started.
    Check,
    /// Finds the notes that an import of this call would replay.
    LookUp(Call),
    /// Finds out whether the login is being renewed.
    CheckRenewal,
    Terminate,
    Kill,
}

pub(super) struct Session {
    machine: Machine,
    fit: Fit,
    books: Bookkeeper,
    anchors: Anchors,
    /// The cache markers on the lines that the CLI holds. Each stays as long as its line.
    markers: Markers,
    reports: Reports,
    activity: Activity,
    /// Whether the CLI may hold a reply that it was fed.
    has_fed_replies: bool,
    /// Tells of a request that the CLI has repaired. It keeps the repair, so it gets no further call.
    repair: Option<Notice>,
    /// Whether the mirror has yet to show the notes of the last request.
    owes_notes: bool,
    restart: Option<Restart>,
    now: Instant,
    effects: Vec<Effect>,
}

/// What the session is doing for core.
enum Activity {
    Starting(Starting),
    Waiting,
    /// It waits for the CLI to come to rest, so that it can rewind for this call.
    Stopping(Call),
    Feeding(Box<Feed>),
    Staging {
        call: Call,
        is_rewound: bool,
    },
    Replying,
}

impl Session {
    /// The session of a CLI that has just been spawned, and what to do first.
    pub(super) fn start(start: Start, now: Instant) -> (Self, Vec<Effect>) {
        let Start { outset, fit, markers, user_entries, notes, account, starting } = start;
        let (machine, actions) = Machine::start(outset, now);
        let mut this = Self {
            machine,
            fit,
            anchors: Anchors::new(starting.history.clone(), &user_entries, &notes),
            markers,
            books: Bookkeeper::new(NoteTracker::new(notes, account.clone())),
            reports: Reports::new(account),
            activity: Activity::Starting(starting),
            has_fed_replies: false,
            repair: None,
            owes_notes: false,
            restart: None,
            now,
            effects: Vec::new(),
        };
        actions.into_iter().for_each(|action| this.perform(action));
        let effects = std::mem::take(&mut this.effects);
        (this, effects)
    }

    pub(super) fn handle(&mut self, input: Input, now: Instant) -> Vec<Effect> {
        self.now = now;
        match input {
            Input::Order(Order::Take(call)) => self.take(call),
            Input::Order(Order::Request) => self.step(Step::Request),
            Input::Order(Order::Interrupt) => {
                self.activity = Activity::Waiting;
                self.step(Step::Interrupt);
            }
            Input::Order(Order::Retire) => self.step(Step::Retire),
            Input::Frame(frame) => {
                self.observe(&frame);
                self.drive(machine::Input::Frame(frame));
            }
            Input::Lost(error) => self.drive(machine::Input::Lost(error)),
            Input::Deadline => self.drive(machine::Input::Deadline),
            Input::Rejected(rejection) => self.rejected(rejection),
            Input::Checked(outcome) => self.checked(outcome),
            Input::Found(call, found) => self.rewind(call, found),
            Input::Renewing(is_renewing) => self.drive(machine::Input::Renewing(is_renewing)),
        }
        self.look_up_once_at_rest();
        self.owes_notes &= !self.machine.is_at_rest();
        self.save_notes();
        std::mem::take(&mut self.effects)
    }

    /// The state of the protocol, which says what to wait for.
    pub(super) fn machine(&self) -> &Machine {
        &self.machine
    }

    /// Whether core has to be told that the process is going. It is not, while it starts again.
    pub(super) fn is_leaving(&self) -> bool {
        self.machine.is_ending() && self.restart.is_none()
    }

    pub(super) fn owes_notes(&self) -> bool {
        self.owes_notes
    }

    /// Why the launch has to start the CLI again, if it has to.
    pub(super) fn into_restart(self) -> Option<Restart> {
        self.restart
    }

    fn step(&mut self, step: Step) {
        self.drive(machine::Input::Step(step));
    }

    fn drive(&mut self, input: machine::Input) {
        self.machine.handle(input, self.now).into_iter().for_each(|action| self.perform(action));
    }

    fn perform(&mut self, action: Action) {
        match action {
            Action::Send(line) => {
                self.anchors.sent(&line, self.books.tracker.notes());
                if let Activity::Feeding(feed) = &mut self.activity {
                    feed.sent(&line);
                }
                self.effects.push(Effect::Send(line));
            }
            Action::Started => self.effects.push(Effect::Check),
            Action::Stepped(_) if matches!(self.activity, Activity::Starting(_)) => {
                self.rehearsed_opening()
            }
            Action::Stepped(is_taken) => self.feed_on(is_taken),
            Action::Rehearsed => {
                self.books.tracker.keep_opening();
                self.effects.push(Effect::Rehearsed);
            }
            Action::Event(event, json) => self.relay(event, &json),
            Action::Progress => self.output(Output::Progress),
            Action::Usage(usage) => self.report(usage.allowance(&self.fit.model)),
            Action::Answer(Answer::Staged(Ok(Staged::Exact)))
                if matches!(self.activity, Activity::Staging { is_rewound: true, .. }) =>
            {
                self.answer(Answer::Staged(Ok(Staged::Rewound)));
            }
            Action::Answer(Answer::Requested(Ok(()))) => self.requested(),
            Action::Answer(answer) => self.conclude(answer),
            Action::Fail(owed, fault) => {
                self.restart = None;
                self.conclude(owed.fail(self.reports.explain(fault)));
            }
            Action::CheckRenewal => self.effects.push(Effect::CheckRenewal),
            Action::Terminate => self.effects.push(Effect::Terminate),
            Action::Kill => self.effects.push(Effect::Kill),
        }
    }

    fn requested(&mut self) {
        self.answer(Answer::Requested(Ok(())));
        let Activity::Staging { call, .. } =
            std::mem::replace(&mut self.activity, Activity::Replying)
        else {
            return;
        };
        self.owes_notes = true;
        self.reports.forget_failure();
        let level = self.machine.settings().and_then(|it| it.applied.effort.as_deref());
        let mut notices = self.books.request(&self.fit, &call.history, &call.setup, level);
        if self.machine.introduction().greeting.has_plan()
            && !call.setup.options["diagnostics"].is_null()
        {
            let message = "`diagnostics` has no effect: on a plan, Claude Code sends its own.";
            notices.push(Notice::new(NoticeKind::OptionIgnored, message));
        }
        notices.into_iter().for_each(|notice| self.notify(notice));
    }

    fn rejected(&mut self, rejection: Rejection) {
        match rejection {
            Rejection::Content(refusal) => {
                refusal
                    .request_id
                    .iter()
                    .for_each(|id| self.output(Output::RequestId(id.as_str().into())));
                self.drive(machine::Input::Refused(refusal.into_error(self.reports.account())));
            }
            Rejection::Form { status, subject } => {
                let message = format!(
                    "The service rejected this request ({status}), so Claude Code sent it again without {subject}."
                );
                self.repair = Some(Notice::new(NoticeKind::InputAdjusted, message));
            }
        }
    }

    fn relay(&mut self, event: Event, json: &Json) {
        if let (Event::MessageStart { .. }, Some(notice)) = (&event, &self.repair) {
            self.notify(notice.clone());
        }
        let events = self.books.relay(&self.fit, event, json, self.machine.reply());
        events.for_each(|event| self.output(Output::Event(event)));
    }

    fn conclude(&mut self, answer: Answer) {
        let Answer::Ended(outcome) = answer else { return self.answer(answer) };
        self.activity = Activity::Waiting;
        let figures = Figures::new(Some(self.fit.context_window()), self.machine.cost_usd());
        self.output(Output::Figures(figures));
        if self.repair.is_some() {
            self.step(Step::Retire);
        }
        self.answer(Answer::Ended(outcome.map(|reusable| reusable && self.repair.is_none())));
    }

    /// Gives a notice with the current reply, or else with the next.
    fn notify(&mut self, notice: Notice) {
        match self.activity {
            Activity::Replying => self.output(Output::Event(Event::Notice(notice))),
            _ => self.books.disclose(notice),
        }
    }

    fn output(&mut self, output: Output) {
        self.answer(Answer::Output(output));
    }

    /// Notes are stored first, since the host may fork from whatever it is told.
    fn answer(&mut self, answer: Answer) {
        self.save_notes();
        self.effects.push(Effect::Answer(answer));
    }

    fn save_notes(&mut self) {
        self.effects.extend(self.books.tracker.take_saves().into_iter().map(Effect::Save));
    }
}

#[cfg(test)]
mod tests;
