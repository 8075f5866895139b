//! The one loop that reads, writes and sleeps for a process. The [`Machine`] decides.

mod staging;
mod starting;

use std::collections::VecDeque;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use tether_core::backend::{Figures, History, Staged};
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{Allowance, Error, Event, Json, Notice, NoticeKind, Remedy, Result, Usage};

use super::anchors::Anchors;
use super::feed::Feed;
use super::launching::Spawned;
use super::machine::{self, Action, Fault, Input, Machine, Order};
use super::wire::{Frame, Outgoing, RateLimit};
use super::{Link, Transport};
use crate::cli::Failure;
use crate::process::bookkeeper::Bookkeeper;
use crate::process::child::Child;
use crate::process::lines::{self, Line};
use crate::process::owner::{self, Answer, Demand, Responder, protocol};
use crate::process::pending::Debt;
use crate::process::renewal;
use crate::process::stderr::Rejection;

pub(super) struct Io<'a> {
    machine: Machine,
    actions: VecDeque<Action>,
    core: &'a mut Responder,
    child: Child,
    link: Box<dyn Link>,
    start: Start,
    staged: Option<Arc<History>>,
    anchors: Anchors,
    feed: Option<Feed>,
    /// Whether it may hold a reply that it was fed.
    has_fed_replies: bool,
    /// What the service last said about the account.
    allowance: Option<Allowance>,
    /// The service's code for why it has refused the last request.
    reason: Option<String>,
    /// The service's own words for the last failure, which the CLI only puts in its transcript.
    service_error: Option<String>,
    owed_notes: Debt,
    owed_report: Debt,
    /// Last, so that its folder outlives the child.
    books: Bookkeeper,
}

/// Which start of a launch this is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    First,
    /// The first, which has shown that the transcript must be written again.
    ToRepeat,
    /// One that has shown another version of the CLI than was expected.
    OtherVersion,
    Last,
}

impl<'a> Io<'a> {
    pub(super) fn new(
        Spawned { child, pipes, options, is_braked, import }: Spawned,
        transport: &mut dyn Transport,
        start: Start,
        core: &'a mut Responder,
    ) -> Result<Self> {
        let setup = machine::Start {
            tools: import.tools.clone(),
            system: import.launch.setup.system.clone(),
            options,
            is_braked,
            needs_rehearsal: import.needs_rehearsal,
            last_entry: import.last_entry,
            patience: owner::patience(&import.launch),
        };
        let (machine, actions) = Machine::start(setup, Instant::now());
        Ok(Self {
            machine,
            actions: actions.into(),
            child,
            link: transport.connect(pipes)?,
            start,
            staged: None,
            anchors: Anchors::new(&import),
            feed: None,
            has_fed_replies: false,
            allowance: None,
            reason: None,
            service_error: None,
            owed_notes: import.claude.pending_notes().register(core.attention()),
            owed_report: import.claude.pending_reports().register(core.attention()),
            core,
            books: Bookkeeper::new(import),
        })
    }

    /// Serves core until the process has ended. Returns its status, what the start has shown, and the
    /// model that the CLI has run.
    pub(super) async fn run(mut self) -> (Option<ExitStatus>, Start, String) {
        self.serve().await;
        (self.child.reap().await, self.start, self.books.import.model.clone())
    }

    async fn serve(&mut self) {
        let (retired, mut alarm) = (self.core.retired(), owner::Alarm::new());
        loop {
            while let Some(action) = self.actions.pop_front() {
                if self.machine.is_ending()
                    && !matches!(self.start, Start::ToRepeat | Start::OtherVersion)
                {
                    self.core.hang_up();
                }
                if let Some(input) = self.perform(action).await {
                    // First, so that no signal waits behind an answer.
                    let actions = self.machine.handle(input, Instant::now());
                    actions.into_iter().rev().for_each(|action| self.actions.push_front(action));
                }
            }
            if !self.machine.is_unreported() && self.owed_report.is_open() {
                // The guard knows a report once its task has begun. Reading must not wait for the disk.
                tokio::task::yield_now().await;
                self.owed_report.settle();
            }
            if self.machine.is_at_rest() {
                self.owed_notes.settle();
            }
            if self.machine.is_closed() {
                return;
            }
            let input = tokio::select! {
                biased;
                () = retired.cancelled(), if !self.machine.is_ending() => Input::Order(Order::Retire),
                () = alarm.at(self.machine.deadline()) => Input::Deadline,
                // Before any order, since the CLI may have ended.
                line = self.link.next(), if self.machine.is_listening() => self.read(line).await,
                wish = self.core.next(), if !self.machine.is_winding_down() => Input::Order(match wish {
                    Demand::Stage { history, held } => match self.stage(history, held).await {
                        Some(order) => order,
                        None => continue,
                    },
                    Demand::Request => Order::Request,
                    Demand::Interrupt => Order::Interrupt,
                    Demand::Rewind(history) => self.rewind(history).await,
                    Demand::Retire | Demand::Import(_) => Order::Retire,
                }),
            };
            self.actions.extend(self.machine.handle(input, Instant::now()));
        }
    }

