//! Rewinds, second starts and the standby, on recorded frames.

use std::collections::VecDeque;
use std::mem::take;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};
use tether_core::backend::History;
use tether_core::{Block, Effort, Message, Request, Role, Setup, Tool};
use uuid::Uuid;

use super::*;
use crate::import::transcript::{self, Transcript};
use crate::process::owner::{Owed, gone, protocol};
use crate::request::target::Target;
use crate::stream::machine::{BRAKE_ON, CallOptions};
use crate::stream::replay::{self, Happening};
use crate::stream::wire::{Control, FlagSettings, Variable};

const MODEL: &str = "claude-sonnet-5-5";
const RECORDINGS: [&str; 6] = [
    "floor-rewinds",
    "floor-second_start",
    "floor-standby",
    "ceiling-rewinds",
    "ceiling-second_start",
    "ceiling-standby",
];

fn setup() -> Arc<Setup> {
    let tools = [Tool::new("read", "", json!({ "type": "object" }))];
    Request::new(MODEL, [Message::user("")]).tools(tools).effort(Effort::Low).setup().clone().into()
}

/// The user and the model take turns.
fn history(texts: &[&str]) -> Arc<History> {
    let speakers = [Role::User, Role::Assistant].into_iter().cycle();
    History::new(
        speakers.zip(texts).map(|(role, text)| Message::new(role, [Block::text(*text)])).collect(),
    )
    .unwrap()
    .into()
}

/// A call that goes on from so many blocks, or else has to be rewound to.
fn call(texts: &[&str], held: Option<usize>) -> Call {
    let history = history(texts);
    Call::new(setup(), history.clone(), held.and_then(|blocks| history.mark_at(blocks)))
}

/// The history of a scene's launch, and its calls.
fn scene(name: &str) -> (Arc<History>, Vec<Call>) {
    match name.split_once('-').unwrap().1 {
        "rewinds" => (
            history(&["One."]),
            vec![
                call(&["One."], Some(1)),
                call(&["One.", "A.", "Two."], Some(2)),
                call(&["One.", "A.", "Three."], None),
                call(&["One.", "A.", "Three.", "Edited.", "Four."], None),
            ],
        ),
        "second_start" => (history(&["One.", "A.", "Two."]), Vec::new()),
        _ => (history(&["One."]), vec![call(&["One."], Some(1))]),
    }
}

/// Plays core and `io` to a session, and checks its promises from its effects alone.
struct Harness {
    session: Session,
    now: Instant,
    calls: VecDeque<Call>,
    owed: Option<Owed>,
    is_staged: bool,
    is_braked: bool,
    /// How many more turns may start with the brake off.
    turns_left: usize,
    /// What the check of the started CLI finds.
    checked: Option<Result<Checked>>,
    log: Vec<String>,
}

impl Harness {
    fn new(name: &str, lines: &str, change: impl FnOnce(&mut Start)) -> Self {
        let session_of =
            |line: &str| line.parse::<Value>().ok()?["session_id"].as_str()?.parse().ok();
        let id: Uuid = lines.lines().find_map(session_of).unwrap();
        let ((history, calls), is_standby) = (scene(name), name.ends_with("standby"));
        let mut calls = VecDeque::from(calls);
        let fit = Fit::new(setup(), &history, MODEL.into(), Target::newest()).unwrap();
        let transcript = Transcript { fit: &fit, notes: &[] };
        let mut start = Start {
            outset: Outset {
                tools: fit.tools.clone(),
                system: "".into(),
                options: CallOptions {
                    effort: fit.tuning.effort,
                    body: fit.launch_body(),
                    caching: fit.target.habit.caching(&Default::default()).switches,
                },
                is_braked: true,
                needs_rehearsal: true,
                last_entry: transcript::last_entry(id),
                patience: Duration::from_secs(300),
            },
            user_entries: transcript.write(std::io::sink(), id, history.messages()).unwrap(),
            fit: fit.clone(),
            markers: Markers::new(),
            notes: Vec::new(),
            account: "default".into(),
            starting: Starting {
                history: history.clone(),
                settings: Json::NULL,
                is_repeated: false,
                first_call: calls.pop_front_if(|_| is_standby),
            },
        };
        change(&mut start);
        let lacks_opening = history.has_reply();
        let now = Instant::now();
        let (session, effects) = Session::start(start, now);
        let mut this = Self {
            session,
            now,
            calls,
            owed: Some(if is_standby { Owed::Stage } else { Owed::Launch }),
            is_staged: false,
            is_braked: true,
            turns_left: 0,
            checked: Some(Ok(Checked::Runs { fit: fit.into(), is_right: true, lacks_opening })),
            log: Vec::new(),
        };
        this.perform(effects);
        this
    }

