//! The one loop that reads, writes and sleeps for a UI. The [`Machine`] decides.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::StatusCode;
use hyper::header::RETRY_AFTER;
use hyper::http::response::Parts;
use tether_claude::owner::{self, Alarm, Answer, Channels, Demand, Responder, protocol};
use tether_claude::{Bookkeeper, Cli, Failure, Import, Mode, Policy, lines, renewal};
use tether_core::backend::{Figures, History, Launch, Mark, Staged};
use tether_core::{Allowance, Error, ErrorKind, Event, Json, Result};
use tokio::sync::oneshot;

use crate::command::Draft;
use crate::endpoint::{Endpoint, Heard, Held, Response, whole};
use crate::fetch::{Fetch, Fetched};
use crate::hold::Hold;
use crate::inspect::{Sent, can_take};
use crate::machine::{Action, Boot, Input, Machine, Order, Piece, View};
use crate::mcp::Mcp;
use crate::terminal::Terminal;
use crate::transcript::Tail;
use crate::upstream::Upstream;
use crate::{NAME, TuiBackend, allowance};

/// How long the UI is held after it has got the tools. A start whose request lacks them is repeated
/// with a wider margin.
const FIRST_MARGIN: Duration = Duration::from_millis(150);
const LAST_MARGIN: Duration = Duration::from_secs(2);

/// What a UI is launched from.
pub(crate) struct Launching {
    pub(crate) backend: TuiBackend,
    pub(crate) cli: Cli,
    pub(crate) launch: Launch,
}

/// What a launch has learnt from its earlier starts.
#[derive(Clone)]
struct Attempt {
    history: Arc<History>,
    /// What the model's alias means.
    model: Option<String>,
    margin: Duration,
    /// Whether it replaces a spare, while core waits for the answer to its staging.
    is_staging: bool,
}

impl Launching {
    /// The life of the thread that owns the process.
    pub(crate) async fn run(self, channels: Channels) {
        let mut core = Responder::new(channels, self.launch.reporter.clone());
        let policy = match self.ask_print_mode(&core).await {
            Ok(policy) if !core.retired().is_cancelled() => policy,
            outcome => return core.answer(Answer::Launched(outcome.map(drop))).await,
        };
        let history = self.launch.history.clone();
        let mut attempt = Attempt { history, model: None, margin: FIRST_MARGIN, is_staging: false };
        loop {
            let mut io = match self.spawn(attempt.clone(), &policy, &mut core).await {
                Ok(io) => io,
                Err(error) => return core.answer(attempt.failed(error)).await,
            };
            io.run().await;
            let status = io.terminal.child.reap().await;
            io.endpoint.close().await;
            // On its way out the UI may fail its open calls, and add notes that no request has held.
            let mut entries = io.transcript.read();
            entries.truncate(
                entries.iter().take_while(|it| it.str("type") != Some("assistant")).count(),
            );
            io.books.tracker.mirror(&io.books.import, &entries);
            let next = io.next_attempt.take();
            // Shutdown waits for the last reporter, and so for the files to be gone.
            drop(io);
            match next.filter(|_| !core.retired().is_cancelled()) {
                Some(next) => attempt = next,
                None => return core.exited(status).await,
            }
        }
    }

    /// This is not cut short by a cancel, so that shutdown waits for any renewal of the login.
    async fn ask_print_mode(&self, core: &Responder) -> Result<Policy> {
        let (TuiBackend { claude, policies, credits, .. }, Launch { account, setup, .. }) =
            (&self.backend, &self.launch);
        core.set_needs_credits(credits.are_needed(claude, account, &setup.model).await?);
        policies.of(claude, account).await
    }

