//! A model of the prompt cache. It does no I/O and is told the time.

use std::collections::HashMap;
use std::time::Duration;

use blake3::{Hash, Hasher};
use serde_json::{Value, json};

use super::prompt::{Kind, Part, Ttl, items, parts, tokens};

/// How many positions a breakpoint searches, counting its own.
const LOOKBACK: usize = 20;
/// With this many entries, the less recently used half is dropped.
const CAPACITY: usize = 1 << 16;

/// The input tokens of a request, by how they would be billed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Neither read from the cache nor written to it.
    pub input: u64,
    /// Read from the cache.
    pub cache_read: u64,
    /// Written to the cache for five minutes.
    pub cache_write_5m: u64,
    /// Written to the cache for an hour.
    pub cache_write_1h: u64,
}

impl Usage {
    /// The tokens written to the cache, for either lifetime.
    pub fn cache_write(&self) -> u64 {
        self.cache_write_5m + self.cache_write_1h
    }

    /// The tokens that were not read from the cache.
    pub fn unread(&self) -> u64 {
        self.input + self.cache_write()
    }

    /// What the input costs at list prices, in tokens of plain input.
    pub fn cost(&self) -> f64 {
        let weighted = [
            (self.input, 1.0),
            (self.cache_read, 0.1),
            (self.cache_write_5m, 1.25),
            (self.cache_write_1h, 2.0),
        ];
        weighted.into_iter().map(|(tokens, weight)| tokens as f64 * weight).sum()
    }

    /// The same on a plan, as users have estimated it: a write counts as plain input, and a read next to
    /// nothing.
    pub fn plan_cost(&self) -> f64 {
        self.unread() as f64 + self.cache_read as f64 * 0.01
    }

    /// The size of the whole prompt.
    pub fn total(&self) -> u64 {
        self.input + self.cache_read + self.cache_write()
    }
}

/// Every prefix of a request, shortest first.
pub(super) struct Prefixes {
    chain: Vec<Prefix>,
    model_minimum: u64,
}

struct Prefix {
    hash: Hash,
    tokens: u64,
    /// Its place for the purpose of looking back.
    position: usize,
    breakpoint: Option<Ttl>,
}

impl Prefixes {
    /// Each `account` has a cache of its own.
    pub(super) fn new(account: &str, body: &Value, parts: &[Part]) -> Self {
        let model = body["model"].as_str().unwrap_or_default();
        let [mut for_the_prompt, mut for_messages] = settings(body, parts).map(Some);

        let mut chain = Vec::with_capacity(parts.len());
        let (mut hash, mut total, mut position) =
            (link(blake3::hash(model.as_bytes()), account), 0, 0);
        let mut previous = Kind::Tool;
        for part in parts {
            let for_the_prompt = for_the_prompt.take_if(|_| part.kind != Kind::Tool);
            let for_messages = for_messages.take_if(|_| part.message.is_some());
            hash = for_the_prompt.iter().chain(&for_messages).fold(hash, |hash, it| link(hash, it));
            hash = link(hash, &part.text);
            total += tokens(&part.text);
            let continues_run =
                part.kind == previous && matches!(previous, Kind::Call | Kind::Result);
            position += usize::from(!continues_run);
            previous = part.kind;
            chain.push(Prefix { hash, tokens: total, position, breakpoint: part.breakpoint });
        }

        // A marker on the request itself stands for one on the last block that can bear it.
        if let Some(last) = parts.iter().rposition(|part| part.kind != Kind::Thinking) {
            chain[last].breakpoint = chain[last].breakpoint.or(Ttl::marked_on(body));
        }
        Self { chain, model_minimum: minimum_tokens(model) }
    }
}

/// The settings whose change voids the prompt and all after it, and those that void the messages.
fn settings(body: &Value, parts: &[Part]) -> [String; 2] {
    let messages = items(&body["messages"]).iter();
    let blocks = messages.flat_map(|message| items(&message["content"]));
    let blocks = blocks.flat_map(|block| [block].into_iter().chain(items(&block["content"])));
    let cites = blocks.clone().any(|block| block["citations"]["enabled"] == true);
    let has_images = blocks.clone().any(|block| block["type"] == "image");
    // Effort that is set by messages is in the prefix itself.
    let is_marked = parts.iter().any(|part| part.kind == Kind::Effort);
    let (output, thinking) = (&body["output_config"], &body["thinking"]);
    let effort = (!is_marked).then_some(&output["effort"]);
    let thinking = [&thinking["type"], &thinking["budget_tokens"]];
    let for_messages = json!([thinking, effort, body["tool_choice"], output["format"], has_images]);
    [json!([body["speed"], cites]), for_messages].map(|mut settings| {
        settings.sort_all_objects();
        settings.to_string()
    })
}

fn link(previous: Hash, text: &str) -> Hash {
    Hasher::new().update(previous.as_bytes()).update(text.as_bytes()).finalize()
}

