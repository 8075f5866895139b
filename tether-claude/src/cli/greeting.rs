//! What the CLI says as it starts: who pays, and which models need credits.

use serde::Deserialize;
use tether_core::model::{Family, without_suffix};
use tether_core::{Account, Error, ErrorKind, Remedy, Result};

use crate::Claude;
use crate::cli::Policy;
use crate::stream::wire::Lenient;

pub(super) const LOGIN_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
/// The variables and the setting that give the CLI a credential in place of its login.
pub(super) const CREDENTIALS: [&str; 4] =
    ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", LOGIN_TOKEN, "apiKeyHelper"];
/// The variables that choose a cloud provider start like this.
const PROVIDER_SWITCH: &str = "CLAUDE_CODE_USE_";

/// The CLI's answer to `initialize`. It names where a credential comes from, and holds none.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Greeting {
    models: Vec<OfferedModel>,
    account: Login,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OfferedModel {
    value: Lenient<String>,
    resolved_model: Lenient<String>,
    description: Lenient<String>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Login {
    subscription_type: Lenient<String>,
    api_key_source: Lenient<String>,
    token_source: Lenient<String>,
    api_provider: Lenient<String>,
}

impl Greeting {
    /// Whether a model, by id or alias, runs only on usage credits. The CLI says that only in words,
    /// and for Fable on Pro it names only the plan.
    pub fn needs_credits(&self, model: &str) -> bool {
        let is_it = |name: &Lenient<String>| name.as_deref().map(without_suffix) == Some(model);
        let listed = self.models.iter().filter(|it| is_it(&it.value) || is_it(&it.resolved_model));
        let mut descriptions = listed.filter_map(|it| it.description.as_deref());
        let is_pro = self.account.subscription_type.as_deref() == Some("Claude Pro");
        descriptions.any(|it| it.to_lowercase().contains("requires usage credits"))
            || (is_pro && Family::of(model) == Some(Family::Fable))
    }

    /// Whether the CLI runs on a stored login to a plan, whose use it can look up.
    pub(crate) fn has_plan(&self) -> bool {
        self.account.subscription_type.is_some()
    }
}

impl Claude {
    /// Refuses a CLI that would not bill the login of `account`, unless the host or its organisation
    /// has chosen that. A script that starts the CLI can give it a credential. This blocks.
    pub fn check_payer(
        &self,
        account: &Account,
        greeting: &Greeting,
        policy: &Policy,
    ) -> Result<()> {
        let Login { api_key_source, token_source, api_provider, .. } = &greeting.account;
        let managed = policy.names.iter().map(String::as_str);
        let chosen = Vec::from_iter(self.config().named_settings().chain(managed));
        let provider = api_provider.as_deref().filter(|provider| {
            !matches!(*provider, "firstParty" | "gateway")
                && !chosen.iter().any(|name| name.starts_with(PROVIDER_SWITCH))
        });
        let mut sources = [api_key_source, token_source].into_iter().filter_map(|it| it.as_deref());
        let credential = sources.find(|source| {
            let is_the_login = *source == LOGIN_TOKEN && self.unwanted_token(account).is_none();
            CREDENTIALS.contains(source) && !chosen.contains(source) && !is_the_login
        });
        let Some(payer) = provider.or(credential) else { return Ok(()) };
        let message = format!(
            "Claude Code would bill {payer:?}, and not the login of account {:?}, so nothing was \
             sent. Remove that from the script that starts it, or pass its variable on by name",
            account.name,
        );
        Err(Error::new(ErrorKind::Config, message).with_remedy(Remedy::PassEnv))
    }

    /// Whether the host has chosen a credential that pays in place of the login, as a key does.
    pub fn has_chosen_key(&self) -> bool {
        self.config()
            .named_settings()
            .any(|name| name != LOGIN_TOKEN && CREDENTIALS.contains(&name))
    }

    /// The variable for a plan's token, if the host has not chosen that and it would displace a stored
    /// login. With no login to displace, such a token is the login. This blocks.
    pub fn unwanted_token(&self, account: &Account) -> Option<&'static str> {
        let has_login = self.profile(account)?.join(".credentials.json").exists();
        let is_chosen = self.config().named_settings().any(|name| name == LOGIN_TOKEN);
        (has_login && !is_chosen).then_some(LOGIN_TOKEN)
    }
}

#[test]
fn a_payer_is_refused_unless_the_host_has_named_it() {
    use serde_json::json;
    for (login, name) in [
        (
            json!({"apiKeySource": "ANTHROPIC_API_KEY", "tokenSource": "claude.ai"}),
            Some("ANTHROPIC_API_KEY"),
        ),
        (json!({"tokenSource": "ANTHROPIC_AUTH_TOKEN"}), Some("ANTHROPIC_AUTH_TOKEN")),
        (json!({"apiProvider": "bedrock"}), Some("CLAUDE_CODE_USE_BEDROCK")),
        (json!({"apiKeySource": "/login managed key", "apiProvider": "firstParty"}), None),
    ] {
        let greeting = serde_json::from_value(json!({ "account": login })).expect("a greeting");
        let passes = |config: crate::Config| {
            let claude = Claude::new(config.environment([("", ""); 0]));
            claude.check_payer(&Account::default(), &greeting, &Policy::default()).is_ok()
        };
        assert_eq!(passes(crate::Config::new()), name.is_none(), "{login}");
        assert!(passes(crate::Config::new().pass_env(name)), "{login}");
        let env = json!({ "env": { name.unwrap_or_default(): "1" } });
        assert!(passes(crate::Config::new().settings(env)), "{login}");
    }
}
