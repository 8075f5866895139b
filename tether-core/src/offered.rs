//! The models that a backend offers.

use std::collections::HashSet;

use serde::Serialize;

/// A model that an account can use. What the backend has not reported is `None`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct OfferedModel {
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

impl OfferedModel {
    /// Its name in a list of ids, where that of an alias, such as "Default", would say nothing.
    pub fn title(&self) -> &str {
        let id = self.id.as_ref().unwrap_or(&self.name);
        self.display_name.as_ref().filter(|_| self.name == *id).unwrap_or(id)
    }

    /// Each id among `models` once, with the first model that means it. An alias with no id is left out.
    pub fn distinct(models: &[Self]) -> impl Iterator<Item = (&str, &Self)> {
        let mut seen = HashSet::new();
        let resolved = models.iter().filter_map(|model| Some((model.id.as_deref()?, model)));
        resolved.filter(move |(id, _)| seen.insert(*id))
    }
}
