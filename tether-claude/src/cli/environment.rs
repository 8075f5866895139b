//! Which variables Claude Code gets.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use tether_core::{Account, Error, ErrorKind, Result};

/// Variables that start like this can change who pays, where requests go or what they hold.
const WITHHELD_PREFIXES: [&str; 9] = [
    "ANTHROPIC_",
    "CLAUDE",
    "DISABLE_INTERLEAVED_THINKING",
    "DISABLE_PROMPT_CACHING",
    "ENABLE_PROMPT_CACHING",
    "FALLBACK_FOR_ALL_PRIMARY_MODELS",
    "FORCE_PROMPT_CACHING",
    "MAX_THINKING_TOKENS",
    "MCP_TOOL_TIMEOUT",
];

/// These only find the user's login or a folder, reach the network, or protect the user's privacy.
const HARMLESS: [&str; 8] = [
    PROFILE,
    "CLAUDE_CODE_CERT_STORE",
    "CLAUDE_CODE_CLIENT_CERT",
    "CLAUDE_CODE_CLIENT_KEY",
    "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_GIT_BASH_PATH",
    "CLAUDE_CODE_TMPDIR",
];

const PROFILE: &str = "CLAUDE_CONFIG_DIR";

/// What turns Claude Code from an agent into a model.
const FIXED: [(&str, &str); 16] = [
    // One call is one request.
    ("CLAUDE_CODE_MAX_RETRIES", "0"),
    ("CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK", "1"),
    ("DISABLE_COMPACT", "1"),
    ("DISABLE_AUTO_COMPACT", "1"),
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    ("CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS", "0"),
    // The prompt is the host's.
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1"),
    ("CLAUDE_CODE_TOTAL_TOKENS_REMINDER", "off"),
    ("CLAUDE_CODE_SILENT_TURN_REMINDER", "0"),
    // So are the tools, under their own names and uncut.
    ("ENABLE_TOOL_SEARCH", "false"),
    ("ENABLE_CLAUDEAI_MCP_SERVERS", "false"),
    ("CLAUDE_AGENT_SDK_MCP_NO_PREFIX", "1"),
    ("MAX_MCP_OUTPUT_TOKENS", "10000000"),
    ("CLAUDE_CODE_MAX_MCP_DESCRIPTION_LENGTH", "1000000"),
    // The binary stays the one whose version was checked.
    ("DISABLE_AUTOUPDATER", "1"),
];

/// What keeps a request the one that the host asked for, unless the host passes its own value.
const DEFAULTS: [(&str, &str); 8] = [
    // On a subscription the SDK and the UI would ask a model for a title.
    ("CLAUDE_CODE_DISABLE_TERMINAL_TITLE", "1"),
    // The UI would tell the model of a scratch folder that differs in each process.
    ("CLAUDE_CODE_DISABLE_ARTIFACT", "1"),
    // Remote flags would change the tools between two launches. One of them streams arguments.
    ("DISABLE_GROWTHBOOK", "1"),
    ("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING", "1"),
    // The model is the one that was named, also if it is old or not found.
    ("CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP", "1"),
    ("CLAUDE_CODE_NO_MODEL_FALLBACK", "1"),
    // These are meant for the host. The CLI would keep a log, with the text of failed tools.
    ("DEBUG", ""),
    ("DEBUG_SDK", ""),
];

#[derive(Clone, Default)]
pub(crate) struct Environment {
    pub(crate) replaced: Option<Vec<(OsString, OsString)>>,
    pub(crate) passed: BTreeSet<OsString>,
}

impl Environment {
    fn inherited(&self) -> Vec<(OsString, OsString)> {
        self.replaced.clone().unwrap_or_else(|| std::env::vars_os().collect())
    }

    /// The profile of the user's own login.
    pub(crate) fn own_profile(&self) -> Option<PathBuf> {
        self.named_profile().or_else(|| Some(self.user_home()?.join(".claude")))
    }

    /// That profile, if the user has moved it.
    pub(crate) fn named_profile(&self) -> Option<PathBuf> {
        self.folder(PROFILE)
    }

