//! Claude Code settings that are not tether's to choose: an organisation's, and the user's proxy.
//!
//! A value may be a credential, so only names are looked at.

use std::fs::File;

use tether_core::{Account, Json, Result};

use crate::Claude;
use crate::cli::greeting::CREDENTIALS;
use crate::cli::{environment, pins};
use crate::stream::wire::{CliSettings, Control, SettingsSource};

const MODEL_SETTINGS: [&str; 3] = ["availableModels", "fallbackModel", "modelOverrides"];
const PROXIES: [&str; 4] = ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"];

/// What an organisation's managed settings do to a call. They outrank all that tether sets, and
/// tether leaves them in force.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Policy {
    /// One sentence for each way in which it changes a call.
    pub(crate) findings: Vec<String>,
    /// The settings and variables that it sets.
    pub(super) names: Vec<String>,
    /// Whether it comes from the service. The CLI fetches it only while it has no base URL.
    pub is_served: bool,
}

impl Policy {
    /// Starts the CLI to ask. It makes no model request.
    pub async fn of(claude: &Claude, account: &Account) -> Result<Self> {
        let answer = claude.inquire("read its settings", account, Control::GetSettings).await?;
        Ok(Self::read(&answer.decode().unwrap_or_default()))
    }

    pub(crate) fn read(answer: &CliSettings) -> Self {
        let managed =
            answer.sources.iter().find(|it| it.source.as_deref() == Some("policySettings"));
        let Some(SettingsSource { settings, .. }) = managed else { return Self::default() };
        let names =
            |key| settings.get(key).into_iter().flat_map(Json::fields).map(|(name, _)| name);
        let set = |keys: &[&'static str]| -> Vec<_> {
            keys.iter().copied().filter(|key| settings.get(key).is_some()).collect()
        };
        let (mut keys, variables): (Vec<_>, Vec<_>) = names("env")
            .filter(|name| environment::matters(name))
            .partition(|it| CREDENTIALS.contains(it));
        keys.extend(set(&["apiKeyHelper"]));
        let findings = [
            (keys, "supply a key, which then pays in place of the login"),
            (variables, "set variables that can change what is sent, or how often"),
            (names("hooks").collect(), "run hooks, whose output can reach the model"),
            (set(&MODEL_SETTINGS), "can replace the model that a call names"),
        ];
        let findings = findings.into_iter().filter(|(names, _)| !names.is_empty());
        let findings = findings.map(|(names, effect)| {
            let names = names.join(", ");
            format!("Your organisation's managed settings {effect} ({}).", names.escape_debug())
        });
        let is_served = settings.fields().next().is_some()
            && answer.served_settings_state.as_deref().is_none_or(|state| state == "ok");
        let names = names_in(settings).map(str::to_owned).collect();
        Self { findings: findings.collect(), names, is_served }
    }
}

/// The names of these settings, and of the variables that they set.
pub(super) fn names_in(settings: &Json) -> impl Iterator<Item = &str> {
    settings.fields().chain(settings["env"].fields()).map(|(name, _)| name)
}

/// A sentence on each of the account's own settings that calls do without. This blocks.
pub(crate) fn ignored_settings(claude: &Claude, account: &Account) -> Vec<String> {
    bypassed_proxy(claude, account).into_iter().chain(claude.overruled_variables(account)).collect()
}

/// A sentence on a proxy that only the account's own settings name, which no call reads.
fn bypassed_proxy(claude: &Claude, account: &Account) -> Option<String> {
    let config = claude.config();
    let explicit = config.settings.as_ref().and_then(|settings| settings.get("env"));
    let is_set = |name: &&str| {
        config.environment.variable(name).is_some_and(|value| !value.is_empty())
            || explicit.is_some_and(|env| env.get(name).is_some())
    };
    if PROXIES.iter().any(is_set) {
        return None;
    }
    let path = claude.profile(account)?.join("settings.json");
    let names = File::open(&path).and_then(pins::variables_in).ok()?;
    let name = PROXIES.iter().find(|proxy| names.iter().any(|name| name == *proxy))?;
    Some(format!(
        "{name} is set only in {}, which calls do not load, so they bypass that proxy. Set it in \
         the environment too.",
        path.display(),
    ))
}
