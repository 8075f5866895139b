//! The protocol, on recorded frames.

use std::collections::VecDeque;

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;
use tether_core::{Tool, ToolResult};

use super::*;
use crate::cli::Mode;
use crate::process::owner::gone;
use crate::stream::replay::{self, Happening};
use crate::stream::wire::{Status, System};

const PATIENCE: Duration = Duration::from_secs(300);
const RECORDINGS: [&str; 8] = [
    "floor-tool_loop",
    "floor-cut",
    "floor-broken",
    "floor-overloaded",
    "ceiling-tool_loop",
    "ceiling-cut",
    "ceiling-broken",
    "ceiling-overloaded",
];

fn recording(name: &str) -> Vec<Frame> {
    replay::frames(&replay::lines(name))
}

/// Plays core to a machine, and checks its promises from its actions alone.
struct Harness {
    machine: Machine,
    now: Instant,
    orders: VecDeque<Step>,
    owed: Option<Owed>,
    /// The id of the last control request, if that has set the brake; and whether the brake holds.
    brake: (Option<String>, bool),
    /// Whether the CLI may announce a request.
    is_invited: bool,
    /// How many more turns may start with the brake off.
    turns_left: usize,
    has_reply: bool,
    is_signalled: bool,
    is_renewing: bool,
    log: Vec<String>,
}

impl Harness {
    fn new(name: &str) -> Self {
        let at = |effort| CallOptions { effort: Some(effort), ..CallOptions::default() };
        let stage = |block: Block, effort| Step::Stage { input: vec![block], options: at(effort) };
        let mut orders = VecDeque::from([
            Step::Stage { input: Vec::new(), options: at(Effort::Low) },
            Step::Request,
        ]);
        if name.ends_with("tool_loop") {
            orders.extend([
                stage(ToolResult::new("toolu_a", ["alpha"]).into(), Effort::Low),
                Step::Request,
            ]);
            orders.extend([stage("Thanks.".into(), Effort::High), Step::Request]);
        }
        let tools =
            Toolset::new(&[Tool::new("read", "", json!({ "type": "object" }))], Mode::Print)
                .unwrap();
        let start = Outset {
            tools,
            system: "".into(),
            options: at(Effort::Low),
            is_braked: true,
            needs_rehearsal: true,
            last_entry: Uuid::nil(),
            patience: PATIENCE,
        };
        let now = Instant::now();
        let (machine, actions) = Machine::start(start, now);
        let (is_invited, turns_left, has_reply, is_signalled, is_renewing, log) =
            Default::default();
        let (owed, brake) = (Some(Owed::Launch), (None, true));
        let mut this = Self {
            machine,
            now,
            orders,
            owed,
            brake,
            is_invited,
            turns_left,
            has_reply,
            is_signalled,
            is_renewing,
            log,
        };
        actions.into_iter().for_each(|action| this.observe(action));
        this
    }

    fn frame(&mut self, frame: Frame) {
        if !self.machine.is_listening() || self.machine.is_closed() {
            return;
        }
        let mut is_stray = false;
        match &frame {
            Frame::System(System::Status { status: Status::Requesting }) => {
                is_stray = !take(&mut self.is_invited) && !self.brake.1;
            }
            Frame::ControlResponse { response: Response::Success { request_id, .. } } => {
                self.brake.1 |= request_id.as_str() == self.brake.0.as_deref();
            }
            // A turn that the brake has ended before any reply has made no request.
            Frame::Result(result)
                if result.is_braked() && self.owed == Some(Owed::Reply) && !self.has_reply =>
            {
                self.turns_left = 1;
            }
            _ => {}
        }
        let logged = self.log.len();
        self.give(Input::Frame(frame));
        assert!(
            !is_stray || self.log.get(logged).is_some_and(|it| it == "Kill"),
            "a stray request: {:#?}",
            self.log
        );
    }

