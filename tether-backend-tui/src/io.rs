//! The one loop that reads, writes and sleeps for a UI. The [`Machine`] decides.

mod exchange;
mod launching;
mod vetting;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use tether_claude::cli::{FailedRequest, Policy};
use tether_claude::import::Import;
use tether_claude::process::bookkeeper::Bookkeeper;
use tether_claude::process::owner::{Alarm, Answer, Order, Responder, protocol};
use tether_core::backend::{Call, Figures, History, Output, Staged};
use tether_core::{Error, ErrorKind, Event, Result};

use self::exchange::Exchange;
pub(crate) use self::launching::Launching;
use self::launching::{Attempt, FIRST_MARGIN, LAST_MARGIN};
use crate::TuiBackend;
use crate::endpoint::{Endpoint, Heard, Held};
use crate::fetch::Fetch;
use crate::hold::Hold;
use crate::inspect::{Sent, can_take};
use crate::machine::{Action, Input, Machine, Step, View};
use crate::mcp::Mcp;
use crate::terminal::Terminal;
use crate::transcript::Tail;
use crate::upstream::Upstream;

struct Io<'a> {
    machine: Machine,
    actions: VecDeque<Action>,
    core: &'a mut Responder,
    backend: TuiBackend,
    policy: &'a Policy,
    terminal: Terminal,
    endpoint: Endpoint,
    upstream: Upstream,
    mcp: Mcp,
    /// Until the UI has been released.
    hold: Option<Hold>,
    transcript: Tail,
    attempt: Attempt,
    next_attempt: Option<Attempt>,
    is_booted: bool,
    /// What the UI's next request has to hold.
    history: Arc<History>,
    asked: Option<Asked>,
    exchange: Exchange,
    books: Bookkeeper,
    /// Last, so that its folder outlives the child.
    import: Import,
}

/// A turn's request that the relay holds. Dropping it refuses it.
struct Asked {
    held: Held,
    sent: Sent,
    /// The text of the notes that the UI has added to it.
    notes: Vec<String>,
}