    pub(crate) fn user_home(&self) -> Option<PathBuf> {
        self.folder(if cfg!(windows) { "USERPROFILE" } else { "HOME" })
    }

    fn folder(&self, name: &str) -> Option<PathBuf> {
        self.variable(name).filter(|path| !path.is_empty()).map(PathBuf::from)
    }

    pub(crate) fn variable(&self, wanted: &str) -> Option<OsString> {
        let Some(variables) = &self.replaced else { return std::env::var_os(wanted) };
        let found = variables.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|(_, value)| value.clone())
    }

    /// Whether the host has named this variable as one to pass on.
    pub(crate) fn is_passed(&self, name: &str) -> bool {
        self.passed.contains(OsStr::new(name))
    }

    /// The value of a variable that the host has passed on by name.
    pub(crate) fn passed_value(&self, name: &str) -> Option<String> {
        self.passed.get(OsStr::new(name))?;
        self.variable(name)?.into_string().ok().filter(|value| !value.is_empty())
    }

    /// Sets each of these variables, unless the host has passed its own.
    pub(crate) fn default_to(&self, command: &mut Command, variables: &[(&str, &str)]) {
        let unset = variables.iter().filter(|(name, _)| self.passed_value(name).is_none());
        command.envs(unset.copied());
    }

    fn withholds(&self, name: &OsStr) -> bool {
        is_risky(name) && !self.passed.contains(name)
    }

    pub(crate) fn withheld(&self) -> Vec<String> {
        self.names(|name| self.withholds(name))
    }

    /// The variables that would be withheld, had the host not passed them.
    #[cfg(feature = "manage")]
    pub(crate) fn let_through(&self) -> Vec<String> {
        self.names(|name| is_risky(name) && self.passed.contains(name))
    }

    fn names(&self, wanted: impl Fn(&OsStr) -> bool) -> Vec<String> {
        let set = self.inherited().into_iter().filter(|(_, value)| !value.is_empty());
        let names = set.map(|(name, _)| name).filter(|name| wanted(name));
        let names: BTreeSet<_> = names.map(|name| name.to_string_lossy().into_owned()).collect();
        names.into_iter().collect()
    }

    pub(crate) fn apply(&self, command: &mut Command, account: &Account) {
        let kept = self.inherited().into_iter().filter(|(name, _)| !self.withholds(name));
        command.env_clear().envs(kept);
        // Even naming the default profile would change where macOS looks for its login.
        if let Some(profile) = &account.profile {
            command.env(PROFILE, profile);
        }
    }

    /// Sets the fixed variables and `more`, none of which the host may have passed.
    pub(crate) fn fix(&self, command: &mut Command, more: &[(&str, &str)]) -> Result<()> {
        for (name, value) in FIXED.iter().chain(more) {
            if self.is_passed(name) {
                let message = format!("{name} cannot be passed on: tether has to set it itself");
                return Err(Error::new(ErrorKind::Config, message));
            }
            command.env(name, value);
        }
        self.default_to(command, &DEFAULTS);
        Ok(())
    }
}

/// Whether tether sets or withholds a variable.
pub(crate) fn matters(name: &str) -> bool {
    is_risky(name.as_ref()) || always_set().any(|ours| ours == name)
}

/// The variables that every CLI is given.
pub(crate) fn always_set<'a>() -> impl Iterator<Item = &'a str> {
    FIXED.into_iter().chain(DEFAULTS).map(|(name, _)| name)
}

/// Whether a variable has to have tether's value, whatever the host says.
pub(crate) fn is_fixed(name: &str) -> bool {
    FIXED.iter().any(|(fixed, _)| *fixed == name)
}

fn is_risky(name: &OsStr) -> bool {
    // Windows ignores case.
    let upper = name.to_string_lossy().to_ascii_uppercase();
    WITHHELD_PREFIXES.iter().any(|prefix| upper.starts_with(prefix))
        && !HARMLESS.contains(&upper.as_str())
}