    fn give(&mut self, input: Input) {
        let mut is_asked = false;
        for action in self.machine.handle(input, self.now) {
            let asks = matches!(action, Action::CheckRenewal);
            self.observe(action);
            is_asked |= asks;
        }
        if is_asked {
            self.give(Input::Renewing(self.is_renewing));
        }
        let waits =
            self.owed.is_some() || (self.machine.is_winding_down() && !self.machine.is_closed());
        assert!(
            !waits || self.machine.deadline().is_some(),
            "a wait with no deadline: {:#?}",
            self.log
        );
    }

    /// Gives every order that core would give by now.
    fn order(&mut self) {
        while self.owed.is_none()
            && !self.machine.is_winding_down()
            && let Some(order) = self.orders.pop_front()
        {
            let is_request = matches!(order, Step::Request);
            self.owed = Some(if is_request { Owed::Request } else { Owed::Stage });
            (self.turns_left, self.has_reply) = (usize::from(is_request), false);
            self.log.push(format!("> {:?}", self.owed.unwrap()));
            self.give(Input::Step(order));
        }
    }

    /// Core does this only to a reply, and gives up all later orders but a rewind.
    fn interrupt(&mut self) {
        if self.owed == Some(Owed::Reply) {
            self.owed = None;
            self.orders.clear();
            self.give(Input::Step(Step::Interrupt));
        }
    }

    fn time_out(&mut self) {
        self.now = self.machine.deadline().unwrap_or(self.now);
        self.give(Input::Deadline);
    }

    fn observe(&mut self, action: Action) {
        let (answered, line) = match &action {
            Action::Send(Outgoing::User { message, .. }) => {
                self.is_invited = true;
                if !self.brake.1 {
                    assert!(take(&mut self.turns_left) == 1, "a second request: {:#?}", self.log);
                }
                (None, format!("say {:?}", message.text()))
            }
            Action::Send(Outgoing::ControlRequest { request_id, request }) => {
                if let Control::ApplyFlagSettings {
                    settings: FlagSettings::Env(Variable::Brake(brake)),
                } = request
                {
                    let is_on = *brake == BRAKE_ON;
                    self.brake = (is_on.then(|| request_id.clone()), is_on && self.brake.1);
                }
                (
                    None,
                    format!(
                        "ask {}",
                        json!(request)["settings"]
                            .as_object()
                            .map_or(json!(request)["subtype"].clone(), |it| json!(it))
                    ),
                )
            }
            Action::Send(Outgoing::ControlResponse { .. }) => (None, "answer MCP".into()),
            Action::Event(event, _) => {
                assert_eq!(self.owed, Some(Owed::Reply), "an event outside a reply");
                self.has_reply = true;
                let Some(text) = event.text() else { return };
                (None, format!("text {text:?}"))
            }
            Action::CheckRenewal => return,
            Action::Started => (Some(Owed::Launch), "Started".into()),
            Action::Answer(answer @ Answer::Staged(_)) => {
                (Some(Owed::Stage), format!("{answer:?}"))
            }
            Action::Answer(answer @ Answer::Requested(_)) => {
                (Some(Owed::Request), format!("{answer:?}"))
            }
            Action::Answer(answer) => (Some(Owed::Reply), format!("{answer:?}")),
            Action::Fail(owed, Fault::Turn(result, _)) => {
                (Some(*owed), format!("Fail({:?})", *result.api_error_status))
            }
            Action::Fail(owed, Fault::Other(error)) => {
                (Some(*owed), format!("Fail({})", error.kind()))
            }
            action => (None, format!("{action:?}")),
        };
        self.log.push(line);
        self.is_signalled |= matches!(action, Action::Terminate | Action::Kill);
        if answered.is_some() {
            assert_eq!(self.owed, answered, "a verdict that nothing waits for: {:#?}", self.log);
            self.owed =
                matches!(action, Action::Answer(Answer::Requested(Ok(())))).then_some(Owed::Reply);
        }
    }

