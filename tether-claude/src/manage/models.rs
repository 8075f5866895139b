//! The models that an account can use, as Claude Code and its catalog report them.
//!
//! tether has no list of its own, so a new model needs no release.

mod catalog;

use std::collections::HashSet;
use std::fmt;

use serde::Serialize;
use tether_core::model::{window, without_suffix};
use tether_core::{Account, Json, Result};

use crate::Claude;
use crate::cli::Greeting;
use crate::cli::claude::unblock;
use crate::manage::table::{self, cell};
use crate::stream::wire::Control;

/// The models of one account: first those that the CLI offers, then the rest of its catalog.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Models {
    /// One for each name. Several names can mean the same model.
    pub models: Vec<Model>,
}

/// One model. What Claude Code has not reported is `None`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Model {
    /// What a request calls it: an alias such as `sonnet`, or an id.
    pub name: String,
    /// The id that the name stands for.
    pub id: Option<String>,
    /// Its name for people.
    pub display_name: Option<String>,
    /// What it is good for. This can also say that it is billed beyond the plan.
    pub description: Option<String>,
    /// Whether Claude Code says that it runs only on usage credits, on this account.
    pub needs_credits: bool,
    /// The effort levels that it takes, from low to high.
    pub effort_levels: Option<Vec<String>>,
    /// Whether it decides for itself how much to think.
    pub adaptive_thinking: Option<bool>,
    /// Whether thinking can be turned off.
    pub thinking_off: Option<bool>,
    /// The most tokens of input.
    pub context_window: Option<u64>,
    /// The most tokens in a reply.
    pub max_output_tokens: Option<u64>,
}

/// Lists the models. This starts the CLI once, and makes no model request.
pub async fn list(claude: &Claude, account: &Account) -> Result<Models> {
    let greeting =
        claude.inquire("list its models", account, Control::Initialize { host: None }).await?;
    let offered = greeting.get("models").and_then(Json::as_array).unwrap_or_default();
    let mut models: Vec<_> = offered.iter().filter_map(Model::offered).collect();

    // The catalog has a model's largest window, which may need credits.
    for model in &mut models {
        let named = model.id.as_ref().unwrap_or(&model.name);
        model.context_window = Some(window(named, model.plain_id()));
    }

    let profile = claude.profile(account);
    for listed in
        unblock(move || Ok(profile.as_deref().map(catalog::read))).await?.unwrap_or_default()
    {
        let mut is_offered = false;
        for model in models.iter_mut().filter(|model| model.plain_id() == listed.name) {
            (model.max_output_tokens, is_offered) = (listed.max_output_tokens, true);
        }
        models.extend((!is_offered).then_some(listed));
    }
    let greeting: Greeting = greeting.decode().unwrap_or_default();
    for model in &mut models {
        model.needs_credits = greeting.needs_credits(model.plain_id());
    }
    Ok(Models { models })
}

impl Models {
    /// Each id once, with the first entry that means it. An alias that is not resolved has none.
    pub fn distinct(&self) -> impl Iterator<Item = (&str, &Model)> {
        let mut seen = HashSet::new();
        let resolved = self.models.iter().filter_map(|model| Some((model.id.as_deref()?, model)));
        resolved.filter(move |(id, _)| seen.insert(*id))
    }
}

impl Model {
    /// Its name in a list of ids, where that of an alias, such as "Default", would say nothing.
    pub fn title(&self) -> &str {
        let id = self.id.as_ref().unwrap_or(&self.name);
        self.display_name.as_ref().filter(|_| self.name == *id).unwrap_or(id)
    }

    fn offered(entry: &Json) -> Option<Self> {
        let text = |key| entry.str(key).map(str::to_owned);
        let flag = |key| entry.get(key).and_then(Json::as_bool);
        Some(Self {
            name: text("value")?,
            id: text("resolvedModel"),
            display_name: text("displayName"),
            description: text("description"),
            effort_levels: entry.get("supportedEffortLevels").and_then(|list| list.decode().ok()),
            adaptive_thinking: flag("supportsAdaptiveThinking"),
            thinking_off: flag("supportsThinkingOff"),
            ..Self::default()
        })
    }

    /// The id without a suffix such as `[1m]`.
    fn plain_id(&self) -> &str {
        without_suffix(self.id.as_ref().unwrap_or(&self.name))
    }
}

impl fmt::Display for Models {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tokens = |count: u64| match count {
            _ if count.is_multiple_of(1_000_000) => format!("{}M", count / 1_000_000),
            _ if count.is_multiple_of(1_000) => format!("{}k", count / 1_000),
            _ => count.to_string(),
        };
        let row = |model: &Model| {
            [
                model.name.clone(),
                cell(model.id.as_ref()),
                cell(model.context_window.map(tokens)),
                cell(model.max_output_tokens.map(tokens)),
                if model.needs_credits { "credits only" } else { "" }.into(),
                cell(model.effort_levels.as_ref().map(|levels| levels.join(" "))),
                cell(model.description.as_ref().or(model.display_name.as_ref())),
            ]
        };
        let header = ["NAME", "ID", "CONTEXT", "OUTPUT", "BILLING", "EFFORT", "DESCRIPTION"];
        table::write(f, header, self.models.iter().map(row))
    }
}
