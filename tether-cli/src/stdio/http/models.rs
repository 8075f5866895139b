//! Models as the API describes them. Claude Code does not say when one was released.

use serde_json::{Value, json};
use tether_claude::models::Models;
use tether_core::model::{Model, is_alias};

pub(super) fn all(models: &Models) -> Vec<Value> {
    let distinct = models.distinct();
    distinct
        .map(|(id, it)| describe(id, it.title(), it.context_window, it.max_output_tokens))
        .collect()
}

/// The model with this id or alias. Claude Code also runs older ones that it does not list.
pub(super) fn find(models: &Models, name: &str) -> Option<Value> {
    let listed = models.models.iter().find(|it| it.name == name || it.id.as_deref() == Some(name));
    let id = listed.and_then(|model| model.id.as_deref()).unwrap_or(name);
    let known = Model::of(id);
    let (window, cap) = (Some(known.window), Some(known.output_cap.into()));
    match listed {
        Some(it) => Some(describe(
            id,
            it.title(),
            it.context_window.or(window),
            it.max_output_tokens.or(cap),
        )),
        None => (!known.is_guess && !is_alias(id)).then(|| describe(id, id, window, cap)),
    }
}

fn describe(id: &str, title: &str, window: Option<u64>, cap: Option<u64>) -> Value {
    json!({
        "type": "model", "id": id, "display_name": title, "created_at": "1970-01-01T00:00:00Z",
        "max_input_tokens": window, "max_tokens": cap,
    })
}
