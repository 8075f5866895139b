//! What workloads pay through tether, with no CLI and no waiting.
//!
//! Their calls go through a real [`Tether`] on the in-memory backend, into the stand-in's model of the
//! cache. They say only what an HTTP request can say, so they have no key and are not one-off.
//!
//! ```
//! use tether_testkit::suite::simulator::{Program, simulate};
//!
//! let prices = simulate(&Program::Template.calls("claude-sonnet-5-5", 7, 20));
//! assert!(prices.hindsight.list <= prices.tether.list && prices.tether.list < prices.api.list / 2.0);
//! ```

mod hindsight;
mod programs;

use std::ops::{AddAssign, Div};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tether_core::backend::{Capabilities, Reuse};
use tether_core::model::Model;
use tether_core::{Block, Json, Request, Tether};
use tokio::time::Instant;

pub use self::programs::{Program, interleave};
use super::in_memory;
use crate::upstream::{PromptCache, Usage};
use crate::{Answer, MemoryBackend};

/// One call of a workload.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Call {
    /// Its Messages API body.
    pub body: Value,
    /// The blocks that the model answers with.
    pub reply: Vec<Value>,
    /// How long after the call before it it is made.
    pub pause: Duration,
    /// Whether a new host makes it, as in a shell loop.
    pub is_new_host: bool,
}

/// What input costs, in tokens of plain input.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Cost {
    /// At the model's list prices.
    pub list: f64,
    /// [On a plan](Usage::plan_cost).
    pub plan: f64,
}

impl Cost {
    /// What `usage` costs on `model`.
    pub fn of(model: &str, usage: Usage) -> Self {
        let listed = Model::of(model).price.map(|price| price.read_share());
        let read = usage.cache_read as f64 * listed.unwrap_or(0.1);
        Self { list: read + Usage { cache_read: 0, ..usage }.cost(), plan: usage.plan_cost() }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = Self { list: self.list + other.list, plan: self.plan + other.plan };
    }
}

impl Div for Cost {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        Self { list: self.list / other.list, plan: self.plan / other.plan }
    }
}

/// What a workload costs in three ways.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Prices {
    /// Through tether.
    pub tether: Cost,
    /// With the same bodies on the API.
    pub api: Cost,
    /// With the best breakpoints for each list, if all calls were known ahead, and any number of
    /// breakpoints could stand at any line break. No policy can pay less.
    pub hindsight: Cost,
    /// Each call's usage through tether.
    pub usages: Vec<Usage>,
}

/// Runs `calls` on a backend like print.
pub fn simulate(calls: &[Call]) -> Prices {
    simulate_on(Reuse::Standby, calls)
}

/// Runs `calls` on a backend whose processes can be reused so far.
///
/// # Panics
///
/// If a call fails, or the text that the model gets is not the host's.
pub fn simulate_on(reuse: Reuse, calls: &[Call]) -> Prices {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime").block_on(async {
        let (home, backend) = (tempfile::tempdir().expect("a folder"), MemoryBackend::new());
        backend.set_capabilities(Capabilities::new(reuse));
        let new_host = || Tether::new(backend.with_state_dir(home.path()));
        let (mut tether, started) = (new_host(), Instant::now());
        let (cache, mut api) =
            (Arc::new(Mutex::new(PromptCache::default())), PromptCache::default());
        let mut prices = Prices { hindsight: hindsight::cost(calls), ..Prices::default() };
        for call in calls {
            if call.is_new_host {
                std::mem::replace(&mut tether, new_host()).shutdown().await;
            }
            tokio::time::advance(call.pause).await;
            let (now, billed) = (started.elapsed(), Arc::new(Mutex::new(Usage::default())));
            let (cache, bill, own) = (cache.clone(), billed.clone(), call.clone());
            backend.respond_with(move |request| {
                let body = in_memory::body(request).parse().expect("a body");
                assert!(words(&body) == words(&own.body), "the text was altered");
                *bill.lock() = cache.lock().bill("", &body, now);
                answer(&own.reply, *bill.lock())
            });
            let request = Request::try_from(Json::from(call.body.clone())).expect("a request");
            tether.complete(request).await.expect("a reply");
            let (model, usage) = (call.body["model"].as_str().unwrap_or_default(), *billed.lock());
            prices.tether += Cost::of(model, usage);
            prices.api += Cost::of(model, api.bill("", &call.body, now));
            prices.usages.push(usage);
        }
        tether.shutdown().await;
        prices
    })
}

/// The texts of the messages, with nothing between them.
fn words(body: &Value) -> String {
    let messages = body["messages"].as_array().into_iter().flatten();
    let blocks = messages.flat_map(|message| message["content"].as_array().into_iter().flatten());
    blocks.filter_map(|block| block["text"].as_str()).collect()
}

fn answer(blocks: &[Value], usage: Usage) -> Answer {
    let block = |block: &Value| Block::try_from(Json::from(block.clone())).expect("a block");
    let usage = json!({
        "input_tokens": usage.input,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write(),
        "cache_creation": {"ephemeral_1h_input_tokens": usage.cache_write_1h},
    });
    Answer::blocks(blocks.iter().map(block)).usage(Json::from(usage).into())
}