    /// Also takes from a frame what is no part of the protocol: notes, the allowance and totals.
    async fn read(&mut self, line: Result<Option<Line>>) -> Input {
        let frame = match line {
            Ok(Some(Line::Whole(line))) => lines::parse_as(&line).unwrap_or(Frame::Unknown),
            Ok(Some(Line::TooLong)) => {
                return Input::Lost(protocol(&format!(
                    "wrote a line of over {} MiB",
                    MAX_LINE_BYTES >> 20
                )));
            }
            Ok(None) => return Input::Lost(self.child.explain_exit().await),
            Err(error) => return Input::Lost(error),
        };
        match &frame {
            Frame::TranscriptMirror { entries } => {
                self.books.import.erase_transcript();
                self.service_error =
                    entries.iter().find_map(service_error).or(self.service_error.take());
                let (real, unsent) = entries.split_at(self.count_sent(entries));
                if let Some(feed) = &mut self.feed {
                    real.iter().for_each(|entry| feed.mirrored(entry));
                }
                if self.books.tracker.mirror(&self.books.import, real) {
                    self.owed_notes.settle();
                }
                if !unsent.is_empty() {
                    self.books.tracker.stop();
                }
            }
            Frame::Assistant { request_id, .. } => {
                request_id.iter().for_each(|id| self.core.request_id(id));
            }
            Frame::RateLimitEvent { rate_limit_info } => {
                let (report, was_served) =
                    (Option::as_ref(rate_limit_info), self.machine.reply().head().is_some());
                self.reason = report.and_then(|report| Option::clone(&report.error_code));
                self.allowance = None;
                self.report(report.and_then(|report| report.allowance(was_served)));
                if !report.is_some_and(RateLimit::is_readable) {
                    self.notify([unreadable_report()]);
                }
            }
            Frame::Result(result) => {
                // The CLI reports only a change, so overage goes on, though the user may have reset the latch.
                let is_unchanged =
                    self.machine.is_unreported() && result.api_error_status.is_none();
                let mut overage =
                    self.allowance.clone().filter(|it| it.using_overage && is_unchanged);
                overage
                    .iter_mut()
                    .for_each(|overage| overage.observed_at = Some(SystemTime::now()));
                self.report(overage);
                let has_plan = self.machine.introduction().greeting.has_plan();
                self.machine
                    .doubt_silence(has_plan && self.allowance.as_ref().is_none_or(has_lapsed));
                if let Some(usage) = result.usage.filter(|usage| *usage != Usage::default()) {
                    self.books.import.launch.reporter.totals(usage, *result.total_cost_usd);
                }
            }
            _ => {}
        }
        Input::Frame(frame)
    }

    /// How many of these transcript entries belong to the conversation. As it winds down the CLI gets or
    /// invents results for its open calls, and may add notes after them that no request has held.
    fn count_sent(&self, entries: &[Json]) -> usize {
        if !self.machine.is_winding_down() {
            return entries.len();
        }
        let reply = self.machine.reply().message();
        let answers_a_call = |entry: &Json| {
            let blocks =
                entry.get("message").and_then(|message| message.get("content")?.as_array());
            let mut ids = blocks.into_iter().flatten().filter_map(|block| block.str("tool_use_id"));
            ids.any(|id| reply.calls().any(|call| *call.id == *id))
        };
        entries.iter().position(answers_a_call).unwrap_or(entries.len())
    }

