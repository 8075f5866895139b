//! The options of a call that a model takes.
//!
//! One that it would refuse is left out with a notice, unless the reply would then answer another
//! question.

use tether_core::model::Model;
use tether_core::{Options, ThinkingMode};

/// While a model thinks, the API takes no `top_p` below this.
const LOWEST_TOP_P: f64 = 0.95;

/// Removes what `model` would refuse while it has this `thinking`, and says why.
pub(super) fn fit(
    options: &mut Options,
    model: &Model,
    thinking: ThinkingMode,
    name: &str,
) -> Vec<String> {
    let thinks = thinking != ThinkingMode::Off;
    let is_default = options["temperature"].as_f64() == Some(1.0);
    let is_narrow = options["top_p"].as_f64().is_some_and(|share| share < LOWEST_TOP_P);
    let has_temperature = !options["temperature"].is_null() && (is_default || !thinks);
    let mut edits = options["context_management"]["edits"].as_array().into_iter().flatten();
    let edits_thinking =
        edits.any(|edit| edit.str("type").is_some_and(|it| it.starts_with("clear_thinking")));
    let (none, thinking) = ("takes none", "takes none while it thinks");
    let rules = [
        ("temperature", !model.takes_sampling && !is_default, none),
        ("top_p", !model.takes_sampling, none),
        ("top_k", !model.takes_sampling, none),
        ("temperature", thinks && !is_default, thinking),
        ("top_p", thinks && is_narrow, "takes none below 0.95 while it thinks"),
        ("top_k", thinks, thinking),
        (
            "top_p",
            has_temperature && !model.takes_temperature_with_top_p,
            "takes none beside a `temperature`",
        ),
        ("output_config.task_budget", !model.takes_task_budget, none),
        ("context_management", edits_thinking && !thinks, "has no thinking to clear"),
        ("inference_geo", !model.takes_region, none),
        ("speed", !model.has_fast_mode, "has one speed"),
        ("thinking.block_binding", !model.binds_thinking, "does not bind its thinking"),
    ];
    let broken = rules.into_iter().filter(|(_, is_broken, _)| *is_broken);
    let removed = broken.filter(|(field, ..)| options.remove(field).is_some());
    removed.map(|(field, _, reason)| format!("`{field}` has no effect: {name} {reason}.")).collect()
}

/// Why `model` cannot answer a call with these options, if it cannot.
pub(super) fn refusal(
    options: &Options,
    model: &Model,
    thinking: ThinkingMode,
    name: &str,
) -> Option<String> {
    let is_forced = matches!(options["tool_choice"].str("type"), Some("any" | "tool"));
    if is_forced && !model.takes_forced_tool {
        Some(format!(
            "{name} takes no `tool_choice` that forces a call; ask for the call in the prompt, or use \
             an output format"
        ))
    } else if is_forced && matches!(thinking, ThinkingMode::Budget(_)) {
        Some(format!(
            "{name} takes no `tool_choice` that forces a call while it has a thinking budget"
        ))
    } else if !options["output_config.format"].is_null() && !model.takes_output_format {
        Some(format!("{name} takes no output format; force a tool, or use a later model"))
    } else {
        None
    }
}
