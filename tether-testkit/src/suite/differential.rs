//! A process is only a cache: whatever it has served before, it sends what a new one would.
//!
//! Conversations and one-off calls take turns on a small pool. A second host on the same home keeps no
//! process, and makes each call again.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use tether_core::{Effort, Json, Message, Reply, Request, Result, Role, Setup, Tether, Tool};

use super::chat::difference;
use super::fixtures::{
    HAIKU, HALF, SONNET, filled_in, filler, image, move_markers, open_calls, overloaded,
};
use super::host::Host;
use super::soak::seeded;
use crate::upstream::{Gate, Recorded, Response, call, text, thinking};

const SHORT: u64 = 24;
const CONVERSATIONS: usize = 3;
/// Few, so that conversations often look alike.
const WORDS: [&str; 2] = ["Is 91 prime?", "Why?"];
const SCHEMAS: [&str; 2] = [
    r#"{"type":"object","properties":{"path":{},"why":{}},"additionalProperties":false}"#,
    r#"{"type":"object","properties":{"why":{},"path":{}},"additionalProperties":false}"#,
];
/// These name the process or the request, and change nothing that the service does.
const OWN_HEADERS: [&str; 3] =
    ["content-length", "x-claude-code-session-id", "x-client-request-id"];

#[derive(Clone)]
struct Conversation {
    key: Option<String>,
    model: &'static str,
    schema: &'static str,
    history: Vec<Message>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Text,
    Calls,
    Cut,
    Cancelled,
    Overloaded,
    BrokenAfterACall,
    Rejected,
}

pub(super) async fn differential(host: &mut Host) {
    seeded("differential test", SHORT, async |rng, calls, steps| {
        run(host, rng, calls, steps).await
    })
    .await;
}

async fn run(host: &mut Host, mut rng: Rng, calls: u64, steps: &mut Vec<String>) {
    host.configure(|builder| builder.max_parked(0).spares(false)).await;
    let always_new = host.another_tether();
    host.configure(|builder| builder.max_parked(CONVERSATIONS)).await;

    let mut conversations = Vec::from_iter((0..CONVERSATIONS).map(|_| Conversation::new(&mut rng)));
    let mut counts = BTreeMap::<String, u64>::new();
    for number in 0..calls {
        let (index, is_one_off) = (rng.usize(..CONVERSATIONS), rng.u8(..4) == 0);
        let mut conversation = match rng.u8(..12) {
            0 => Conversation::new(&mut rng),
            1 => conversations[rng.usize(..CONVERSATIONS)].branch(&mut rng),
            _ if is_one_off && rng.bool() => Conversation::new(&mut rng),
            _ => conversations[index].clone(),
        };
        conversation.advance(&mut rng);
        move_markers(&mut conversation.history, &mut rng);
        let request = conversation.request(&mut rng);
        let request = if is_one_off { request.one_off() } else { request };
        let outcome = Outcome::pick(&mut rng);
        let (key, length) = (&conversation.key, conversation.history.len());
        let Setup { model, effort, max_tokens, options, .. } = request.setup();
        steps.push(format!(
            "  {index} {key:?} on {model}, {length} messages, one-off {is_one_off}, \
             {effort:?} {max_tokens:?} {options:?}: {outcome:?}"
        ));

        let (verdict, sent) = outcome.play(host, request.clone(), number).await;
        let expected = sent_by(&always_new, host, request).await;
        assert!(sent == expected, "the request differs{}", difference(&expected, &sent));

        let way =
            verdict.as_ref().map_or_else(|error| error.kind().as_str(), |it| it.route.as_str());
        *counts.entry(way.to_owned()).or_default() += 1;
        if !is_one_off {
            conversation.history.extend(verdict.map(|reply| reply.message));
            conversations[index] = conversation;
        }
    }
    always_new.shutdown().await;
    if calls > SHORT {
        println!("{calls} equal requests, by route or error: {counts:?}");
    }
}

async fn sent_by(tether: &Tether, host: &mut Host, request: Request) -> String {
    host.upstream.script([overloaded()]);
    tether.complete(request).await.expect_err("an overload");
    host.requests += 1;
    assert_eq!(host.upstream.count(), host.requests);
    comparable(&host.sent())
}

/// The headers and the body, without what names the process. Breakpoints are left out too, since they
/// depend on what a host has sent before. The stand-in refuses any that are not legal.
fn comparable(sent: &Recorded) -> String {
    assert_eq!(sent.rejection, None);
    let mut headers = sent.headers.clone();
    headers.retain(|(name, _)| !OWN_HEADERS.contains(&name.as_str()));
    for (_, betas) in headers.iter_mut().filter(|(name, _)| name == "anthropic-beta") {
        *betas = betas.split(',').filter(|beta| !beta.starts_with("extended-cache-ttl")).collect();
    }
    let body: Json = serde_json::from_slice(&sent.raw).expect("the body is JSON");
    let is_billing = |block: &&Json| {
        block.str("text").is_some_and(|it| it.starts_with("x-anthropic-billing-header"))
    };
    let system = body["system"].as_array().unwrap_or_default().iter().filter(|it| !is_billing(it));
    let body = body.with("system", Json::array(system.cloned())).with("metadata", Json::NULL);
    format!("{headers:?} {}", sorted(&body))
}