    fn of(name: &str) -> Self {
        Self::new(name, &replay::lines(name), |_| {})
    }

    fn play(mut self, lines: &str) -> Self {
        replay::frames(lines).into_iter().for_each(|frame| self.happen(Happening::Frame(frame)));
        self
    }

    fn happen(&mut self, happening: Happening) {
        match happening {
            _ if self.session.machine.is_closed() => {}
            Happening::Frame(_) if !self.session.machine.is_listening() => {}
            Happening::Frame(frame) => self.give(Input::Frame(frame)),
            Happening::Deadline => {
                self.now = self.session.machine.deadline().unwrap_or(self.now);
                self.give(Input::Deadline);
            }
            Happening::Retire => self.give(Input::Order(Order::Retire)),
            Happening::Interrupt if self.owed == Some(Owed::Reply) => {
                self.owed = None;
                self.calls.iter_mut().for_each(|call| call.held = None);
                self.give(Input::Order(Order::Interrupt));
            }
            Happening::Interrupt => {}
            Happening::Exit => self.give(Input::Lost(gone())),
        }
        while self.owed.is_none() && !self.session.machine.is_winding_down() {
            let (order, owed) = match take(&mut self.is_staged) {
                true => (Order::Request, Owed::Request),
                false => match self.calls.pop_front() {
                    Some(call) => (Order::Take(call), Owed::Stage),
                    None => break,
                },
            };
            (self.owed, self.turns_left) = (Some(owed), usize::from(owed == Owed::Request));
            self.give(Input::Order(order));
        }
    }

    fn give(&mut self, input: Input) {
        // A turn that the brake has ended has made no request.
        if matches!(&input, Input::Frame(Frame::Result(it)) if it.is_braked())
            && self.owed == Some(Owed::Reply)
        {
            self.turns_left = 1;
        }
        let effects = self.session.handle(input, self.now);
        self.perform(effects);
    }

    fn perform(&mut self, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::Send(line) => self.sent(line),
                Effect::Answer(answer) => self.answered(answer),
                Effect::Check => {
                    let checked = self.checked.take().expect("one check");
                    self.give(Input::Checked(checked));
                }
                // The store gives back what the process has saved.
                Effect::LookUp(call) => {
                    let mut found = Found::default();
                    found.notes.extend_from_slice(self.session.books.tracker.notes());
                    self.give(Input::Found(call, found));
                }
                Effect::CheckRenewal => self.give(Input::Renewing(false)),
                Effect::Terminate | Effect::Kill => self.log.push(format!("{effect:?}")),
                _ => {}
            }
        }
    }

    fn sent(&mut self, line: Outgoing) {
        match line {
            Outgoing::User { message, should_query, .. } => {
                let is_allowed = self.is_braked || take(&mut self.turns_left) == 1;
                assert!(is_allowed, "a line with the brake off: {:#?}", self.log);
                let verb = if should_query.is_some() { "feed" } else { "say" };
                self.log.push(format!("{verb} {:?}", message.text()));
            }
            Outgoing::Assistant { message, .. } => {
                self.log
                    .push(format!("feed the reply {:?}", message.content[0].as_text().unwrap()));
            }
            Outgoing::ControlRequest { request, .. } => match request {
                Control::RewindConversation { .. } => self.log.push("rewind".into()),
                Control::ApplyFlagSettings { settings: FlagSettings::Env(Variable::Brake(it)) } => {
                    self.is_braked = it == BRAKE_ON;
                }
                _ => {}
            },
            Outgoing::ControlResponse { .. } => {}
        }
    }

    fn answered(&mut self, answer: Answer) {
        let (settled, next) = match &answer {
            Answer::Output(_) => return,
            Answer::Launched(_) => (Owed::Launch, None),
            Answer::Staged(_) => (Owed::Stage, None),
            Answer::Requested(made) => (Owed::Request, made.is_ok().then_some(Owed::Reply)),
            Answer::Ended(_) => (Owed::Reply, None),
        };
        self.is_staged = matches!(answer, Answer::Staged(Ok(it)) if it != Staged::Inexact);
        if !matches!(answer, Answer::Ended(Ok(true))) && settled == Owed::Reply {
            self.calls.iter_mut().for_each(|call| call.held = None);
        }
        self.log.push(format!("{answer:?}"));
        // Core has left after a failure, so a process that is ending may tell of one again.
        if !self.session.machine.is_ending() {
            assert_eq!(self.owed, Some(settled), "nothing waits for this: {:#?}", self.log);
        }
        self.owed = next;
    }

    fn count(&self, start: &str) -> usize {
        self.log.iter().filter(|line| line.starts_with(start)).count()
    }
}