    async fn spawn<'a>(
        &self,
        attempt: Attempt,
        policy: &Policy,
        core: &'a mut Responder,
    ) -> Result<Io<'a>> {
        let (claude, cli, mut launch) =
            (&self.backend.claude, self.cli.clone(), self.launch.clone());
        launch.history = attempt.history.clone();
        let import =
            Import::write(claude, NAME, Mode::Interactive, cli, launch, attempt.model.clone())?;
        let mut books = Bookkeeper::new(import);
        books.disclose_policy(policy);
        let draft = Draft::new(&books.import)?;
        let upstream = Upstream::new(&draft.base_url(), |name| draft.variable(name))?;
        let endpoint = Endpoint::open(upstream.clone()).await?;
        let (command, hold) = draft.finish(&endpoint.address)?;
        let transcript = Tail::open(&books.import.transcript)
            .map_err(|error| Error::io("follow the transcript", error))?;

        let will_ask = !attempt.history.unanswered().is_empty();
        if will_ask {
            books.tracker.stage(&attempt.history);
        }
        let boot = Boot::new(
            crate::screen::by_hand(&books.import),
            self.backend.grants_trust,
            will_ask,
            attempt.margin,
        );
        Ok(Io {
            machine: Machine::new(
                boot,
                books.tools().clone(),
                owner::patience(&self.launch),
                Instant::now(),
            ),
            actions: VecDeque::new(),
            core,
            terminal: Terminal::spawn(command)?,
            endpoint,
            upstream,
            mcp: Mcp::new(books.tools().clone()),
            renewal: renewal::Lock::of(claude, &self.launch.account),
            hold: Some(hold),
            transcript,
            history: attempt.history.clone(),
            attempt,
            next_attempt: None,
            is_booted: false,
            asked: None,
            exchange: Exchange::default(),
            books,
        })
    }
}

impl Attempt {
    fn failed(&self, error: Error) -> Answer {
        if self.is_staging { Answer::Staged(Err(error)) } else { Answer::Launched(Err(error)) }
    }
}

struct Io<'a> {
    machine: Machine,
    actions: VecDeque<Action>,
    core: &'a mut Responder,
    terminal: Terminal,
    endpoint: Endpoint,
    upstream: Upstream,
    mcp: Mcp,
    /// Until the UI has been released.
    hold: Option<Hold>,
    transcript: Tail,
    renewal: renewal::Lock,
    attempt: Attempt,
    next_attempt: Option<Attempt>,
    is_booted: bool,
    /// What the UI's next request has to hold.
    history: Arc<History>,
    asked: Option<Asked>,
    exchange: Exchange,
    /// Last, so that its folder outlives the child.
    books: Bookkeeper,
}

/// A turn's request that the relay holds. Dropping it refuses it.
struct Asked {
    held: Held,
    sent: Sent,
    /// The text of the notes that the UI has added to it.
    notes: Vec<String>,
}

