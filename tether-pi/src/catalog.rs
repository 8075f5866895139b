//! The models that Claude Code knows and Pi does not.
//!
//! Asking Claude Code takes seconds, so its answer is kept in a file for Pi's next start.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tether_claude::accounts::Roster;
use tether_core::{Accounts, Effort, Error, OfferedModel, Result, clock, private};

const FILE_NAME: &str = "pi-models.json";
const FORMAT: u32 = 1;
const FRESH_SECONDS: u64 = 24 * 60 * 60;

/// The limits that are assumed for a model whose own were not reported.
const CONTEXT_WINDOW: u64 = 200_000;
const MAX_TOKENS: u64 = 32_000;

/// A model, as Pi wants it described.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Offer {
    id: String,
    name: String,
    context_window: u64,
    max_tokens: u64,
    adaptive_thinking: bool,
    /// A level that maps to `None` is not offered.
    thinking_level_map: BTreeMap<String, Option<String>>,
}

/// It is only a cache: a file that cannot be read counts as none.
#[derive(Debug, Serialize, Deserialize)]
struct StoredModels {
    version: u32,
    cli: String,
    account: String,
    asked_at: u64,
    models: Vec<Offer>,
}

/// The stored models whose ids are not `known`. This runs nothing.
pub(crate) async fn stored(roster: &Roster, known: &[String]) -> Result<Vec<Offer>> {
    let mut models = load(roster).await?.map(|stored| stored.models).unwrap_or_default();
    // A suffix such as `[1m]` makes no new model.
    models.retain(|model| {
        !known.iter().any(|id| tether_core::model::without_suffix(&model.id) == id)
    });
    Ok(models)
}

/// Asks Claude Code for its models, unless the same version has answered for the selected account
/// within a day. It makes no model request.
pub(crate) async fn refresh(roster: &Roster) -> Result<()> {
    let account = roster.select(None).await?.account;
    let cli = roster.claude().locate().await?.version.to_string();
    let now = clock::to_unix(SystemTime::now());
    let is_fresh = |stored: StoredModels| {
        (&stored.cli, &*stored.account) == (&cli, &*account.name)
            && stored.asked_at.abs_diff(now) < FRESH_SECONDS
    };
    if load(roster).await?.is_some_and(is_fresh) {
        return Ok(());
    }
    let listed = roster.claude().models(&account).await?;
    let models = OfferedModel::distinct(&listed).map(|(id, model)| Offer::of(id, model)).collect();
    let stored = StoredModels {
        version: FORMAT,
        cli,
        account: account.name.to_string(),
        asked_at: now,
        models,
    };
    with_file(roster, move |path| private::replace(&path, &serde_json::to_vec(&stored)?))
        .await?
        .map_err(|error| Error::io(format_args!("write {FILE_NAME}"), error))
}

async fn load(roster: &Roster) -> Result<Option<StoredModels>> {
    let bytes = with_file(roster, fs::read).await?.unwrap_or_default();
    Ok(serde_json::from_slice(&bytes).ok().filter(|stored: &StoredModels| stored.version == FORMAT))
}

async fn with_file<T: Send + 'static>(
    roster: &Roster,
    work: impl FnOnce(PathBuf) -> T + Send + 'static,
) -> Result<T> {
    let path = roster.claude().config().home_dir()?.join(FILE_NAME);
    let outcome = tokio::task::spawn_blocking(move || work(path)).await;
    outcome.map_err(|error| Error::io(format_args!("use {FILE_NAME}"), error.into()))
}

impl Offer {
    fn of(id: &str, model: &OfferedModel) -> Self {
        let mut levels = BTreeMap::new();
        if let Some(efforts) = &model.effort_levels {
            levels.insert("minimal".to_owned(), None);
            levels.extend(
                Effort::ALL
                    .iter()
                    .map(Effort::to_string)
                    .map(|level| (level.clone(), efforts.contains(&level).then_some(level))),
            );
        }
        // Pi would otherwise send a budget, which new models refuse.
        let guess =
            model.effort_levels.is_some() || tether_core::model::Model::of(id).takes_adaptive;
        let adaptive_thinking = model.adaptive_thinking.unwrap_or(guess);
        if adaptive_thinking && model.thinking_off != Some(true) {
            levels.insert("off".to_owned(), None);
        }
        Self {
            id: id.to_owned(),
            name: model.title().to_owned(),
            context_window: model.context_window.unwrap_or(CONTEXT_WINDOW),
            max_tokens: model.max_output_tokens.unwrap_or(MAX_TOKENS),
            adaptive_thinking,
            thinking_level_map: levels,
        }
    }
}

#[cfg(test)]
mod tests {
    use tether_claude::Config;

    use super::*;

    #[tokio::test]
    async fn the_first_format_still_reads_and_a_torn_file_is_none() {
        let home = tempfile::tempdir().unwrap();
        let roster = Roster::new(Config::new().home(home.path()));
        let known = ["claude-opus-5-5".to_owned()];
        let fixture = include_str!("../fixtures/pi-models-v1.json");

        fs::write(home.path().join(FILE_NAME), fixture).unwrap();
        let models = stored(&roster, &known).await.unwrap();
        assert_eq!(models.iter().map(|m| &m.id).collect::<Vec<_>>(), ["claude-sonnet-9"]);

        fs::write(home.path().join(FILE_NAME), &fixture[..40]).unwrap();
        assert_eq!(stored(&roster, &known).await.unwrap(), []);
    }
}
