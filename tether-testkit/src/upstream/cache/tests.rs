use super::*;
use crate::upstream::{call, prompt, text, thinking};

const START: Duration = Duration::ZERO;

fn marked(mut block: Value, ttl: &str) -> Value {
    block["cache_control"] = json!({"type": "ephemeral", "ttl": ttl});
    block
}

/// A system prompt of about 1,000 tokens, and `blocks` with a breakpoint on the last one.
fn request(blocks: impl IntoIterator<Item = Value>, ttl: &str) -> Value {
    let mut content: Vec<_> = blocks.into_iter().collect();
    let last = content.pop().unwrap();
    content.push(marked(last, ttl));
    json!({
        "model": "claude-opus-5-5",
        "system": [text("rule".repeat(1000))],
        "messages": [{"role": "user", "content": content}],
    })
}

fn words(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|word| text(word.to_string()))
}

fn serve(cache: &mut PromptCache, body: &Value, now: Duration) -> Usage {
    let parts = prompt::parts(body);
    let (usage, writes) = cache.serve(&Prefixes::new("", body, &parts), now);
    cache.publish(writes);
    assert_eq!(usage.total(), parts.iter().map(|part| tokens(&part.text)).sum::<u64>());
    usage
}

#[test]
fn an_entry_is_read_only_once_it_is_published_and_only_by_its_account() {
    let body = json!({"messages": [{"content": "x".repeat(4000)}], "cache_control": {}});
    let prefixes = |account| Prefixes::new(account, &body, &prompt::parts(&body));
    let mut cache = PromptCache::default();
    let (_, writes) = cache.serve(&prefixes("one"), Duration::ZERO);
    assert_eq!(cache.serve(&prefixes("one"), Duration::ZERO).0.cache_read, 0);
    cache.publish(writes);
    let reads =
        ["one", "two"].map(|it| cache.serve(&prefixes(it), Duration::ZERO).0.cache_read > 0);
    assert_eq!(reads, [true, false]);
}

#[test]
fn each_setting_voids_its_level_and_all_after_it() {
    let marked =
        |name: &str| json!({"type": "text", "text": name.repeat(4000), "cache_control": {}});
    let body = json!({
        "tools": [marked("t")], "system": [marked("s")], "messages": [{"content": [marked("m")]}],
    });
    let later = |block: Value| ("messages", json!([{"content": [marked("m"), block]}]));
    for ((key, value), levels) in [
        (("temperature", json!(0.5)), 3),
        (("speed", json!("fast")), 1),
        (later(json!({"type": "document", "citations": {"enabled": true}})), 1),
        (later(json!({"type": "image"})), 2),
        (("tool_choice", json!({"type": "none"})), 2),
        (("thinking", json!({"type": "adaptive"})), 2),
        (("output_config", json!({"effort": "low"})), 2),
        (("output_config", json!({"format": {}})), 2),
    ] {
        let (mut cache, mut changed) = (PromptCache::default(), body.clone());
        changed[key] = value;
        serve(&mut cache, &body, Duration::ZERO);
        assert_eq!(
            serve(&mut cache, &changed, Duration::ZERO).cache_read / 1000,
            levels,
            "{changed:.200}"
        );
    }
}

/// The usage of two requests to a new cache.
fn in_turn(first: &Value, second: &Value) -> (Usage, Usage) {
    let mut cache = PromptCache::default();
    (serve(&mut cache, first, START), serve(&mut cache, second, START))
}

#[test]
fn a_longer_request_reads_what_the_shorter_wrote() {
    let (first, second) = in_turn(&request(words(1), "5m"), &request(words(3), "5m"));
    assert_eq!(first, Usage { cache_write_5m: first.total(), ..Usage::default() });
    assert_eq!(second.cache_read, first.total());
    assert_eq!(second.cache_write_5m, second.total() - first.total());
}

#[test]
fn entries_exist_only_at_breakpoints() {
    let (_, shorter) = in_turn(&request(words(3), "5m"), &request(words(2), "5m"));
    assert_eq!(shorter.cache_read, 0);
}

#[test]
fn a_request_without_a_breakpoint_reads_nothing() {
    let mut unmarked = request(words(1), "5m");
    unmarked["messages"][0]["content"] = json!("0");
    let (first, second) = in_turn(&request(words(1), "5m"), &unmarked);
    assert_eq!(second, Usage { input: first.total(), ..Usage::default() });
}

#[test]
fn the_lookback_is_twenty_positions_counting_the_breakpoint() {
    let first = request(words(1), "5m");
    assert_ne!(in_turn(&first, &request(words(20), "5m")).1.cache_read, 0);
    assert_eq!(in_turn(&first, &request(words(21), "5m")).1.cache_read, 0);
}

