//! What the API refuses of tools, their changes, output formats and the fields that need a beta.

use serde_json::Value;

use super::Recorded;
use super::model::{Family, Model};
use super::prompt::items;
use super::validate::Check;

const UNENFORCEABLE: [&str; 7] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "maxItems",
    "oneOf",
];

/// Common keywords that other dialects add to JSON Schema.
const NOT_STANDARD: [&str; 2] = ["nullable", "propertyOrdering"];

pub(super) fn check(request: &Recorded, model: Model) -> Check {
    let body = &request.body;
    let gated = [
        (
            "output_config.task_budget",
            &body["output_config"]["task_budget"],
            "task-budgets",
            model.version >= (4, 7) && (model.family, model.version) != (Family::Sonnet, (5, 0)),
        ),
        (
            "speed",
            &body["speed"],
            "fast-mode",
            match model.family {
                Family::Opus => model.version >= (4, 6) && model.version != (4, 7),
                family => family == Family::Fable && model.version >= (5, 2),
            },
        ),
    ];
    for (name, _, beta, is_supported) in gated.into_iter().filter(|(_, value, ..)| !value.is_null())
    {
        ensure!(request.has_beta(beta), "{name}: Extra inputs are not permitted");
        ensure!(is_supported, "{name}: This model does not support it");
    }
    let is_blank = |sequence: &Value| sequence.as_str().is_none_or(|text| text.trim().is_empty());
    ensure!(
        !items(&body["stop_sequences"]).iter().any(is_blank),
        "stop_sequences: each stop sequence must contain non-whitespace"
    );

    let tools = items(&body["tools"]);
    ensure!(
        tools.is_empty() || tools.iter().any(|tool| tool["defer_loading"] != true),
        "tools: At least one tool must have defer_loading=false"
    );
    ensure!(
        model.takes_computer_tool() || tools.iter().all(|it| it["type"] != "computer_20251124"),
        "tools: This model takes computer use only as a toolset"
    );
    let strict =
        tools.iter().filter(|tool| tool["strict"] == true).map(|tool| &tool["input_schema"]);
    for schema in strict.chain(body["output_config"]["format"].get("schema")) {
        ensure!(model.version >= (4, 1), "This model does not support structured outputs");
        check_enforceable(schema, model)?;
    }
    check_names(request)
}

fn check_enforceable(schema: &Value, model: Model) -> Check {
    let is_object = schema["type"] == "object" || items(&schema["type"]).contains(&"object".into());
    ensure!(
        !is_object || schema["additionalProperties"] == false,
        "For 'object' type, 'additionalProperties' must be explicitly set to false"
    );
    for keyword in UNENFORCEABLE {
        ensure!(schema.get(keyword).is_none(), "The property '{keyword}' is not supported");
    }
    for keyword in NOT_STANDARD.into_iter().filter(|_| model.version >= (5, 6)) {
        ensure!(schema.get(keyword).is_none(), "'{keyword}' is no keyword of JSON Schema");
    }
    let named = ["properties", "$defs"].into_iter().filter_map(|key| schema[key].as_object());
    let listed = ["anyOf", "allOf"].into_iter().flat_map(|key| items(&schema[key]));
    named
        .flat_map(|it| it.values())
        .chain(listed)
        .chain(schema.get("items"))
        .try_for_each(|inner| check_enforceable(inner, model))
}

/// Whatever names a tool has to find it among the tools, or defined in an earlier message.
fn check_names(request: &Recorded) -> Check {
    let mut known: Vec<_> =
        items(&request.body["tools"]).iter().map(|tool| &tool["name"]).collect();
    for block in items(&request.body["messages"]).iter().flat_map(|it| items(&it["content"])) {
        let tool = &block["tool"];
        let is_change = block["type"] == "tool_addition" || block["type"] == "tool_removal";
        if is_change && tool["type"] == "tool_definition" {
            ensure!(
                request.has_beta("inline-tools"),
                "Input tag 'tool_definition' is not permitted"
            );
            known.push(&tool["definition"]["name"]);
        } else if is_change {
            ensure!(
                request.has_beta("tool-changes") || request.has_beta("inline-tools"),
                "Input tag {} is not permitted",
                block["type"]
            );
            ensure!(
                known.contains(&&tool["name"]),
                "{} references unknown tool {}",
                block["type"],
                tool["name"]
            );
        }
        for name in items(&block["content"]).iter().filter_map(|inner| inner.get("tool_name")) {
            ensure!(known.contains(&name), "Tool reference {name} not found in available tools");
        }
    }
    let choice = &request.body["tool_choice"];
    ensure!(
        choice.is_null() || !known.is_empty(),
        "tool_choice may only be specified while providing tools"
    );
    ensure!(
        choice.get("name").is_none_or(|name| known.contains(&name)),
        "tool_choice: Tool {} not found in provided tools",
        choice["name"]
    );
    Ok(())
}