    /// Plays the recording up to the frame at which `stops`, and returns the rest.
    fn play(&mut self, name: &str, stops: impl Fn(&Machine) -> bool) -> Vec<Frame> {
        let mut frames = recording(name).into_iter();
        while !stops(&self.machine)
            && let Some(frame) = frames.next()
        {
            self.frame(frame);
            self.order();
        }
        frames.collect()
    }

    fn ends_with(&self, last: &[&str]) -> bool {
        self.log.iter().rev().zip(last.iter().rev()).all(|(line, expected)| line == expected)
    }
}

#[test]
fn the_recordings_lead_to_their_verdicts() {
    for name in RECORDINGS {
        let mut harness = Harness::new(name);
        harness.play(name, |_| false);
        assert!(harness.orders.is_empty() && harness.owed.is_none(), "{name}: {:#?}", harness.log);
        insta::assert_snapshot!(name, harness.log.join("\n"));
    }
}

#[test]
fn a_whole_reply_is_delivered_though_the_cli_then_stalls_or_dies() {
    for dies in [false, true] {
        let mut harness = Harness::new("ceiling-tool_loop");
        harness
            .play("ceiling-tool_loop", |machine| matches!(machine.state, State::Settling { .. }));
        assert_eq!(harness.machine.deadline(), Some(harness.now + SETTLE_TIME));
        if dies {
            harness.give(Input::Lost(gone()))
        } else {
            harness.time_out()
        }
        assert!(harness.log.iter().any(|it| it == "Ended(Ok(false))"), "{:#?}", harness.log);
    }
}

/// Behind a whole call the CLI gives no result, so nothing but these two frames shows the break.
#[test]
fn a_reply_that_is_cut_at_any_event_fails_with_no_wait() {
    let frames = recording("ceiling-broken");
    let is_event = |frame: &Frame| matches!(frame, Frame::StreamEvent { .. });
    let made_up_stop = frames.iter().rposition(is_event).unwrap();
    let is_failure = |it: &&Frame| matches!(it, Frame::Assistant { error, .. } if error.is_some());
    let failure = frames.iter().rfind(is_failure).unwrap();
    let result = frames.iter().rfind(|it| matches!(it, Frame::Result(_))).unwrap();

    for cut in (0..made_up_stop).filter(|index| is_event(&frames[*index])) {
        for ending in [vec![&frames[made_up_stop], failure], vec![failure]] {
            let mut harness = Harness::new("ceiling-broken");
            for frame in frames[..=cut].iter().chain(ending) {
                harness.frame(frame.clone());
                harness.order();
            }
            if harness.machine.call.stored_reply.len() < 2 {
                harness.frame(result.clone());
            }
            let verdict = harness.log.iter().find(|it| it.starts_with("Fail"));
            assert!(harness.owed.is_none() && verdict.is_some(), "{:#?}", harness.log);
        }
    }
}