/// The order of keys reaches the model only within arguments and schemas.
fn sorted(json: &Json) -> Json {
    if let Some(items) = json.as_array() {
        return Json::array(items.iter().map(sorted));
    }
    let fields =
        json.fields().filter(|(key, _)| *key != "cache_control").map(|(key, value)| match key {
            "input" | "input_schema" | "schema" => (key, value.clone()),
            // The CLI spells a lone text as a list only where it has a marker.
            "content" if value.as_str().is_some() => {
                (key, Json::array([Json::NULL.with("text", value.clone()).with("type", "text")]))
            }
            _ => (key, sorted(value)),
        });
    if json.is_object() { Json::object(BTreeMap::from_iter(fields)) } else { json.clone() }
}

impl Conversation {
    fn new(rng: &mut Rng) -> Self {
        Self {
            key: rng.bool().then(|| rng.u32(..).to_string()),
            model: if rng.u8(..6) == 0 { HAIKU } else { SONNET },
            schema: SCHEMAS[usize::from(rng.u8(..6) == 0)],
            history: Vec::new(),
        }
    }

    /// Another conversation, from the start or any reply of this one.
    fn branch(&self, rng: &mut Rng) -> Self {
        let history = self.history[..2 * rng.usize(..=self.history.len() / 2)].to_vec();
        Self { key: Self::new(rng).key, history, ..self.clone() }
    }

    /// Adds a message, edits the last one, or leaves one that got no reply to be sent again.
    fn advance(&mut self, rng: &mut Rng) {
        let is_unanswered = self.history.last().is_some_and(|last| last.role == Role::User);
        match (is_unanswered, rng.u8(..6)) {
            (true, 0..4) => return,
            (true, _) => drop(self.history.pop()),
            (false, 0) => self.history.truncate(self.history.len().saturating_sub(2)),
            (false, _) => {}
        }
        let calls = open_calls(&self.history);
        let results = calls.iter().map(|call| match rng.u8(..6) {
            0 => call.error("No such file."),
            1 => call.result(image()),
            _ => call.result("alpha"),
        });
        let mut message = Message::results(Vec::from_iter(results));
        let has_words = calls.is_empty() || rng.u8(..4) == 0;
        if has_words && rng.u8(..3) == 0 {
            message = message.with(filler("Primes", 5000));
        }
        let words = WORDS[rng.usize(..WORDS.len())];
        self.history.push(match rng.u8(..3) {
            _ if !has_words => message,
            // The second such text behind one history is cut.
            0 => message.with(filled_in("Primes", 6000, &format!("{words} {}", rng.u8(..)))),
            _ => message.with(words),
        });
    }

    fn request(&self, rng: &mut Rng) -> Request {
        let parse = |schema: &str| schema.parse::<Json>().expect("JSON");
        let request = Request::new(self.model, &self.history).tools([Tool::new(
            "read",
            "",
            parse(self.schema),
        )]);
        let request = match rng.u8(..12) {
            0 => request.effort(Effort::Low),
            1 => request.max_tokens(4000),
            2 => request.stop_sequences(["END"]),
            3 => request.output_format(parse(SCHEMAS[rng.usize(..2)])),
            _ => request,
        };
        self.key.iter().fold(request, |request, key| request.conversation(key.as_str()))
    }
}

impl Outcome {
    fn pick(rng: &mut Rng) -> Self {
        let rare =
            [Self::Cut, Self::Cancelled, Self::Overloaded, Self::BrokenAfterACall, Self::Rejected];
        let common = if rng.bool() { Self::Text } else { Self::Calls };
        rare.get(rng.usize(..4 * rare.len())).copied().unwrap_or(common)
    }

    /// Returns the verdict, and the first request.
    async fn play(self, host: &mut Host, request: Request, number: u64) -> (Result<Reply>, String) {
        // Replies say the same, and think otherwise.
        let answer = Response::blocks([thinking(format!("Call {number}.")), text("No.")]);
        let read = |id| call(format!("toolu_{number}{id}"), "read", json!({"path": id}));
        let calls = Response::blocks([read("a"), read("b")]);
        host.upstream.forget_requests();
        host.upstream.script([match self {
            Self::Text => answer,
            Self::Calls => calls,
            Self::Cut => answer.stop("max_tokens").unhurried(),
            Self::Cancelled => Response::text(format!("{HALF}never")).hold(&Gate::new(), 3),
            Self::Overloaded => overloaded(),
            Self::BrokenAfterACall => calls.pace(Duration::from_millis(20)).cut_after(5),
            Self::Rejected => Response::error(400, "invalid_request_error", "Not like this."),
        }]);
        let mut turn = host.tether.stream(request);
        if self == Self::Cancelled {
            while turn.next().await.expect("some text").text().is_none() {}
            turn.cancel();
        }
        let verdict = turn.finish().await;
        let requests = host.upstream.requests();
        if self != Self::Rejected {
            let succeeds = matches!(self, Self::Text | Self::Calls | Self::Cut);
            assert_eq!((verdict.is_ok(), requests.len()), (succeeds, 1), "{verdict:?}");
        }
        host.requests += requests.len();
        (verdict, comparable(&requests[0]))
    }
}
