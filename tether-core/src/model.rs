//! What tether knows of each model: one record, found by any spelling of its name.
//!
//! This is public for tether's own crates, and is not stable.

mod price;
mod table;

pub use self::price::Price;
use crate::Effort;

/// The window of the models that take a million tokens.
pub const LONG_WINDOW: u64 = 1_000_000;

/// Claude Code's aliases, each with its family unless the plan or a setting chooses that.
const ALIASES: [(&str, Option<Family>); 7] = [
    ("fable", Some(Family::Fable)),
    ("opus", Some(Family::Opus)),
    ("sonnet", Some(Family::Sonnet)),
    ("haiku", Some(Family::Haiku)),
    ("default", None),
    ("best", None),
    ("opusplan", None),
];

named! {
    /// A line of models. Some windows of a plan cover only one.
    pub enum Family {
        /// Fable, and Mythos.
        Fable,
        /// Opus.
        Opus,
        /// Sonnet.
        Sonnet,
        /// Haiku.
        Haiku,
    }
}

impl Family {
    /// The family of an id or an alias, unless the name leaves it open, as `default` does.
    pub fn of(name: &str) -> Option<Self> {
        let name = plain_name(name).replace("mythos", "fable");
        match ALIASES.iter().find(|(alias, _)| *alias == name) {
            Some((_, family)) => *family,
            None => Self::ALL.iter().copied().find(|family| name.contains(family.as_str())),
        }
    }

    /// The one family that a window of the plan covers, unless it covers all.
    pub fn of_window(window: &str) -> Option<Self> {
        match window {
            "seven_day_overage_included" => Some(Self::Fable),
            window => Self::of(window),
        }
    }

    /// Whether a limit on this family can apply to the model called `name`.
    pub(crate) fn may_include(self, name: &str) -> bool {
        Self::of(name).is_none_or(|family| family == self)
    }
}

/// The end of a model's service.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "it is over, or it is not")]
pub enum Retirement {
    /// It had ended when the table was written.
    Past,
    /// It ends at this time, in RFC 3339.
    At(&'static str),
}

/// What the Messages API takes of one model, and what it does when it is told nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Model {
    /// Its family, which can have a week of its own.
    pub family: Family,
    version: (u8, u8),
    /// Whether the table lacks this model, so that the rest is copied from its nearest predecessor.
    /// A guess chooses defaults, but is no reason to refuse or drop what the host has asked for.
    pub is_guess: bool,
    /// The context window that a plan includes, in tokens.
    pub window: u64,
    /// The most tokens in a reply.
    pub output_cap: u32,
    /// Its list price, if Anthropic has published one.
    pub price: Option<Price>,
    /// The tokens of the shortest prefix that the prompt cache keeps.
    pub cache_minimum: u32,

    /// Whether it thinks when the request has no `thinking`.
    pub thinks_by_default: bool,
    /// Whether it takes a thinking budget.
    pub takes_budget: bool,
    /// Whether it takes adaptive thinking.
    pub takes_adaptive: bool,
    /// Whether it takes thinking only between tools.
    pub takes_between_tools: bool,
    /// The highest effort at which thinking can be off, if it can at all.
    pub thinking_off_up_to: Option<Effort>,
    /// Whether a thinking block counts only under the prefix that it was made under.
    pub binds_thinking: bool,

    /// The API's default effort, if the model has levels.
    pub default_effort: Option<Effort>,
    /// The effort that Claude Code picks by itself, where that is another.
    pub cli_effort: Option<Effort>,
    /// Whether it takes a change of effort as a message, which keeps the prompt cache.
    pub takes_effort_messages: bool,

    /// Whether it takes `temperature`, `top_p` and `top_k`.
    pub takes_sampling: bool,
    /// Whether it takes `temperature` and `top_p` together.
    pub takes_temperature_with_top_p: bool,
    /// Whether it takes a `tool_choice` that forces a call.
    pub takes_forced_tool: bool,
    /// Whether it takes an output format and strict tools.
    pub takes_output_format: bool,
    /// Whether it takes computer use as a single tool, and not only as a toolset.
    pub takes_computer_tool: bool,
    /// Whether it takes `defer_loading`.
    pub takes_deferred_tools: bool,
    /// Whether it takes `inference_geo`.
    pub takes_region: bool,
    /// Whether it takes a task budget.
    pub takes_task_budget: bool,
    /// Whether it takes `speed`.
    pub has_fast_mode: bool,
    /// Whether it takes system messages in the middle of a conversation.
    pub takes_system_messages: bool,
}