#[test]
fn the_recordings_lead_to_their_answers() {
    for name in RECORDINGS {
        let harness = Harness::of(name).play(&replay::lines(name));
        assert!(harness.calls.is_empty(), "{name}: {:#?}", harness.log);
        insta::assert_snapshot!(name, harness.log.join("\n"));
    }
}

#[test]
fn a_rewind_that_the_cli_refuses_or_alters_makes_no_request() {
    let lines = replay::lines("ceiling-rewinds");
    for (recorded, altered, requests) in [
        (r#""rewound":true"#, r#""rewound":false"#, 2),
        (r#""text":"Edited.""#, r#""text":"Edited""#, 3),
        (r#""text":"Four.""#, r#""text":"Four.\n""#, 3),
    ] {
        assert!(lines.contains(recorded), "{recorded}");
        let harness = Harness::of("ceiling-rewinds").play(&lines.replace(recorded, altered));
        let counts = ["Requested", "Staged(Ok(Inexact))"].map(|start| harness.count(start));
        assert_eq!(counts, [requests, 1], "{:#?}", harness.log);
    }
}

#[test]
fn a_cli_that_has_repaired_a_request_takes_no_further_call() {
    let mut harness = Harness::of("ceiling-rewinds");
    harness.give(Input::Rejected(Rejection::Form { status: 400, subject: "the effort" }));
    let harness = harness.play(&replay::lines("ceiling-rewinds"));
    let counts = ["Requested", "Ended(Ok(false))"].map(|start| harness.count(start));
    assert_eq!(counts, [1, 1], "{:#?}", harness.log);
}

#[test]
fn a_launch_starts_again_once_at_most_and_core_does_not_hear_of_it() {
    let (name, lines) = ("ceiling-second_start", replay::lines("ceiling-second_start"));
    let first = Harness::of(name).play(&lines);
    assert_eq!((first.count("Launched"), first.session.is_leaving()), (0, false));
    assert_eq!(first.session.into_restart(), Some(Restart::Rewrite(MODEL.into())));

    let second = Harness::new(name, &lines, |start| start.starting.is_repeated = true).play(&lines);
    assert_eq!(second.log[0], "Launched(Ok(()))");
    assert_eq!(second.session.into_restart(), None);
}

#[test]
fn a_standby_that_fails_its_check_is_not_given_the_call() {
    let wrong_model = || {
        let fit = Fit::new(setup(), &history(&[]), "claude-opus-5-5".into(), Target::newest());
        Checked::Runs { fit: fit.unwrap().into(), is_right: false, lacks_opening: false }
    };
    for (checked, restart) in [
        (Err(protocol("has read only a part of the history")), None),
        (Ok(Checked::OtherVersion), Some(Restart::OtherVersion)),
        (Ok(wrong_model()), Some(Restart::Rewrite("claude-opus-5-5".into()))),
    ] {
        let harness = Harness { checked: Some(checked), ..Harness::of("ceiling-standby") };
        let harness = harness.play(&replay::lines("ceiling-standby"));
        assert_eq!(
            (harness.count("say"), harness.count("Terminate")),
            (0, 1),
            "{:#?}",
            harness.log
        );
        assert_eq!(harness.session.into_restart(), restart);
    }
}

#[test]
fn no_disorder_breaks_a_promise() {
    let recordings = RECORDINGS.map(|name| {
        let lines = replay::lines(name);
        (name, replay::frames(&lines), lines)
    });
    proptest!(replay::seeded(3_000), |(which in any::<Index>(), mishaps in replay::mishaps())| {
        let (name, frames, lines) = which.get(&recordings);
        let mut harness = Harness::new(name, lines, |_| {});
        replay::disorder(frames, mishaps).into_iter().for_each(|it| harness.happen(it));
        // From here on the CLI says nothing, and deadlines alone have to end every wait.
        (0..6).for_each(|_| harness.happen(Happening::Deadline));
        let starts_again = harness.session.restart.is_some();
        prop_assert!(harness.owed.is_none() || starts_again, "no answer: {:#?}", harness.log);
        harness.happen(Happening::Retire);
        (0..3).for_each(|_| harness.happen(Happening::Deadline));
        prop_assert!(harness.session.machine.is_closed());
    });
}
