//! Refuses what the real API refuses. Messages begin, as its own do, with the path of the fault.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::Value;

use super::prompt::{Part, Ttl, blocks, items};

const MAX_BREAKPOINTS: usize = 4;
const MAX_TOOL_NAME: usize = 64;

pub(super) type Check = Result<(), String>;

pub(super) fn validate(body: &Value, parts: &[Part]) -> Check {
    ensure!(!string(&body["model"]).is_empty(), "model: Field required");
    check_tools(items(&body["tools"]))?;
    for (index, block) in blocks(&body["system"]).iter().enumerate() {
        check_block(block).map_err(|fault| format!("system.{index}: {fault}"))?;
    }
    let messages = items(&body["messages"]);
    check_messages(messages)?;
    check_pairing(messages)?;
    check_other_pairs(messages)?;
    check_breakpoints(body, parts)
}

fn check_tools(tools: &[Value]) -> Check {
    let mut names = HashSet::new();
    for (index, tool) in tools.iter().enumerate() {
        // The API's own tools have a versioned type and no schema.
        if !matches!(tool["type"].as_str(), None | Some("custom")) {
            continue;
        }
        let (name, schema) = (string(&tool["name"]), &tool["input_schema"]);
        ensure!(
            is_identifier(name) && name.len() <= MAX_TOOL_NAME,
            "tools.{index}.name: String should match pattern '^[a-zA-Z0-9_-]{{1,{MAX_TOOL_NAME}}}$'"
        );
        ensure!(names.insert(name), "tools.{index}.name: Tool names must be unique");
        ensure!(
            ["anyOf", "oneOf", "allOf"].iter().all(|keyword| schema.get(keyword).is_none()),
            "tools.{index}.input_schema: does not support oneOf, allOf, or anyOf at the top level"
        );
        ensure!(
            schema["type"] == "object",
            "tools.{index}.input_schema.type: Input should be 'object'"
        );
    }
    Ok(())
}

fn check_messages(messages: &[Value]) -> Check {
    ensure!(!messages.is_empty(), "messages: at least one message is required");
    for (index, message) in messages.iter().enumerate() {
        let may_be_empty = match string(&message["role"]) {
            "user" => false,
            "assistant" => index + 1 == messages.len(),
            // One that only changes the effort has nothing to say.
            "system" => message["output_config"].is_object(),
            role => return Err(format!("messages.{index}.role: Unexpected role {role:?}")),
        };
        let content = blocks(&message["content"]);
        ensure!(
            may_be_empty || !content.is_empty(),
            "messages.{index}: all messages must have non-empty content except for the optional \
             final assistant message"
        );
        for (place, block) in content.iter().enumerate() {
            check_block(block)
                .map_err(|fault| format!("messages.{index}.content.{place}: {fault}"))?;
        }
    }
    Ok(())
}

fn check_block(block: &Value) -> Check {
    ensure!(
        !string(&block["type"]).ends_with("thinking") || Ttl::marked_on(block).is_none(),
        "`cache_control` is not permitted on thinking"
    );
    match string(&block["type"]) {
        "" => return Err("`type` is required".into()),
        "text" => {
            let text = string(&block["text"]);
            ensure!(!text.is_empty(), "text content blocks must be non-empty");
            ensure!(
                !text.trim().is_empty(),
                "text content blocks must contain non-whitespace text"
            );
        }
        "thinking" => {
            ensure!(
                !string(&block["signature"]).is_empty(),
                "Invalid `signature` in `thinking` block"
            );
        }
        "redacted_thinking" => {
            ensure!(
                !string(&block["data"]).is_empty(),
                "Invalid `data` in `redacted_thinking` block"
            );
        }
        "tool_use" => {
            ensure!(
                is_identifier(string(&block["id"])),
                "`id` should match pattern '^[a-zA-Z0-9_-]+$'"
            );
            ensure!(!string(&block["name"]).is_empty(), "`name` is required");
            ensure!(block["input"].is_object(), "`input` should be a valid dictionary");
        }
        "tool_result" => {
            let content = &block["content"];
            ensure!(
                block["is_error"] != true || !blocks(content).is_empty(),
                "content cannot be empty if `is_error` is true"
            );
            items(content).iter().try_for_each(check_block)?;
        }
        _ => {}
    }
    Ok(())
}

