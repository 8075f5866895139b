//! The options and message orders that a model refuses.

use serde_json::Value;

use super::binding::CONTROLS_BETA;
use super::model::{Family, Model};
use super::prompt::{blocks, items};
use super::validate::Check;
use super::{Recorded, option_rules};

const MIN_BUDGET: u64 = 1024;
const INTERLEAVED_BETA: &str = "interleaved-thinking";

pub(super) fn check(request: &Recorded, model: Model) -> Check {
    let body = &request.body;
    let (cap, most) = (body["max_tokens"].as_u64().unwrap_or_default(), model.output_cap());
    ensure!(cap <= most, "max_tokens: {cap} > {most}, which is the maximum for this model");
    check_order(items(&body["messages"]), model)?;
    check_thinking(request, model)?;
    check_sampling(body, model)?;
    // Dates in this form compare as text.
    let is_new_api = request.header("anthropic-version") >= Some("2026-10-21");
    for field in ["temperature", "top_p", "top_k"] {
        ensure!(!is_new_api || body[field].is_null(), "{field}: Extra inputs are not permitted");
    }
    option_rules::check(request, model)
}

fn check_order(messages: &[Value], model: Model) -> Check {
    let speaks = |message: &&Value| message["role"] != "system";
    for (index, message) in messages.iter().enumerate() {
        ensure!(
            message["output_config"].is_null() || model.takes_effort_messages(),
            "messages.{index}.output_config: This model does not support a per-message effort"
        );
        if message["role"] != "system" || blocks(&message["content"]).is_empty() {
            continue;
        }
        ensure!(
            model.version >= (4, 8) && (model.family, model.version) != (Family::Sonnet, (5, 0)),
            "messages.{index}: role 'system' is not supported on this model"
        );
        let (before, after) = messages.split_at(index);
        ensure!(
            before.iter().rfind(speaks).is_some_and(|previous| previous["role"] == "user"),
            "messages.{index}: role 'system' must follow a user message"
        );
        ensure!(
            after.iter().find(speaks).is_none_or(|next| next["role"] == "assistant"),
            "messages.{index}: role 'system' must precede an assistant message or end the list"
        );
    }
    ensure!(
        model.version < (4, 6) || messages.last().is_none_or(|last| last["role"] != "assistant"),
        "This model does not support assistant message prefill. The conversation must end with a \
         user message."
    );
    Ok(())
}

fn check_thinking(request: &Recorded, Model { family, version }: Model) -> Check {
    let (body, thinking) = (&request.body, &request.body["thinking"]);
    if thinking.is_null() {
        return Ok(());
    }
    let kind = thinking["type"].as_str().unwrap_or_default();
    let is_supported = match kind {
        "enabled" => version < (4, 7),
        "adaptive" => version > (4, 5),
        "disabled" => family == Family::Haiku || (family != Family::Fable && version < (5, 5)),
        "between_tools" => family == Family::Sonnet && version == (5, 5),
        _ => false,
    };
    ensure!(is_supported, "\"thinking.type.{kind}\" is not supported for this model");
    ensure!(
        thinking["block_binding"].is_null() || request.has_beta(CONTROLS_BETA),
        "thinking.block_binding: Extra inputs are not permitted"
    );
    ensure!(
        !["disabled", "between_tools"].contains(&kind)
            || thinking.as_object().is_some_and(|it| it.len() == 1),
        "thinking.{kind}: Extra inputs are not permitted"
    );
    if kind == "between_tools"
        || (kind == "disabled" && family != Family::Sonnet && version >= (5, 0))
    {
        let effort = body["output_config"]["effort"].as_str().unwrap_or_default();
        ensure!(
            !["xhigh", "max"].contains(&effort),
            "output_config.effort '{effort}' is not supported when thinking is {kind}"
        );
        for (index, message) in items(&body["messages"]).iter().enumerate() {
            let marked = message["output_config"]["effort"].as_str().unwrap_or(effort);
            ensure!(
                version < (5, 5) || marked == effort,
                "messages.{index}: output_config.effort '{marked}' differs from the '{effort}' in \
                 effect before it; effort cannot change when thinking is {kind}"
            );
        }
    }
    if kind == "enabled" {
        let budget = thinking["budget_tokens"].as_u64().unwrap_or_default();
        ensure!(
            budget >= MIN_BUDGET,
            "thinking.enabled.budget_tokens: Input should be greater than or equal to {MIN_BUDGET}"
        );
        // Thinking interleaves between calls, and Haiku ignores the beta.
        let interleaves = request.has_beta(INTERLEAVED_BETA)
            && family != Family::Haiku
            && !items(&body["tools"]).is_empty();
        ensure!(
            interleaves || body["max_tokens"].as_u64().is_none_or(|cap| budget < cap),
            "`max_tokens` must be greater than `thinking.budget_tokens`"
        );
    }
    Ok(())
}

fn check_sampling(body: &Value, model: Model) -> Check {
    let thinks = match body["thinking"]["type"].as_str() {
        Some(kind) => kind != "disabled",
        None => model.thinks_by_default(),
    };
    let is_forced = matches!(body["tool_choice"]["type"].as_str(), Some("any" | "tool"));
    let is_never_forced = model.binds_thinking() && model.family != Family::Haiku;
    ensure!(
        !is_forced || !(is_never_forced || body["thinking"]["type"] == "enabled"),
        "tool_choice: a forced tool is not supported on this model, or with a thinking budget"
    );
    let [temperature, top_p, top_k] =
        ["temperature", "top_p", "top_k"].map(|key| body[key].as_f64());
    let is_fixed = model.version >= (4, 7);
    ensure!(
        !(thinks || is_fixed) || temperature.is_none_or(|temperature| temperature == 1.0),
        "`temperature` may only be set to 1 on this model, or while it thinks"
    );
    ensure!(
        !(thinks || is_fixed) || top_k.is_none(),
        "`top_k` must be unset on this model, or while it thinks"
    );
    ensure!(
        top_p.is_none_or(|share| !is_fixed && (!thinks || share >= 0.95)),
        "`top_p` must be unset on this model, or at least 0.95 while it thinks"
    );
    ensure!(
        model.version < (4, 1) || temperature.is_none() || top_p.is_none(),
        "`temperature` and `top_p` cannot both be specified for this model"
    );
    let mut edits =
        items(&body["context_management"]["edits"]).iter().filter_map(|it| it["type"].as_str());
    ensure!(
        thinks || !edits.any(|kind| kind.starts_with("clear_thinking")),
        "`clear_thinking` strategy requires `thinking` to be enabled or adaptive"
    );
    Ok(())
}
