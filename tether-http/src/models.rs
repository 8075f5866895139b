//! Models as the API describes them, with the fields that OpenAI's clients need. Claude Code does not say when one was released.

use std::time::SystemTime;

use serde_json::{Value, json};
use tether_core::model::{self, Model, Retirement, is_alias};
use tether_core::{Error, OfferedModel};

use crate::page::Query;
use crate::refusal::Failure;

const LIFECYCLES: [&str; 3] = ["active", "deprecated", "retired"];

/// The page that `query` asks for. As on the API, it has retired models only on demand.
pub(crate) fn list(models: &[OfferedModel], query: &Query<'_>) -> Result<Value, Failure> {
    let mut wanted = Vec::from_iter(query.values("lifecycle"));
    if let Some(other) = wanted.iter().find(|it| !LIFECYCLES.contains(it)) {
        let message = format!("`lifecycle` takes {}, and not {other:?}", LIFECYCLES.join(", "));
        return Err(Error::invalid(message).into());
    }
    if wanted.is_empty() {
        wanted.extend(&LIFECYCLES[..2]);
    }
    let all = OfferedModel::distinct(models)
        .map(|(id, it)| describe(id, it.title(), it.context_window, it.max_output_tokens));
    let kept = all.filter(|model| wanted.iter().any(|stage| model["lifecycle"] == *stage));
    let mut page = query.page("model", &Vec::from_iter(kept))?;
    page["object"] = "list".into();
    Ok(page)
}

/// The model with this id or alias. Claude Code also runs older ones that it does not list.
pub(crate) fn find(models: &[OfferedModel], name: &str) -> Option<Value> {
    let listed = models.iter().find(|it| it.name == name || it.id.as_deref() == Some(name));
    let id = listed.and_then(|model| model.id.as_deref()).unwrap_or(name);
    let known = Model::of(id);
    let (window, cap) = (Some(model::window(name, id)), Some(known.output_cap.into()));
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
    let [active, deprecated, retired] = LIFECYCLES;
    let is_ahead = |time| humantime::parse_rfc3339(time).is_ok_and(|it| SystemTime::now() < it);
    let (lifecycle, retires_at) = match Model::of(id).retirement() {
        None => (active, None),
        Some(Retirement::At(time)) => {
            (if is_ahead(time) { deprecated } else { retired }, Some(time))
        }
        Some(Retirement::Past) => (retired, None),
    };
    json!({
        "lifecycle": lifecycle, "retires_at": retires_at,
        "type": "model", "id": id, "display_name": title, "created_at": "1970-01-01T00:00:00Z",
        "max_input_tokens": window, "max_tokens": cap,
        "object": "model", "created": 0, "owned_by": "anthropic",
    })
}