/// The documented minimum length. A model that is not listed gets that of the newest ones.
fn minimum_tokens(model: &str) -> u64 {
    const BY_NAME: [(&str, u64); 10] = [
        ("haiku-4-5", 4096),
        ("opus-4-5", 4096),
        ("opus-4-6", 4096),
        ("opus-4-7", 2048),
        ("mythos-preview", 2048),
        ("3-5-haiku", 2048),
        ("3-haiku", 2048),
        ("claude-3", 1024),
        ("opus-4", 1024),
        ("sonnet-4", 1024),
    ];
    // Its name is the start of its successors' names, so the table cannot hold it.
    if model.ends_with("sonnet-5") {
        return 1024;
    }
    BY_NAME.iter().find(|(name, _)| model.contains(name)).map_or(512, |&(_, tokens)| tokens)
}

#[derive(Default)]
pub(crate) struct PromptCache {
    /// Replaces both lifetimes.
    pub(super) lifetime: Option<Duration>,
    /// Replaces every model's minimum.
    pub(super) minimum_tokens: Option<u64>,
    entries: HashMap<Hash, CachedPrefix>,
}

#[derive(Clone, Copy)]
struct CachedPrefix {
    used_at: Duration,
    ttl: Ttl,
}

/// The entries of a response that has not begun.
#[derive(Default)]
pub(super) struct Writes(Vec<(Hash, CachedPrefix)>);

impl PromptCache {
    /// Reads as the request would, and says what it writes. `now` counts from any fixed moment.
    pub(super) fn serve(&mut self, prefixes: &Prefixes, now: Duration) -> (Usage, Writes) {
        let chain = &prefixes.chain;
        let minimum = self.minimum_tokens.unwrap_or(prefixes.model_minimum);
        let breakpoints: Vec<(usize, Ttl)> = (0..)
            .zip(chain)
            .filter(|(_, prefix)| prefix.tokens >= minimum)
            .filter_map(|(index, prefix)| Some((index, prefix.breakpoint?)))
            .collect();

        // All before a new entry of an hour is written for an hour, unless it has such an entry already.
        let is_new_hour = |&&(index, ttl): &&(usize, Ttl)| {
            ttl == Ttl::OneHour && self.live(&chain[index], now).is_none()
        };
        let new_hour = breakpoints.iter().rfind(is_new_hour).map_or(0, |(index, _)| *index);
        let is_passed_over =
            |index: usize, entry: &CachedPrefix| index < new_hour && entry.ttl == Ttl::FiveMinutes;

        let mut usage = Usage::default();
        for &(index, _) in &breakpoints {
            let read = self.read(&chain[..=index], is_passed_over, now);
            usage.cache_read = usage.cache_read.max(read);
        }
        let (mut cached, mut writes) = (usage.cache_read, Writes::default());
        for (index, ttl) in breakpoints {
            let prefix = &chain[index];
            if self.live(prefix, now).is_none_or(|entry| is_passed_over(index, entry)) {
                writes.0.push((prefix.hash, CachedPrefix { used_at: now, ttl }));
            }
            let written = prefix.tokens.saturating_sub(cached);
            cached += written;
            match ttl {
                Ttl::FiveMinutes => usage.cache_write_5m += written,
                Ttl::OneHour => usage.cache_write_1h += written,
            }
        }
        usage.input = chain.last().map_or(0, |whole| whole.tokens) - cached;
        (usage, writes)
    }

    /// Serves a request of `account` whose response begins at once.
    pub(crate) fn bill(&mut self, account: &str, body: &Value, now: Duration) -> Usage {
        let (usage, writes) = self.serve(&Prefixes::new(account, body, &parts(body)), now);
        self.publish(writes);
        usage
    }

    /// The response has begun, so what it writes can be read.
    pub(super) fn publish(&mut self, writes: Writes) {
        self.make_room();
        self.entries.extend(writes.0);
    }

    /// Refreshes the longest entry within reach of the end of `chain`, and returns its length.
    fn read(
        &mut self,
        chain: &[Prefix],
        is_passed_over: impl Fn(usize, &CachedPrefix) -> bool,
        now: Duration,
    ) -> u64 {
        let end = chain.last().map_or(0, |prefix| prefix.position);
        let near =
            chain.iter().enumerate().rev().take_while(|(_, it)| end - it.position < LOOKBACK);
        for (index, prefix) in near {
            if let Some(entry) = self.live(prefix, now).filter(|it| !is_passed_over(index, it)) {
                entry.used_at = now;
                return prefix.tokens;
            }
        }
        0
    }

    fn live(&mut self, prefix: &Prefix, now: Duration) -> Option<&mut CachedPrefix> {
        let entry = self.entries.get_mut(&prefix.hash)?;
        let lifetime = self.lifetime.unwrap_or(match entry.ttl {
            Ttl::FiveMinutes => Duration::from_mins(5),
            Ttl::OneHour => Duration::from_hours(1),
        });
        (now.saturating_sub(entry.used_at) < lifetime).then_some(entry)
    }

    fn make_room(&mut self) {
        if self.entries.len() >= CAPACITY {
            let mut entries: Vec<_> = self.entries.drain().collect();
            entries.sort_unstable_by_key(|(_, entry)| entry.used_at);
            self.entries.extend(entries.split_off(CAPACITY / 2));
        }
    }
}

#[cfg(test)]
mod tests;