/// The request that was last forwarded.
#[derive(Default)]
struct Exchange {
    fetch: Option<Fetch>,
    /// Where the UI waits for the response.
    answer: Option<oneshot::Sender<Response>>,
    /// The head of the response, and the body of a rejection.
    response: Option<(Parts, Bytes)>,
    allowance: Option<Allowance>,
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
                () = retired.cancelled(), if takes_orders => Some(Input::Order(Order::Retire)),
                Some(piece) = Fetch::next(&mut self.exchange.fetch) => Some(Input::Response(self.receive(piece))),
                () = self.terminal.closed() => Some(Input::Lost(self.terminal.child.explain_exit().await)),
                () = alarm.at(self.machine.deadline()) => Some(Input::Deadline),
                Some(heard) = self.endpoint.heard.recv() => self.hear(heard),
                () = poll.at(self.machine.poll_interval().map(|interval| polled_at + interval)) => {
                    polled_at = Instant::now();
                    Some(self.poll())
                }
                demand = self.core.next(), if takes_orders => Some(Input::Order(match demand {
                    Demand::Stage { history, held } => self.stage(history, held).await,
                    Demand::Request => Order::Request,
                    _ => Order::Retire,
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
                let failure = Failure::new(None, report.str("error"), text);
                return Some(Input::TurnFailed(
                    failure.into_error(&self.books.import.launch.account.name),
                ));
            }
            Heard::Request(held) => match Sent::parse(held.request.body()) {
                Some(sent) if sent.is_turn(&self.books.import.launch.setup) => {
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
            Ok(additions) if has_tools && self.books.import.confirm(sent.model()) => {
                additions.preface.inspect(|preface| self.books.tracker.preface(preface));
                (Ok(Staged::Exact), additions.notes)
            }
            _ => (Ok(Staged::Inexact), Vec::new()),
        };
        self.asked = Some(Asked { held, sent, notes });
        fit
    }

    fn check_tools(&self, sent: &Sent) -> Result<()> {
        match self.books.tools().exact_list() {
            // The request then says nothing of the tools that the UI has taken.
            Some(_) => Ok(()),
            None => self.books.tools().check_taken(&sent.tools()),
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
            is_renewing: self.machine.is_ending() && self.renewal.is_held(),
        })
    }

    fn has_notes(&mut self) -> bool {
        self.books.tracker.mirror(&self.books.import, &self.transcript.read());
        let notes = self.books.tracker.notes().iter();
        let rendered = notes.filter_map(|note| note.entry.get("rendered")?.as_array());
        let rendered = rendered.flatten().filter_map(|it| it.str("content"));
        let known: String = rendered.chain(self.books.import.directive_texts()).collect();
        let awaited = self.asked.iter().flat_map(|asked| &asked.notes);
        awaited.flat_map(|text| text.lines()).all(|line| known.contains(line))
    }

    async fn stage(&mut self, history: Arc<History>, held: Mark) -> Order {
        let input = history
            .since(held)
            .filter(|input| input.is_empty() || can_take(&self.books, &history, held));
        if let Some(input) = input.map(<[_]>::to_vec) {
            self.books.tracker.stage(&history);
            self.history = history;
            return Order::Stage(input);
        }
        if self.books.has_requested() {
            self.core.answer(Answer::Staged(Ok(Staged::Inexact))).await;
        } else {
            // A spare has done nothing yet that would set it apart from a new process.
            self.next_attempt =
                Some(Attempt { history, model: None, margin: FIRST_MARGIN, is_staging: true });
        }
        Order::Retire
    }

    /// Returns what the machine has to hear of it.
    async fn perform(&mut self, action: Action) -> Option<Input> {
        match action {
            Action::Press(keys) => self.terminal.press(keys).await,
            Action::Release => return self.hold.take()?.release().err().map(Input::Lost),
            Action::Booted => return self.booted().await.map(Input::Order),
            Action::HandOver(results) => self.mcp.hand_over(&results),
            Action::Offer(words) => self.mcp.words = words,
            Action::Refuse => self.asked = None,
            Action::Forward => {
                let Held { request, answer } = self.asked.take()?.held;
                let fetch = Some(Fetch::start(self.upstream.clone(), request));
                self.exchange = Exchange { fetch, answer: Some(answer), ..Exchange::default() };
            }
            Action::Event(event, json) => {
                let events = self.books.relay(event, &json, self.machine.reply());
                return self.core.emit(events).is_err().then_some(Input::Order(Order::Retire));
            }
            Action::Progress => self.core.progress(),
            Action::PassRejection => _ = self.respond(None),
            Action::Deliver(reply) => {
                return Some(Input::Delivered(self.respond(Some(reply.into()))));
            }
            Action::FailReply(report) => {
                self.core.answer(Answer::Ended(Err(self.failure(None, &report)))).await
            }
            Action::Answer(answer @ Answer::Requested(Ok(()))) => {
                let level = self.asked.as_ref().and_then(|asked| asked.sent.effort());
                let notices = self.books.request(
                    &self.history,
                    &self.books.import.launch.setup.clone(),
                    level,
                );
                let _ = self.core.emit(notices.into_iter().map(Event::Notice));
                self.core.answer(answer).await;
            }
            Action::Answer(Answer::Launched(Err(error))) => {
                self.core.answer(self.attempt.failed(self.with_screen(error))).await;
            }
            Action::Answer(answer) => {
                if matches!(answer, Answer::Ended(_)) {
                    self.core.figures(Figures::new(Some(self.books.import.context_window()), None));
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
    async fn booted(&mut self) -> Option<Order> {
        self.is_booted = true;
        if let Some(Asked { sent, .. }) = &self.asked {
            let (import, attempt, tools) = (&mut self.books.import, &self.attempt, sent.tools());
            let must_repeat = !import.confirm(sent.model()) || import.lacks_opening();
            self.books.tracker.keep_opening(&self.books.import);
            let taken = self.books.import.check().and(self.check_tools(sent));
            if must_repeat && attempt.model.is_none() {
                self.next_attempt =
                    Some(Attempt { model: Some(sent.model().into()), ..attempt.clone() });
                return Some(Order::Retire);
            }
            if let Err(error) = taken {
                if tools.is_empty()
                    && !self.books.import.launch.setup.tools.is_empty()
                    && attempt.margin < LAST_MARGIN
                {
                    tracing::info!(margin = ?attempt.margin, "a request came without the tools; starting again");
                    self.next_attempt =
                        Some(Attempt { margin: attempt.margin * 4, ..attempt.clone() });
                } else {
                    self.core.answer(attempt.failed(error)).await;
                }
                return Some(Order::Retire);
            }
        }
        if self.attempt.is_staging {
            return Some(Order::Stage(Vec::new()));
        }
        self.core.answer(Answer::Launched(Ok(()))).await;
        None
    }

    fn receive(&mut self, piece: Fetched) -> Piece {
        let (head, body) = match piece {
            Fetched::Line(line) => return Piece::Line(line),
            Fetched::Ended(error) => return Piece::Ended(error),
            Fetched::Accepted(head) => (head, Bytes::new()),
            Fetched::Rejected(head, body) => (head, body),
        };
        self.exchange.allowance =
            allowance::read(&head.headers, head.status.is_success()).map(|mut allowance| {
                allowance.model = Some(self.books.import.model.clone());
                allowance
            });
        self.exchange.allowance.iter().for_each(|allowance| self.core.report(allowance.clone()));
        let seconds = head.headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        let failure = || {
            let error = self.failure(Some(head.status), &lines::parse(&body).unwrap_or_default());
            error.with_retry_after(seconds.map(Duration::from_secs))
        };
        let piece = match head.status {
            status if status.is_success() => Piece::Accepted,
            StatusCode::UNAUTHORIZED => Piece::Unauthorized(failure()),
            _ => Piece::Ended(failure()),
        };
        self.exchange.response = Some((head, body));
        piece
    }

    /// Gives the UI the service's response, with `reply` as its body. Returns whether it still waited.
    fn respond(&mut self, reply: Option<Bytes>) -> bool {
        let Exchange { answer, response, .. } = &mut self.exchange;
        answer.take().zip(response.take()).is_some_and(|(answer, (head, body))| {
            answer.send(Response::from_parts(head, whole(reply.unwrap_or(body)))).is_ok()
        })
    }

    fn failure(&self, status: Option<StatusCode>, report: &Json) -> Error {
        let said = |key| report.get("error")?.str(key);
        let reason = report.get("error").and_then(|error| error.get("details")?.str("error_code"));
        let reason = reason.filter(|reason| *reason == "credits_required");
        let status_line = status.map(|status| status.to_string()).unwrap_or_default();
        let status = status.map(|status| status.as_u16().into());
        let failure =
            Failure::new(status, reason.or(said("type")), said("message").unwrap_or(&status_line));
        failure
            .allowance(self.exchange.allowance.as_ref())
            .into_error(&self.books.import.launch.account.name)
    }

    /// Adds what the screen shows to an exit or a timeout of the start.
    fn with_screen(&self, error: Error) -> Error {
        let screen = self.terminal.screen();
        match (screen.dialog(), screen.excerpt()) {
            _ if !matches!(error.kind(), ErrorKind::Exited | ErrorKind::Timeout) => error,
            (Some(dialog), _) => {
                screen.explain(dialog, &crate::screen::by_hand(&self.books.import))
            }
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
