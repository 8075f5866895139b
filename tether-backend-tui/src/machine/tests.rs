use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use tether_claude::cli::Mode;
use tether_core::{Stop, Tool, ToolCall, ToolResult, Usage};

use super::*;

/// What the UI or the service does.
#[derive(Debug, Clone)]
enum Happening {
    /// The UI has its lists and its notes, and shows this in its input box.
    Poll(&'static str),
    Ask,
    FailTurn,
    Accept,
    Reject,
    Line(String),
    Deadline,
    Retire,
    Exit,
}

fn reply(block: Block, stop: Stop) -> impl Iterator<Item = Happening> {
    let events = Assembler::events("sonnet", &[block], stop, Usage::default());
    [Happening::Accept]
        .into_iter()
        .chain(events.into_iter().map(|event| Happening::Line(format!("data: {}", json!(event)))))
}

/// An import that renews its login and gets a call; then results with words, and a cut reply.
fn scene() -> Vec<Happening> {
    let call = ToolCall::new("toolu_a", "mcp__host__read", json!({}));
    ([Happening::Poll(""), Happening::Ask, Happening::Poll(""), Happening::Reject, Happening::Ask]
        .into_iter())
    .chain(reply(call.into(), Stop::ToolUse))
    .chain([
        Happening::Ask,
        Happening::FailTurn,
        Happening::Poll(""),
        Happening::Poll(COMMAND),
        Happening::Ask,
        Happening::Poll(""),
    ])
    .chain(reply("Half".into(), Stop::MaxTokens))
    .collect()
}

/// Plays core to a machine, checks its promises, and returns what it has done.
fn play(steps: Vec<Happening>) -> Vec<String> {
    let tools =
        Toolset::new(&[Tool::new("read", "", json!({ "type": "object" }))], Mode::Interactive)
            .unwrap();
    let (boot, mut now) =
        (Boot::new("`claude`".into(), false, true, Duration::ZERO), Instant::now());
    let mut machine = Machine::new(boot, tools, Duration::from_secs(300), now);
    let steering = vec![ToolResult::new("toolu_a", ["alpha"]).into(), "Stop.".into()];
    let mut orders =
        [Step::Stage(Vec::new()), Step::Request, Step::Stage(steering), Step::Request].into_iter();
    let (mut owed, mut may_forward, mut log) = (Some(Owed::Launch), false, Vec::new());

    for step in steps.into_iter().chain([
        Happening::Deadline,
        Happening::Retire,
        Happening::Deadline,
        Happening::Deadline,
    ]) {
        let rule = "─".repeat(20);
        let mut next = Some(match step {
            Happening::Poll(typed) => {
                let screen = Screen(vec![rule.clone(), format!("❯ {typed}"), rule]);
                Input::Polled(View {
                    screen,
                    is_listed: true,
                    is_in_hook: true,
                    has_notes: true,
                    is_renewing: false,
                })
            }
            Happening::Ask => Input::Asked(Ok(Staged::Exact)),
            Happening::FailTurn => Input::TurnFailed(gone()),
            Happening::Accept => Input::Response(Piece::Accepted),
            Happening::Reject => Input::Response(Piece::Unauthorized(gone())),
            Happening::Line(line) => Input::Response(Piece::Line(line.into())),
            Happening::Deadline => {
                now = machine.deadline().unwrap_or(now);
                Input::Deadline
            }
            Happening::Retire => Input::Step(Step::Retire),
            Happening::Exit => Input::Lost(gone()),
        });
        while let Some(input) = next.take() {
            for action in machine.handle(input, now) {
                let answered = match &action {
                    Action::Booted | Action::Answer(Answer::Launched(_)) => Some(Owed::Launch),
                    Action::Answer(Answer::Staged(_)) => Some(Owed::Stage),
                    Action::Answer(Answer::Requested(_)) => Some(Owed::Request),
                    Action::Answer(_) | Action::FailReply(_) => Some(Owed::Reply),
                    _ => None,
                };
                if answered.is_some() {
                    assert_eq!(owed, answered, "a verdict that nothing waits for: {log:#?}");
                    owed = (answered == Some(Owed::Request)).then_some(Owed::Reply);
                }
                match action {
                    // A rejected request is not billed.
                    Action::Answer(Answer::Requested(_)) | Action::PassRejection => {
                        may_forward = true
                    }
                    Action::Forward => {
                        assert!(take(&mut may_forward), "a second request: {log:#?}")
                    }
                    Action::Deliver(_) => next = Some(Input::Delivered(true)),
                    _ => {}
                }
                let line = format!("{action:?}");
                let name = line.split('(').next().unwrap_or_default();
                match action {
                    Action::Event(..) | Action::HandOver(_) | Action::Offer(_) => {}
                    Action::Deliver(_) => log.push(name.to_owned()),
                    _ => log.push(line),
                }
            }
            assert!(
                owed.is_none() || machine.deadline().is_some(),
                "a wait with no deadline: {log:#?}"
            );
            if owed.is_none()
                && !machine.is_ending()
                && let Some(order) = orders.next()
            {
                owed =
                    Some(if matches!(order, Step::Request) { Owed::Request } else { Owed::Stage });
                next = Some(Input::Step(order));
            }
        }
    }
    assert!(owed.is_none() && machine.is_closed(), "no verdict, or no end: {log:#?}");
    log
}

#[test]
fn the_ui_gets_only_the_reply_after_which_it_waits() {
    let (staged, requested) = ("Answer(Staged(Ok(Exact)))", "Answer(Requested(Ok(())))");
    let import =
        ["Release", "Booted", staged, requested, "Forward", "PassRejection", "Forward", "Deliver"];
    let steering =
        ["Answer(Ended(Ok(true)))", "Refuse", r#"Press("/mcp__host__turn ")"#, r#"Press("\r")"#];
    let cut = [staged, requested, "Forward", "Disconnect", "Answer(Ended(Ok(false)))", "Terminate"];
    assert_eq!(play(scene()), [&import[..], &steering, &cut].concat());
}

proptest! {
    #![proptest_config(Config { cases: 10_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_disorder_breaks_a_promise(mishaps in prop::collection::vec((0..12, any::<Index>(), any::<Index>()), 1..4)) {
        let mut steps = scene();
        for (kind, a, b) in mishaps {
            let (a, b) = (a.index(steps.len()), b.index(steps.len()));
            match kind {
                0 => steps.insert(a, Happening::Deadline),
                1 => steps.insert(a, Happening::Retire),
                2 => steps.insert(a, Happening::Exit),
                3..6 => steps.swap(a, b),
                6..8 => drop(steps.remove(a)),
                _ => steps.insert(a, steps[b].clone()),
            }
        }
        play(steps);
    }
}