#[test]
fn a_run_of_calls_or_results_is_one_position() {
    let calls = (0..30).map(|id| call(id.to_string(), "read", json!({})));
    let results = (0..30).map(|id| json!({"type": "tool_result", "tool_use_id": id.to_string()}));
    let batch = request(words(1).chain(calls).chain(results), "5m");
    let (first, second) = in_turn(&request(words(1), "5m"), &batch);
    assert_eq!(second.cache_read, first.total());
}

#[test]
fn an_entry_lives_for_its_lifetime_after_the_last_read() {
    for (ttl, minutes) in [("5m", 5), ("1h", 60)] {
        let (mut cache, body) = (PromptCache::default(), request(words(1), ttl));
        let lifetime = Duration::from_mins(minutes);
        let almost = lifetime - Duration::from_secs(1);
        let hits = [START, almost, almost * 2, almost * 2 + lifetime]
            .map(|now| serve(&mut cache, &body, now).cache_read > 0);
        assert_eq!(hits, [false, true, true, false], "{ttl}");
    }
}

#[test]
fn mixed_lifetimes_are_billed_and_expire_apart() {
    let (mut cache, mut body) = (PromptCache::default(), request(words(1), "5m"));
    body["system"][0] = marked(body["system"][0].take(), "1h");
    let first = serve(&mut cache, &body, START);
    assert!(first.cache_write_1h > 1000 && first.cache_write_5m > 0, "{first:?}");
    let later = serve(&mut cache, &body, Duration::from_mins(10));
    assert_eq!(later, Usage { cache_read: first.cache_write_1h, cache_write_1h: 0, ..first });
}

#[test]
fn a_marker_on_the_request_lands_on_the_last_block_that_can_bear_it() {
    let mut automatic = marked(request(words(1), "1h"), "1h");
    automatic["messages"][0]["content"] = json!([text("0"), thinking("hm")]);
    let (first, second) = in_turn(&automatic, &request(words(1), "1h"));
    assert_ne!(first.input, 0);
    assert_eq!(second.cache_read, first.cache_write_1h);
    assert_eq!(second.cache_read, second.total());
}

#[test]
fn settings_lose_the_messages_and_a_model_or_tool_loses_all() {
    let mut body = request(words(1), "5m");
    body["system"][0] = marked(body["system"][0].take(), "1h");
    for (field, value, keeps_system) in [
        ("thinking", json!({"type": "enabled", "budget_tokens": 2048}), true),
        ("output_config", json!({"effort": "high"}), true),
        ("tool_choice", json!({"type": "any"}), true),
        ("model", json!("claude-sonnet-5-5"), false),
        ("tools", json!([{"name": "read"}]), false),
    ] {
        let mut changed = body.clone();
        changed[field] = value;
        let (first, second) = in_turn(&body, &changed);
        assert_eq!(
            second.cache_read,
            if keeps_system { first.cache_write_1h } else { 0 },
            "{field}"
        );
    }
}

#[test]
fn a_prefix_under_the_minimum_is_not_cached() {
    let (mut cache, mut body) = (PromptCache::default(), request(words(1), "5m"));
    body["model"] = json!("claude-haiku-4-5-20251001");
    let usage = serve(&mut cache, &body, START);
    assert_eq!(usage.input, usage.total());
    cache.minimum_tokens = Some(usage.total());
    assert_eq!(serve(&mut cache, &body, START).cache_write_5m, usage.total());
}

#[test]
fn the_minimum_depends_on_the_model() {
    let models = ["opus-4-6", "opus-4-7", "opus-4-8", "sonnet-5", "sonnet-5-5"];
    let minimums = models.map(|model| minimum_tokens(&format!("claude-{model}")));
    assert_eq!(minimums, [4096, 2048, 1024, 1024, 512]);
}

#[test]
fn a_full_cache_keeps_its_recent_entries() {
    let (mut cache, body) = (PromptCache::default(), request(words(1), "5m"));
    let now = Duration::from_secs(1);
    let written = serve(&mut cache, &body, now).cache_write();
    let old = CachedPrefix { used_at: START, ttl: Ttl::OneHour };
    cache.entries.extend((1..CAPACITY).map(|n| (blake3::hash(&n.to_le_bytes()), old)));
    assert_eq!(serve(&mut cache, &body, now).cache_read, written);
    assert_eq!(cache.entries.len(), CAPACITY / 2);
}

#[test]
fn an_entry_of_five_minutes_is_not_read_before_a_new_one_of_an_hour() {
    let mut cache = PromptCache::default();
    let written = serve(&mut cache, &request(words(1), "5m"), START).cache_write_5m;
    assert_eq!(serve(&mut cache, &request(words(2), "5m"), START).cache_read, written);
    let usage = serve(&mut cache, &request(words(3), "1h"), START);
    assert_eq!((usage.cache_read, usage.cache_write_1h), (0, usage.total()));
    assert_eq!(serve(&mut cache, &request(words(4), "5m"), START).cache_read, usage.total());
}