    /// Returns what the machine has to hear of it.
    async fn perform(&mut self, action: Action) -> Option<Input> {
        match action {
            Action::Send(line) => return self.send(&line).err().map(Input::Lost),
            Action::Started => return self.started().await.map(Input::Order),
            Action::Surveyed => {
                return self.surveyed().await.map(Input::Order);
            }
            Action::Stepped(is_taken) => return Some(Input::Order(self.feed_on(is_taken).await)),
            Action::Rehearsed => {
                let import = &self.books.import;
                self.books.tracker.keep_opening(import);
                import.claude.rehearsals().pass(&import.cli, &import.launch);
            }
            Action::Event(event, json) => {
                if matches!(event, Event::MessageStart { .. }) {
                    self.notify(self.child.rejection().map(repair_notice));
                }
                let events = self.books.relay(event, &json, self.machine.reply());
                return self.core.emit(events).is_err().then_some(Input::Order(Order::Retire));
            }
            Action::Usage(usage) => self.report(usage.allowance(&self.books.import.model)),
            Action::CheckRenewal => {
                let import = &self.books.import;
                return Some(Input::Renewing(
                    renewal::Lock::of(&import.claude, &import.launch.account).is_held(),
                ));
            }
            Action::Progress => self.core.progress(),
            Action::Answer(answer @ Answer::Requested(Ok(()))) => {
                // The brake is late if it waits for the file work below.
                tokio::task::yield_now().await;
                self.requested();
                self.core.answer(answer).await;
            }
            Action::Answer(answer @ Answer::Staged(Ok(Staged::Exact))) => {
                // The guard is asked next, and a process on its way out may have been billed.
                let claude = &self.books.import.claude;
                self.core.retired().run_until_cancelled(claude.pending_reports().wait()).await;
                self.core.answer(answer).await;
            }
            Action::Answer(Answer::Ended(outcome)) => {
                // The CLI would keep its repair for later calls.
                let is_repaired = self.child.rejection().is_some();
                if is_repaired {
                    self.core.hang_up();
                }
                self.owed_notes.fall_due();
                let window = self.books.import.context_window();
                self.core.figures(Figures::new(Some(window), self.machine.cost_usd()));
                self.core.answer(Answer::Ended(outcome.map(|it| it && !is_repaired))).await;
            }
            Action::Answer(answer) => self.core.answer(answer).await,
            Action::Fail(owed, fault) => {
                self.start = Start::Last;
                if self.machine.is_ending() {
                    self.core.hang_up();
                }
                self.core.answer(owed.fail(self.explain(fault))).await;
            }
            Action::Terminate => self.child.terminate(),
            Action::Kill => self.child.kill(),
        }
        None
    }

    fn send(&mut self, line: &Outgoing) -> Result<()> {
        self.anchors.sent(line, self.books.tracker.notes());
        self.feed.iter_mut().for_each(|feed| feed.sent(line));
        self.link.send(serde_json::to_vec(line).map_err(|error| Error::io("encode", error.into()))?)
    }

    fn report(&mut self, allowance: Option<Allowance>) {
        if let Some(mut allowance) = allowance {
            allowance.model = Some(self.books.import.model.clone());
            self.core.report(self.allowance.insert(allowance).clone());
        }
    }

    fn requested(&mut self) {
        let Some(history) = self.staged.take() else { return };
        let level = self.machine.settings().and_then(|it| Option::clone(&it.applied.effort));
        self.owed_notes.incur();
        self.owed_report.incur();
        (self.reason, self.service_error) = (None, None);
        let mut notices = self.books.request(&history, &self.setup(), level.as_deref());
        if self.machine.introduction().greeting.has_plan()
            && !self.setup().options["diagnostics"].is_null()
        {
            let message = "`diagnostics` has no effect: on a plan, Claude Code sends its own.";
            notices.push(Notice::new(NoticeKind::OptionIgnored, message));
        }
        self.notify(notices);
    }

    fn notify(&mut self, notices: impl IntoIterator<Item = Notice>) {
        let _ = self.core.emit(notices.into_iter().map(Event::Notice));
    }

    fn explain(&self, fault: Fault) -> Error {
        let (result, category) = match fault {
            Fault::Turn(result, category) => (result, category),
            Fault::Other(error) => return error,
        };
        // The CLI's words for this leave out the service's token figures.
        let is_too_long = result.terminal_reason.as_deref() == Some("prompt_too_long");
        let text =
            self.service_error.clone().filter(|_| is_too_long).unwrap_or_else(|| result.text());
        let failure = Failure::new(
            *result.api_error_status,
            self.reason.as_deref().or(category.as_deref()),
            &text,
        );
        failure
            .allowance(self.allowance.as_ref())
            .into_error(&self.books.import.launch.account.name)
    }
}

/// The service's message, if this transcript entry records a failed request.
fn service_error(entry: &Json) -> Option<String> {
    let details = entry.str("errorDetails")?;
    let body: Json = details[details.find('{')?..].parse().ok()?;
    body.get("error")?.str("message").map(str::to_owned)
}

/// The CLI repairs a rejected request by itself, and has no setting against that.
fn repair_notice(Rejection { status, subject }: Rejection) -> Notice {
    let message = format!(
        "The service rejected this request ({status}), so Claude Code sent it again without {subject}."
    );
    Notice::new(NoticeKind::InputAdjusted, message)
}

fn has_lapsed(report: &Allowance) -> bool {
    let mut resets = report.windows.iter().map(|window| window.resets_at).chain([report.resets_at]);
    resets.any(|reset| reset.is_some_and(|reset| reset <= SystemTime::now()))
}

fn unreadable_report() -> Notice {
    let message = "Claude Code has reported the allowance in a form that tether cannot read, so the \
                   overage guard may miss a reply that is billed to usage credits.";
    Notice::new(NoticeKind::GuardImpaired, message).with_remedy(Remedy::InstallCli)
}