#[test]
fn a_request_that_comes_before_the_brake_holds_is_killed() {
    let mut harness = Harness::new("ceiling-cut");
    harness.play("ceiling-cut", |machine| matches!(machine.state, State::Streaming { .. }));
    harness.frame(Frame::System(System::Status { status: Status::Requesting }));
    assert!(
        harness.ends_with(&["Kill", "Fail(protocol)", r#"ask "interrupt""#]),
        "{:#?}",
        harness.log
    );
}

#[test]
fn an_altered_result_is_never_sent() {
    let mut harness = Harness::new("ceiling-tool_loop");
    harness.play("ceiling-tool_loop", |machine| matches!(machine.state, State::HandingOver { .. }));
    harness.frame(Frame::User { message: Message::user(ToolResult::new("toolu_a", ["alph"])) });
    assert!(harness.ends_with(&["Staged(Ok(Inexact))", "Terminate"]), "{:#?}", harness.log);
}

#[test]
fn results_that_the_cli_does_not_take_are_soon_imported() {
    let mut harness = Harness::new("ceiling-tool_loop");
    harness.play("ceiling-tool_loop", |machine| matches!(machine.state, State::HandingOver { .. }));
    assert_eq!(harness.machine.deadline(), Some(harness.now + HAND_OVER_TIME));
    harness.time_out();
    assert!(harness.log.contains(&"Staged(Ok(Inexact))".into()), "{:#?}", harness.log);
}

#[test]
fn a_cancel_stops_the_reply_and_asks_what_it_has_cost() {
    let mut harness = Harness::new("ceiling-cut");
    harness.play("ceiling-cut", |machine| machine.reply().head().is_some());
    harness.give(Input::Step(Step::Retire));
    let asked = |subtype: &str| harness.log.contains(&format!("ask {subtype:?}"));
    assert!(asked("interrupt") && asked("get_usage") && harness.machine.is_unreported());
    harness.time_out();
    assert!(harness.is_signalled && !harness.machine.is_unreported());
}

#[test]
fn an_interrupted_cli_rests_once_its_turn_has_ended_and_else_is_ended() {
    for ends_its_turn in [true, false] {
        let mut harness = Harness::new("ceiling-cut");
        let rest = harness.play("ceiling-cut", |machine| machine.reply().head().is_some());
        harness.interrupt();
        let State::Querying { id } = harness.machine.state else { panic!("{:#?}", harness.log) };
        let response = Response::Success { request_id: id.to_string().into(), response: None };
        harness.frame(Frame::ControlResponse { response });
        assert!(harness.machine.is_winding_down() && !harness.machine.is_unreported());
        if ends_its_turn {
            harness.frame(rest.into_iter().rfind(|it| matches!(it, Frame::Result(_))).unwrap());
        }
        harness.time_out();
        assert_eq!(
            (harness.machine.is_at_rest(), harness.is_signalled),
            (ends_its_turn, !ends_its_turn)
        );
    }
}

#[test]
fn nothing_is_fed_while_the_brake_is_off() {
    let mut harness = Harness::new("ceiling-tool_loop");
    harness.play("ceiling-tool_loop", |_| false);
    harness.give(Input::Step(Step::User(vec!["Fed.".into()])));
    assert!(harness.is_signalled && !harness.log.contains(&r#"say "Fed.""#.into()));
}

#[test]
fn a_renewal_of_the_login_is_waited_for_but_not_for_good() {
    let mut harness = Harness::new("ceiling-cut");
    harness.play("ceiling-cut", |machine| machine.state == State::Opening);
    harness.is_renewing = true;
    let retired_at = harness.now;
    harness.give(Input::Step(Step::Retire));
    assert!(harness.log.contains(&r#"ask "interrupt""#.into()), "{:#?}", harness.log);
    while !harness.is_signalled {
        harness.time_out();
    }
    assert_eq!(harness.now - retired_at, renewal::TIME);
}

#[test]
fn no_disorder_breaks_a_promise() {
    let recordings = RECORDINGS.map(|name| (name, recording(name)));
    proptest!(replay::seeded(10_000), |(which in any::<Index>(), mishaps in replay::mishaps())| {
        let (name, frames) = which.get(&recordings);
        let mut harness = Harness::new(name);
        for step in replay::disorder(frames, mishaps) {
            match step {
                Happening::Frame(frame) => harness.frame(frame),
                Happening::Deadline => harness.time_out(),
                Happening::Retire => harness.give(Input::Step(Step::Retire)),
                Happening::Interrupt => harness.interrupt(),
                Happening::Exit => harness.give(Input::Lost(gone())),
            }
            harness.order();
        }
        // From here on the CLI says nothing, and deadlines alone have to end every wait.
        harness.time_out();
        prop_assert_eq!(harness.owed, None, "no verdict: {:#?}", harness.log);
        harness.give(Input::Step(Step::Retire));
        (0..3).for_each(|_| harness.time_out());
        prop_assert!(harness.machine.is_closed() && harness.is_signalled);
    });
}
