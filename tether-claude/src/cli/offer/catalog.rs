//! The catalog that the CLI caches for a claude.ai login. All of this blocks.
//!
//! It describes models and holds no credentials. Its format is the CLI's own, so whatever does not
//! fit is passed over.

use std::fs;
use std::path::Path;

use tether_core::{Json, OfferedModel};

const MAX_BYTES: u64 = 4 << 20;

/// The models of the latest catalog in `profile`.
pub(super) fn read(profile: &Path) -> Vec<OfferedModel> {
    let entries = fs::read_dir(profile.join("cache/model-catalog")).into_iter().flatten().flatten();
    let is_catalog = |entry: &fs::DirEntry| {
        // This does not follow a link, which could lead to any file of the profile.
        let is_small = entry.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES);
        is_small && entry.file_name().to_string_lossy().ends_with("-cc.json")
    };
    let parse = |entry: fs::DirEntry| {
        let file: Json = fs::read_to_string(entry.path()).ok()?.parse().ok()?;
        let rows = file.get("catalog")?.get("config")?.get("models")?.as_array()?;
        let models: Vec<_> = rows.iter().filter_map(model).collect();
        Some((file.get("fetchedAt").and_then(Json::as_u64), models))
    };
    let latest = entries.filter(is_catalog).filter_map(parse).max_by_key(|(fetched, _)| *fetched);
    latest.map(|(_, models)| models).unwrap_or_default()
}

fn model(row: &Json) -> Option<OfferedModel> {
    let text = |object: &Json, key| object.str(key).map(str::to_owned);
    let limit = |key| row.get("runtime")?.get(key)?.as_u64().filter(|tokens| *tokens > 0);
    let efforts =
        row.get("thinking").and_then(|thinking| thinking.get("effort_options")?.as_array());
    let mut model = OfferedModel::default();
    model.name = text(row, "id")?;
    model.id = text(row, "id");
    model.display_name = text(row, "name");
    model.description = text(row, "description");
    model.effort_levels = efforts.map(|all| all.iter().filter_map(|one| text(one, "id")).collect());
    model.context_window = limit("max_input_tokens");
    model.max_output_tokens = limit("max_output_tokens");
    Some(model)
}
