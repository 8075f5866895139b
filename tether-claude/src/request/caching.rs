//! Core's breakpoints, as Claude Code has to be told them.
//!
//! The CLI marks its first line, the prompt and the last block, or else nothing. It passes on any marker
//! that is on a block, and checks neither their number nor their order.

use std::collections::BTreeMap;

use semver::Version;
use tether_core::backend::Breakpoints;
use tether_core::{CacheLifetime, Notice, NoticeKind};

use crate::Claude;

const DISABLE: &str = "DISABLE_PROMPT_CACHING";
const FORCE_SHORT: &str = "FORCE_PROMPT_CACHING_5M";
const LIFETIME: &str = "CLAUDE_CODE_PROMPT_CACHE_TTL";
const END_LIFETIME: &str = "CLAUDE_CODE_MESSAGES_PROMPT_CACHE_TTL";
pub(crate) const SWITCHES: [&str; 4] = [DISABLE, FORCE_SHORT, LIFETIME, END_LIFETIME];
/// The oldest CLI that is known to take [`END_LIFETIME`].
const MIXES_LIFETIMES: Version = Version::new(2, 1, 321);

/// The values of the variables on caching. An empty one is unset.
pub(crate) type Switches = BTreeMap<&'static str, String>;

/// Markers on blocks, each under the number of blocks up to it.
pub(crate) type Markers = BTreeMap<usize, CacheLifetime>;

/// How one CLI caches when it is left to itself.
#[derive(Debug, Clone)]
pub(crate) struct Habit {
    /// What the host has passed on.
    switches: Switches,
    lifetime: CacheLifetime,
    mixes_lifetimes: bool,
}

/// One request's breakpoints. No lifetime in it is [`CacheLifetime::Default`].
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Caching {
    pub(crate) switches: Switches,
    /// The markers to put on blocks.
    pub(crate) blocks: Markers,
    /// The marker to put on the request, where the CLI marks nothing.
    pub(crate) end: Option<CacheLifetime>,
    pub(crate) notice: Option<Notice>,
}

impl Habit {
    pub(crate) fn new(claude: &Claude, version: &Version) -> Self {
        let config = claude.config();
        let given = |name| {
            let setting = config.settings.as_ref().and_then(|it| it["env"].str(name));
            setting.map(str::to_owned).or_else(|| config.environment.passed_value(name))
        };
        let switches = Switches::from(SWITCHES.map(|name| (name, given(name).unwrap_or_default())));
        let is_short = switches[LIFETIME] == "5m"
            || !switches[FORCE_SHORT].is_empty()
            || (switches[LIFETIME].is_empty() && claude.has_chosen_key());
        let lifetime = if is_short { CacheLifetime::FiveMinutes } else { CacheLifetime::OneHour };
        Self { switches, lifetime, mixes_lifetimes: *version >= MIXES_LIFETIMES }
    }

    pub(crate) fn caching(&self, breakpoints: &Breakpoints) -> Caching {
        let mut caching = Caching { switches: self.switches.clone(), ..Caching::default() };
        if *breakpoints == Breakpoints::default() {
            return caching;
        }
        let stated =
            |lifetime| if lifetime == CacheLifetime::Default { self.lifetime } else { lifetime };
        let (prompt, end) = (breakpoints.prompt.map(stated), breakpoints.end.map(stated));
        // Where the end cannot have a shorter lifetime than the prompt, nothing before it may.
        let least = prompt.filter(|_| !self.mixes_lifetimes).unwrap_or(CacheLifetime::FiveMinutes);
        let blocks = breakpoints.blocks.iter().map(|(at, it)| (*at, stated(*it).max(least)));
        caching.blocks = blocks.collect();
        let Some(prompt) = prompt else {
            caching.switches.insert(DISABLE, "1".into());
            return Caching { end, ..caching };
        };
        let shorter = end.filter(|end| *end < prompt).map_or("", CacheLifetime::as_str);
        for (name, value) in
            [(FORCE_SHORT, ""), (LIFETIME, prompt.as_str()), (END_LIFETIME, shorter)]
        {
            caching.switches.insert(name, value.into());
        }
        let message = format!(
            "Claude Code before {MIXES_LIFETIMES} takes one cache lifetime for a request, so all of \
             it is written for an hour."
        );
        let is_raised = !shorter.is_empty() && !self.mixes_lifetimes;
        Caching {
            notice: is_raised.then(|| Notice::new(NoticeKind::CacheLimited, message)),
            ..caching
        }
    }
}
