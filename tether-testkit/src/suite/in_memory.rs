//! Lets the in-memory backend answer from the stand-in, so that the suite can run with no CLI.

use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::response::Response;
use futures::{FutureExt, StreamExt, stream};
use serde_json::json;
use tether_core::{
    Allowance, AllowanceStatus, CacheLifetime, Error, ErrorKind, Event, Json, Result, Role,
    ThinkingMode, clock,
};

use super::fixtures::HAIKU;
use crate::memory::answer::{Step, Steps};
use crate::upstream::Upstream;
use crate::{MemoryBackend, Received};

pub(super) fn connect(backend: &MemoryBackend, upstream: &Upstream) {
    let post = upstream.in_process();
    backend.stream_with(move |request, _| post(body(request)).map(read).flatten_stream().boxed());
}

/// What Claude Code would send for a request, on a plan.
pub(super) fn body(Received { setup, messages, breakpoints, .. }: &Received) -> String {
    let binding = json!({"prefix_mismatch_behavior": "drop_block"});
    let thinking = match setup.thinking {
        Some(ThinkingMode::Off) => json!({"type": "disabled"}),
        Some(ThinkingMode::Budget(tokens)) if *setup.model == *HAIKU => {
            json!({"type": "enabled", "budget_tokens": tokens})
        }
        None if *setup.model == *HAIKU => json!(null),
        _ => json!({"type": "adaptive", "block_binding": binding}),
    };
    let hour = |lifetime| {
        if lifetime == CacheLifetime::Default { CacheLifetime::OneHour } else { lifetime }
    };
    let [prompt, end] =
        [breakpoints.prompt, breakpoints.end].map(|it| it.map(hour).map(Json::from));
    let system = json!({"type": "text", "text": setup.system, "cache_control": prompt});
    let system = Vec::from_iter((!setup.system.is_empty()).then_some(system));
    let mut messages = messages.clone();
    let said = messages.iter_mut().filter(|message| message.role != Role::System);
    let blocks = said.flat_map(|message| &mut message.content).filter(|it| !it.is_thinking());
    for (number, block) in (1..).zip(blocks) {
        if let Some(lifetime) = breakpoints.blocks.get(&number) {
            *block = block.clone().cached(hour(*lifetime));
        }
    }
    let options = json!({
        "model": setup.model, "system": system, "tools": setup.tools, "thinking": thinking,
        "max_tokens": setup.max_tokens, "output_config": {"effort": setup.effort},
        "stream": true, "cache_control": end,
    });
    // A `Value` would sort the keys of the calls' arguments.
    let messages = serde_json::to_string(&messages).expect("messages are JSON");
    format!(r#"{{"messages":{messages},{}"#, &options.to_string()[1..])
}

fn read(response: Response) -> Steps {
    let allowance = allowance(response.headers());
    let report = stream::iter(allowance.clone().map(Step::Allowance).map(Ok));
    let events = response.into_body().into_data_stream().map(move |chunk| match chunk {
        Ok(chunk) => event(&chunk, allowance.as_ref()).map(Step::Event),
        Err(cause) => Err(Error::new(ErrorKind::Upstream, cause.to_string())),
    });
    report.chain(events).boxed()
}

fn event(chunk: &Bytes, allowance: Option<&Allowance>) -> Result<Event> {
    let chunk = String::from_utf8_lossy(chunk);
    let data = &chunk[chunk.find('{').expect("each chunk holds an object")..];
    let json: Json = data.parse().expect("the stand-in sends JSON");
    let Some(error) = json.get("error") else {
        return Ok(Event::from_json(&json)?.expect("the stand-in sends only known events"));
    };
    let message = error.str("message").unwrap_or_default();
    let kind = match error.str("type").unwrap_or_default() {
        "overloaded_error" => ErrorKind::Overloaded,
        "rate_limit_error" if allowance.is_some() => ErrorKind::UsageLimit,
        "rate_limit_error" if message.contains("credits") => ErrorKind::Overage,
        "rate_limit_error" => ErrorKind::RateLimited,
        "permission_error" => ErrorKind::Forbidden,
        "authentication_error" => ErrorKind::SignedOut,
        _ if message.contains("too long") => ErrorKind::ContextOverflow,
        _ if message.contains("extra usage") => ErrorKind::Overage,
        "invalid_request_error" => ErrorKind::InvalidRequest,
        _ => ErrorKind::Upstream,
    };
    Err(Error::new(kind, message).with_reset(allowance.and_then(|report| report.resets_at)))
}

fn allowance(headers: &HeaderMap) -> Option<Allowance> {
    let get = |name| headers.get(format!("anthropic-ratelimit-unified-{name}"))?.to_str().ok();
    let mut allowance = Allowance::new(get("status")?.parse().ok()?);
    allowance.window = get("representative-claim").map(str::to_owned);
    allowance.resets_at = get("reset").and_then(|reset| clock::from_unix(reset.parse().ok()?));
    allowance.utilization = get("5h-utilization").and_then(|share| share.parse().ok());
    allowance.using_overage =
        allowance.status == AllowanceStatus::Rejected && get("overage-status") == Some("allowed");
    Some(allowance)
}
