//! Random conversations of two hosts on one home, under random disruptions.

use std::env;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;
use serde_json::json;
use tether_core::guard::FileStore;
use tether_core::{Block, ErrorKind, Message, ToolCall, ToolResult, private};

use super::chat::Chat;
use super::disruption::Disruption;
use super::fixtures::{
    HAIKU, SONNET, filled_in, filler, image, in_an_hour, move_markers, open_calls,
};
use super::host::Host;
use crate::upstream::{Response, call, text, thinking};

const SHORT: u64 = 30;
const CONVERSATIONS: usize = 3;
const WORDS: [&str; 8] =
    ["knot", "/clear", "@note.txt", "two\nlines", " padded ", "\u{2028}é世🦀", "\"\\", "<b>"];

pub(super) async fn soak(host: &mut Host) {
    seeded("soak", SHORT, async |rng, turns, steps| run(host, rng, turns, steps).await).await;
}

/// Runs a random test of so many `turns`, which describes each step that it takes. `TETHER_SOAK` sets
/// another length, and then a random seed unless `TETHER_SEED` sets one.
pub(super) async fn seeded(
    name: &str,
    turns: u64,
    run: impl AsyncFnOnce(Rng, u64, &mut Vec<String>),
) {
    let length = number("TETHER_SOAK");
    let seed = number("TETHER_SEED").unwrap_or_else(|| length.map_or(1, |_| fastrand::u64(..)));
    let mut steps = Vec::new();
    let run = run(Rng::with_seed(seed), length.unwrap_or(turns), &mut steps);
    if AssertUnwindSafe(run).catch_unwind().await.is_err() {
        let (turn, latest) = (steps.len(), steps[steps.len().saturating_sub(8)..].join("\n"));
        panic!("the {name} failed; repeat it with TETHER_SEED={seed} TETHER_SOAK={turn}\n{latest}");
    }
}

fn number(name: &str) -> Option<u64> {
    let value = env::var(name).ok().filter(|value| !value.is_empty())?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {value:?}")))
}

async fn run(host: &mut Host, mut rng: Rng, turns: u64, steps: &mut Vec<String>) {
    host.configure(Disruption::settings).await;
    let disruptions = [&Disruption::ALL.map(|(_, it)| it)[..], &Disruption::OPEN_ENDED].concat();
    let mut waiting = Vec::new();
    for turn in 0..turns {
        if turn == 0 || rng.u8(..12) == 0 {
            let model = if rng.bool() { SONNET } else { HAIKU };
            let chat = Chat { model, system: format!("Agent {turn}."), ..Chat::new() };
            waiting.insert(0, std::mem::replace(&mut host.chat, chat));
            waiting.truncate(CONVERSATIONS - 1);
            host.upstream.forget_requests();
        } else if rng.u8(..6) == 0 {
            let other = rng.usize(..waiting.len());
            std::mem::swap(&mut host.chat, &mut waiting[other]);
        }
        if rng.u8(..8) == 0 {
            // The stand-in answers before the CLI has shown its notes, and only its own host waits for those.
            host.stays_quiet().await;
            host.change_places();
        }
        let mut message = message(&mut rng, &open_calls(&host.chat.history));
        let disruption = disruptions[rng.usize(..disruptions.len())];
        let strikes = rng.bool() && (host.subject.shows_processes() || !disruption.kills());
        let disruption = strikes.then_some(disruption);
        let (kind, response) = response(&mut rng, turn);
        let fault = FAULTS
            .get(rng.usize(..8 * FAULTS.len()))
            .filter(|_| host.can.reports_allowance && host.subject.shows_processes());

        let (model, place, said) =
            (host.chat.model, host.chat.history.len(), json!(message.content).to_string());
        steps.push(format!(
            "  {model}, message {place}: {said:.200}, {disruption:?}, then {kind}, {fault:?}"
        ));
        if rng.u8(..6) == 0 && open_calls(&host.chat.history).is_empty() {
            steps.last_mut().into_iter().for_each(|step| *step += ", but with a text that is cut");
            message = cut_message(host, &mut rng).await;
        }
        host.chat.history.push(message);
        move_markers(&mut host.chat.history, &mut rng);
        if let Some(disruption) = disruption {
            disruption.strike(host).await;
        }
        match fault {
            Some(fault) => fault.call(host, response, turn).await,
            None => drop(host.call(response).await),
        }
    }
}