impl Io<'_> {
    async fn run(&mut self) {
        let (retired, mut alarm, mut poll) = (self.core.retired(), Alarm::new(), Alarm::new());
        let mut polled_at = Instant::now();
        loop {
            while let Some(action) = self.actions.pop_front() {
                let input = self.perform(action).await;
                self.handle(input);
            }
            if self.machine.is_closed() {
                return;
            }
            let takes_orders = !self.machine.is_ending();
            let input = tokio::select! {
                biased;
                () = retired.cancelled(), if takes_orders => Some(Input::Step(Step::Retire)),
                Some(piece) = Fetch::next(&mut self.exchange.fetch) => Some(Input::Response(self.receive(piece))),
                () = self.terminal.closed() => Some(Input::Lost(self.terminal.child.explain_exit().await)),
                () = alarm.at(self.machine.deadline()) => Some(Input::Deadline),
                Some(heard) = self.endpoint.heard.recv() => self.hear(heard),
                () = poll.at(self.machine.poll_interval().map(|interval| polled_at + interval)) => {
                    polled_at = Instant::now();
                    Some(self.poll())
                }
                order = self.core.next(), if takes_orders => Some(Input::Step(match order {
                    Order::Take(call) => {
                        self.machine.allow_silence(call.idle_timeout);
                        self.stage(call).await
                    }
                    Order::Request => Step::Request,
                    _ => Step::Retire,
                })),
            };
            self.handle(input);
        }
    }

    fn handle(&mut self, input: Option<Input>) {
        let actions = input.map(|input| self.machine.handle(input, Instant::now()));
        self.actions.extend(actions.into_iter().flatten());
    }

    fn hear(&mut self, heard: Heard) -> Option<Input> {
        match heard {
            Heard::Mcp(message, ticket) => self.mcp.serve(&message, ticket),
            Heard::Failure(report) => {
                let text = report.str("last_assistant_message").unwrap_or_default();
                let failure = FailedRequest::new(None, report.str("error"), text);
                return Some(Input::TurnFailed(
                    failure.into_error(&self.import.launch.account.name),
                ));
            }
            Heard::Request(held) => match Sent::parse(held.request.body()) {
                Some(sent) if sent.is_turn(&self.import.fit.setup) => {
                    return Some(Input::Asked(self.inspect(held, sent)));
                }
                Some(_) => tracing::debug!("refused a request that is no turn of the host's"),
                None => {
                    return Some(Input::TurnFailed(protocol("made a request that is not JSON")));
                }
            },
        }
        None
    }

    /// Holds a request, and says whether it is the one for the history.
    fn inspect(&mut self, held: Held, sent: Sent) -> Result<Staged> {
        let has_tools = self.check_tools(&sent).is_ok();
        let (fit, notes) = match sent.compare(&self.history) {
            // The setup of the first request is checked once the UI has booted.
            Ok(additions) if !self.is_booted => (Ok(Staged::Exact), additions.notes),
            Err(index) if !self.is_booted => (Err(altered(index)), Vec::new()),
            Ok(additions) if has_tools && self.import.confirm(sent.model()) => {
                additions.preface.inspect(|preface| self.books.tracker.preface(preface));
                (Ok(Staged::Exact), additions.notes)
            }
            _ => (Ok(Staged::Inexact), Vec::new()),
        };
        self.asked = Some(Asked { held, sent, notes });
        fit
    }

    fn check_tools(&self, sent: &Sent) -> Result<()> {
        match self.import.fit.tools.exact_list() {
            // The request then says nothing of the tools that the UI has taken.
            Some(_) => Ok(()),
            None => self.import.fit.tools.check_taken(&sent.tools()),
        }
    }

    fn poll(&mut self) -> Input {
        let is_in_hook = match self.hold.as_ref().map_or(Ok(false), Hold::is_reached) {
            Ok(is_in_hook) => is_in_hook,
            Err(error) => {
                // A UI that is not bound to the relay gets no time to make a request as it ends.
                self.terminal.child.kill();
                return Input::Lost(error);
            }
        };
        let has_notes = self.asked.is_some() && self.has_notes();
        Input::Polled(View {
            screen: self.terminal.screen(),
            is_listed: self.mcp.is_listed(),
            is_in_hook,
            has_notes,
            is_renewing: self.machine.is_ending() && self.terminal.child.is_renewing(),
        })
    }

    fn save_notes(&mut self) {
        self.import.keep(self.books.tracker.take_saves());
    }

    fn has_notes(&mut self) -> bool {
        self.books.tracker.mirror(&self.transcript.read());
        self.save_notes();
        let notes = self.books.tracker.notes().iter();
        let rendered = notes.filter_map(|note| note.entry.get("rendered")?.as_array());
        let rendered = rendered.flatten().filter_map(|it| it.str("content"));
        let known: String = rendered.chain(self.import.fit.directive_texts()).collect();
        let awaited = self.asked.iter().flat_map(|asked| &asked.notes);
        awaited.flat_map(|text| text.lines()).all(|line| known.contains(line))
    }

    async fn stage(&mut self, Call { history, held, breakpoints, .. }: Call) -> Step {
        // The UI takes its breakpoints from its transcript and its environment, so only at a launch.
        let input = held.filter(|_| breakpoints == self.attempt.breakpoints).and_then(|held| {
            let is_taken = |input: &&[_]| {
                input.is_empty() || can_take(&self.import, &self.books, &history, held)
            };
            history.since(held).filter(is_taken)
        });
        if let Some(input) = input.map(<[_]>::to_vec) {
            self.books.tracker.stage(&history);
            self.history = history;
            return Step::Stage(input);
        }
        if self.books.has_requested() {
            self.core.answer(Answer::Staged(Ok(Staged::Inexact))).await;
        } else {
            // A spare has done nothing yet that would set it apart from a new process.
            self.next_attempt = Some(Attempt {
                history,
                breakpoints,
                model: None,
                margin: FIRST_MARGIN,
                has_switched: false,
                is_staging: true,
            });
        }
        Step::Retire
    }

    /// Returns what the machine has to hear of it.
    async fn perform(&mut self, action: Action) -> Option<Input> {
        match action {
            Action::Press(keys) => self.terminal.press(keys).await,
            Action::Release => return self.hold.take()?.release().err().map(Input::Lost),
            Action::Booted => return self.booted().await.map(Input::Step),
            Action::HandOver(results) => self.mcp.hand_over(&results),
            Action::Offer(words) => self.mcp.words = words,
            Action::Refuse => self.asked = None,
            Action::Forward => {
                self.exchange = Exchange::start(self.upstream.clone(), self.asked.take()?.held);
            }
            Action::Event(event, json) => {
                let events = self.books.relay(&self.import.fit, event, &json, self.machine.reply());
                self.save_notes();
                self.core.emit(events);
            }
            Action::Progress => self.core.output(Output::Progress),
            Action::PassRejection => _ = self.exchange.respond(None),
            Action::Deliver(reply) => {
                return Some(Input::Delivered(self.exchange.respond(Some(reply.into()))));
            }
            Action::FailReply(report) => {
                self.core.answer(Answer::Ended(Err(self.failure(None, &report)))).await
            }
            Action::Answer(answer @ Answer::Requested(Ok(()))) => {
                let level = self.asked.as_ref().and_then(|asked| asked.sent.effort());
                let mut notices = self.import.first_notices();
                let fit = &self.import.fit;
                notices.extend(self.books.request(fit, &self.history, &fit.setup, level));
                self.save_notes();
                self.core.answer(answer).await;
                self.core.emit(notices.into_iter().map(Event::Notice));
            }
            Action::Answer(Answer::Staged(Ok(Staged::Exact))) => {
                return self.staged().await.map(Input::Step);
            }
            Action::Answer(Answer::Launched(Err(error))) => {
                self.core.answer(self.attempt.failed(self.with_screen(error))).await;
            }
            Action::Answer(answer) => {
                if matches!(answer, Answer::Ended(_)) {
                    let figures = Figures::new(Some(self.import.fit.context_window()), None);
                    self.core.output(Output::Figures(figures));
                }
                self.core.answer(answer).await;
            }
            Action::Terminate => self.terminal.child.terminate(),
            Action::Disconnect => {
                (self.asked, self.exchange.fetch, self.exchange.answer) = (None, None, None);
                if self.next_attempt.is_none() {
                    self.core.hang_up();
                }
                return Some(self.poll());
            }
        }
        None
    }

    /// Only a request says what an alias means and which notes a conversation opens with. While the
    /// store knows neither, an import takes a second start.
    async fn booted(&mut self) -> Option<Step> {
        self.is_booted = true;
        if let Some(Asked { sent, .. }) = &self.asked {
            let (import, attempt, tools) = (&mut self.import, &self.attempt, sent.tools());
            let must_repeat = !import.confirm(sent.model()) || import.lacks_opening();
            self.books.tracker.keep_opening();
            self.import.keep(self.books.tracker.take_saves());
            let taken = self.import.fit.check().and(self.check_tools(sent));
            if must_repeat && attempt.model.is_none() {
                self.next_attempt =
                    Some(Attempt { model: Some(sent.model().into()), ..attempt.clone() });
                return Some(Step::Retire);
            }
            if let Err(error) = taken {
                if tools.is_empty()
                    && !self.import.fit.setup.tools.is_empty()
                    && attempt.margin < LAST_MARGIN
                {
                    tracing::info!(margin = ?attempt.margin, "a request came without the tools; starting again");
                    self.next_attempt =
                        Some(Attempt { margin: attempt.margin * 4, ..attempt.clone() });
                } else {
                    self.core.answer(attempt.failed(error)).await;
                }
                return Some(Step::Retire);
            }
        }
        if self.attempt.is_staging {
            return Some(Step::Stage(Vec::new()));
        }
        self.core.answer(Answer::Launched(Ok(()))).await;
        None
    }

    /// Adds what the screen shows to an exit or a timeout of the start.
    fn with_screen(&self, error: Error) -> Error {
        let screen = self.terminal.screen();
        match (screen.dialog(), screen.excerpt()) {
            _ if !matches!(error.kind(), ErrorKind::Exited | ErrorKind::Timeout) => error,
            (Some(dialog), _) => screen.explain(dialog, &crate::screen::by_hand(&self.import)),
            (None, shown) if shown.is_empty() => error,
            (None, shown) => Error::new(error.kind(), format!("{error}. It showed: {shown:?}")),
        }
    }
}

fn altered(index: usize) -> Error {
    let message = format!(
        "Claude Code's interactive UI would alter message {index} of the history, so nothing was \
         sent; change that message, or use the print backend"
    );
    Error::new(ErrorKind::InvalidRequest, message)
}
