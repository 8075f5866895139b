//! The CLI that a request is fitted to.

use tether_core::{Effort, Json};

use super::caching::Habit;
use crate::cli::Mode;
use crate::{CEILING, Claude, Config, Version};

/// The oldest CLI that is known to send changes of tools and `tool_reference` blocks.
pub(crate) const LATE_TOOLS: Version = Version::new(2, 1, 321);

/// One CLI, in one mode and with the host's settings.
#[derive(Debug, Clone)]
pub(crate) struct Target {
    pub(crate) version: Version,
    pub(crate) mode: Mode,
    /// The effort in the host's Claude settings.
    pub(crate) effort: Option<Effort>,
    /// The fields that the host has the CLI add to each request, by a variable.
    pub(crate) own_body: Json,
    pub(crate) habit: Habit,
}

impl Target {
    /// The newest tested CLI in print mode, with no settings.
    pub(crate) fn newest() -> Self {
        let habit = Habit::new(&Claude::new(Config::new()), &CEILING);
        Self { version: CEILING, mode: Mode::Print, effort: None, own_body: Json::NULL, habit }
    }
}