impl Model {
    /// The record for an id in any spelling. An alias is taken for the newest model of its family,
    /// until Claude Code has said what it means.
    pub fn of(name: &str) -> Self {
        let family = Family::of(name);
        let newest_first = || {
            let family = family.unwrap_or(Family::Sonnet);
            table::MODELS.iter().filter(move |model| model.family == family)
        };
        if is_alias(name) {
            return newest_first().next().copied().unwrap_or(table::UNNAMED);
        }
        let version = version_of(&plain_name(name));
        match newest_first().find(|model| Some(model.version) <= version) {
            Some(model) if (Some(model.family), Some(model.version)) == (family, version) => *model,
            Some(model) => {
                Self { is_guess: true, default_effort: None, cli_effort: None, ..*model }
            }
            None => table::UNNAMED,
        }
    }

    /// The id and the record of each numbered model in the table, from the newest of each family.
    pub fn all() -> impl Iterator<Item = (String, Self)> {
        table::MODELS.into_iter().filter(|model| model.version != table::PREVIEW).map(|model| {
            let id = match (model.family, model.version) {
                (family, (3, 0)) => format!("claude-3-{family}"),
                (family, (3, minor)) => format!("claude-3-{minor}-{family}"),
                (family, (major @ 5.., 0)) => format!("claude-{family}-{major}"),
                (family, (major, minor)) => format!("claude-{family}-{major}-{minor}"),
            };
            (id, model)
        })
    }

    /// Its [`price`](Self::price), unless that is only its predecessor's.
    pub fn list_price(&self) -> Option<Price> {
        self.price.filter(|_| !self.is_guess)
    }

    /// Whether Anthropic has retired it, or has named a day for that.
    pub fn retirement(&self) -> Option<Retirement> {
        let is_it = |(family, version, _): &&(Family, (u8, u8), Retirement)| {
            !self.is_guess && (*family, *version) == (self.family, self.version)
        };
        table::RETIREMENTS.iter().find(is_it).map(|(.., retirement)| *retirement)
    }

    /// Whether it can think at all.
    pub fn can_think(&self) -> bool {
        self.takes_budget || self.takes_adaptive
    }
}

/// Whether only Claude Code can say which model `name` means.
pub fn is_alias(name: &str) -> bool {
    let name = plain_name(name);
    ALIASES.iter().any(|(alias, _)| *alias == name)
}

/// `name` without a suffix such as `[1m]`.
pub fn without_suffix(name: &str) -> &str {
    name.split_once('[').map_or(name, |(name, _)| name)
}

/// The window of the model `id`, for a host that has called it `named`.
pub fn window(named: &str, id: &str) -> u64 {
    if named.to_ascii_lowercase().ends_with("[1m]") { LONG_WINDOW } else { Model::of(id).window }
}

/// Whether a call that names `named` can mean the model `answered`.
pub(crate) fn can_mean(named: &str, answered: &str) -> bool {
    let (named, answered) = (plain_name(named), plain_name(answered));
    let is_same_family = Family::of(&named).is_none_or(|family| family.may_include(&answered));
    // An alias names no version, and nor does a cloud provider's own name for a model.
    is_same_family && version_of(&named).is_none_or(|it| Some(it) == version_of(&answered))
}

/// Claude Code ignores the case of a name.
fn plain_name(name: &str) -> String {
    without_suffix(name).to_ascii_lowercase()
}

fn version_of(plain_name: &str) -> Option<(u8, u8)> {
    let (_, rest) = plain_name.split_once("claude-")?;
    if rest.starts_with("mythos-preview") {
        return Some(table::PREVIEW);
    }
    // A date does not fit a byte, so it is passed over.
    let mut numbers = rest.split(['-', '@']).filter_map(|word| word.parse().ok());
    Some((numbers.next()?, numbers.next().unwrap_or(0)))
}

#[cfg(test)]
mod tests;