/// Every call has one result, at the start of the next turn. As the API does, this takes
/// consecutive messages of one role as one turn.
fn check_pairing(messages: &[Value]) -> Check {
    let numbered: Vec<_> = messages.iter().enumerate().collect();
    let mut ids = HashSet::new();
    let mut unanswered = BTreeSet::new();
    let mut previous_turn = 0;
    for turn in numbered.chunk_by(|(_, a), (_, b)| a["role"] == b["role"]) {
        let mut calls = BTreeSet::new();
        let mut only_results_so_far = true;
        for &(index, message) in turn {
            for (place, block) in blocks_by_reference(message).enumerate() {
                let path = format_args!("messages.{index}.content.{place}");
                let (role, kind) = (&message["role"], string(&block["type"]));
                if kind == "tool_use" {
                    let id = string(&block["id"]);
                    ensure!(role == "assistant", "{path}: only the assistant can use `tool_use`");
                    ensure!(ids.insert(id), "{path}: `tool_use` ids must be unique: {id}");
                    calls.insert(id);
                } else if kind == "tool_result" {
                    let id = string(&block["tool_use_id"]);
                    ensure!(role == "user", "{path}: only the user can use `tool_result`");
                    ensure!(only_results_so_far, "{path}: `tool_result` blocks must come first");
                    ensure!(
                        unanswered.remove(id),
                        "{path}: unexpected `tool_use_id` found in `tool_result` blocks: {id}. Each \
                         `tool_use` block in the previous message takes a single result."
                    );
                }
                only_results_so_far &= kind == "tool_result";
            }
        }
        check_answered(previous_turn, &unanswered)?;
        (unanswered, previous_turn) = (calls, turn[0].0);
    }
    check_answered(previous_turn, &unanswered)
}

/// A server tool's result needs its call, and a result names the toolset that its call names.
fn check_other_pairs(messages: &[Value]) -> Check {
    let mut toolsets = HashMap::new();
    for (index, message) in messages.iter().enumerate() {
        for block in items(&message["content"]) {
            if string(&block["type"]).ends_with("tool_use") {
                toolsets.insert(string(&block["id"]), &block["toolset_name"]);
            } else if let Some(id) = block["tool_use_id"].as_str() {
                ensure!(
                    toolsets.get(id) == Some(&&block["toolset_name"]),
                    "messages.{index}: result {id} has no call before it with the same `toolset_name`"
                );
            }
        }
    }
    Ok(())
}

/// The blocks of a message. String content stands for itself, as a block that has no type.
fn blocks_by_reference(message: &Value) -> impl Iterator<Item = &Value> {
    let content = &message["content"];
    items(content).iter().chain(content.is_string().then_some(content))
}

fn check_answered(index: usize, unanswered: &BTreeSet<&str>) -> Check {
    ensure!(
        unanswered.is_empty(),
        "messages.{index}: `tool_use` ids were found without `tool_result` blocks immediately \
         after: {}",
        unanswered.iter().copied().collect::<Vec<_>>().join(", ")
    );
    Ok(())
}

fn check_breakpoints(body: &Value, parts: &[Part]) -> Check {
    let ttls: Vec<_> =
        parts.iter().filter_map(|part| part.breakpoint).chain(Ttl::marked_on(body)).collect();
    ensure!(
        ttls.len() <= MAX_BREAKPOINTS,
        "A maximum of {MAX_BREAKPOINTS} blocks with cache_control may be provided. Found {}.",
        ttls.len()
    );
    ensure!(
        ttls.is_sorted_by(|earlier, later| earlier >= later),
        "a ttl='1h' cache_control block must not come after a ttl='5m' cache_control block"
    );
    Ok(())
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// A missing or mistyped field reads as empty, which each check then refuses.
fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests;