/// A message whose text will be cut, since a call with the same history has just sent most of it.
async fn cut_message(host: &mut Host, rng: &mut Rng) -> Message {
    let name = words(rng);
    let message = |question| Message::user(filled_in(&name, 6000, question));
    let history = [&host.chat.history[..], &[message("Which?")]].concat();
    host.upstream.script([Response::text("ok")]);
    host.requests += 1;
    host.tether.complete(host.chat.request_for(history).one_off()).await.expect("a reply");
    host.chat.has_sibling = true;
    message("Why?")
}

/// What goes wrong during a call that has to succeed all the same.
#[derive(Debug)]
enum Fault {
    /// Every CLI is stopped for a while.
    Freeze,
    /// Another process holds the lock of the guard's state, while a report has to be saved.
    HeldLock,
    /// The reply is billed to credits, so that neither host may make another call.
    Overage,
}

const FAULTS: [Fault; 3] = [Fault::Freeze, Fault::HeldLock, Fault::Overage];

impl Fault {
    /// `turn` makes each report a new one.
    async fn call(&self, host: &mut Host, response: Response, turn: u64) {
        match self {
            Self::Freeze => {
                host.sandbox.freeze_clis(|_| true);
                let mut call = host.begin(response);
                let _ = tokio::time::timeout(Duration::from_millis(300), call.next()).await;
                host.sandbox.freeze_clis(|_| false);
                host.finish(call).await;
            }
            Self::HeldLock => {
                let _held =
                    private::lock(&host.site.home.join(FileStore::FILE_NAME)).expect("a lock");
                host.call(response.utilization(0.5, in_an_hour() + turn)).await;
            }
            Self::Overage => {
                host.call(response.overage(in_an_hour() + turn)).await;
                for _ in ["the host that has paid", "the other"] {
                    let request = host.chat.request_for([Message::user("Again.")]).one_off();
                    host.refuses(ErrorKind::Overage, request).await;
                    host.change_places();
                }
                // No process is left that still takes the account to be past its plan.
                host.restart().await;
                host.tether.reset_allowance(None).await.expect("a reset");
            }
        }
    }
}

fn words(rng: &mut Rng) -> String {
    (0..rng.usize(1..4)).map(|_| WORDS[rng.usize(..WORDS.len())]).collect::<Vec<_>>().join(" ")
}

fn message(rng: &mut Rng, calls: &[ToolCall]) -> Message {
    let mut results: Vec<_> = calls.iter().map(|call| result(rng, call)).collect();
    rng.shuffle(&mut results);
    let message = Message::results(results);
    match rng.u8(..8) {
        0 => message.with(words(rng)).with(words(rng)),
        1 => message.with(image()).with(words(rng)),
        3 => message.with(filler(&words(rng), 5000)).with(words(rng)),
        roll if roll == 2 || calls.is_empty() => message.with(words(rng)),
        _ => message,
    }
}

fn result(rng: &mut Rng, call: &ToolCall) -> ToolResult {
    let of = |content: &[Block]| ToolResult::new(call.id.clone(), content.to_vec());
    match rng.u8(..12) {
        0 => of(&[]),
        1 => of(&[words(rng).into(), image()]),
        2 => of(&[words(rng).into(), words(rng).into()]),
        3 | 4 => call.error(words(rng)),
        _ => call.result(words(rng)),
    }
}

fn response(rng: &mut Rng, turn: u64) -> (&'static str, Response) {
    let mut blocks = Vec::from_iter(rng.bool().then(|| thinking(format!("{turn} {}", words(rng)))));
    blocks.push(text(words(rng)));
    let id = |index| format!("toolu_{turn}_{index}");
    match rng.u8(..12) {
        0 => ("max_tokens", Response::blocks(blocks).stop("max_tokens").unhurried()),
        1 => ("a refusal", Response::blocks(blocks).stop("refusal").unhurried()),
        2 => ("an unknown tool", Response::blocks([call(id(0), "unknown", json!({}))])),
        3..8 => {
            for index in 0..rng.usize(1..4) {
                // As text, so that the keys stay out of order.
                let input = format!(r#"{{"path":{},"at":{index}}}"#, json!(words(rng)));
                blocks.push(call(id(index), "read", input.into()));
            }
            ("calls", Response::blocks(blocks))
        }
        _ => ("text", Response::blocks(blocks)),
    }
}
