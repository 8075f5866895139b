//! What the Messages API takes of a model, as far as its id tells.

use tether_core::Effort;

use crate::Cli;

pub(crate) const LONG_WINDOW: u64 = 1_000_000;

/// What the CLI's aliases are taken to mean, until it has said.
const NEWEST: (u8, u8) = (5, 5);
const ALIASES: [&str; 7] = ["sonnet", "opus", "haiku", "fable", "default", "best", "opusplan"];

/// A model's family and version. A version that is yet to come behaves as the newest does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Generation {
    family: Family,
    version: (u8, u8),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Family {
    Opus,
    Fable,
    Sonnet,
    Other,
}

/// A model's name without a suffix such as `[1m]`.
pub(crate) fn bare(model: &str) -> &str {
    model.split_once('[').map_or(model, |(name, _)| name)
}

/// Whether only the CLI can say which model this name means.
pub(crate) fn is_alias(model: &str) -> bool {
    ALIASES.contains(&bare(model))
}

/// The window that `cli` gives `model`, which the host has called `named`.
pub(crate) fn context_window(named: &str, model: &str, _: &Cli) -> u64 {
    let is_long =
        named.ends_with("[1m]") || Generation::of(model).is_some_and(|it| it.version >= (4, 7));
    if is_long { LONG_WINDOW } else { 200_000 }
}

impl Generation {
    /// `None` for a name that does not tell, such as a gateway's own.
    pub(crate) fn of(model: &str) -> Option<Self> {
        let name = bare(model);
        let family = match () {
            () if name.contains("opus") => Family::Opus,
            () if name.contains("fable") || name.contains("mythos") => Family::Fable,
            () if name.contains("sonnet") => Family::Sonnet,
            () => Family::Other,
        };
        if ALIASES.contains(&name) {
            return Some(Self { family, version: NEWEST });
        }
        // A date does not fit a byte.
        let (_, rest) = name.split_once("claude-")?;
        let mut numbers = rest.split(['-', '@']).filter_map(|word| word.parse().ok());
        Some(Self { family, version: (numbers.next()?, numbers.next().unwrap_or(0)) })
    }

    pub(crate) fn can_think(self) -> bool {
        self.version >= (3, 7)
    }

    pub(crate) fn takes_budget(self) -> bool {
        self.can_think() && self.version < (4, 7)
    }

    pub(crate) fn takes_adaptive(self) -> bool {
        self.version >= (4, 6)
    }

    pub(crate) fn thinks_by_default(self) -> bool {
        self.version >= (5, 0)
    }

    pub(crate) fn always_thinks(self) -> bool {
        self.family == Family::Fable || self.version >= (5, 5)
    }

    /// Whether a thinking block counts only under the prefix that it was made under. These models
    /// also take a change of effort as a message.
    pub(crate) fn binds_thinking(self) -> bool {
        self.version >= if self.family == Family::Fable { (5, 1) } else { (5, 5) }
    }

    /// The API's default effort, where the CLI has another.
    pub(crate) fn default_effort(self) -> Option<Effort> {
        (self.version == (4, 7)).then_some(Effort::High)
    }

    pub(crate) fn highest_effort_without_thinking(self) -> Effort {
        if self.family == Family::Opus && self.version >= (5, 0) {
            Effort::High
        } else {
            Effort::Max
        }
    }

    pub(crate) fn thinks_between_tools(self) -> bool {
        (self.family, self.version) == (Family::Sonnet, (5, 5))
    }

    pub(crate) fn takes_sampling(self) -> bool {
        self.version < (4, 7)
    }

    pub(crate) fn takes_temperature_with_top_p(self) -> bool {
        self.version < (4, 1)
    }

    /// This covers strict tools too.
    pub(crate) fn takes_output_format(self) -> bool {
        self.version >= (4, 1)
    }

    pub(crate) fn takes_deferred_tools(self) -> bool {
        self.version >= (4, 0)
    }

    pub(crate) fn takes_task_budget(self) -> bool {
        self.version >= (4, 7)
    }

    pub(crate) fn has_fast_mode(self) -> bool {
        self.family == Family::Opus && self.version >= (4, 6)
    }

    pub(crate) fn takes_system_messages(self) -> bool {
        self.version >= (4, 8) && (self.family, self.version) != (Family::Sonnet, (5, 0))
    }

    pub(crate) fn output_cap(self) -> u32 {
        match self.version {
            version if version >= (4, 6) => 128_000,
            (4, 0 | 1) if self.family == Family::Opus => 32_000,
            _ if self.can_think() => 64_000,
            _ => 8192,
        }
    }
}
