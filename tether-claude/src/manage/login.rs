//! Claude Code's own login flow, and what it says of a login.
//!
//! tether shows the CLI's link and hands back the code that the user pastes. The credentials go
//! from the service to the CLI, and tether never sees them.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tether_core::{Account, Error, ErrorKind, Json, Remedy, Result};

use crate::cli::invocation::{Invocation, Printed, promptly};
use crate::{Claude, Dialog};

/// How long a login waits for the user, unless the host says.
pub const TIMEOUT: Duration = Duration::from_secs(10 * 60);

const MAX_CODE_BYTES: usize = 4096;
const FIRST_QUESTION: &str = "If the page shows a code, paste it here:";
const SECOND_QUESTION: &str = "That code was not accepted. Paste all of it, with the part after #:";

/// How to log in. The default is a Claude subscription, with the form left blank.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Method {
    /// The address to fill in on the login page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<String>,
    /// Whether to log in through the organization's single sign-on.
    pub sso: bool,
    /// Whether to log in to the Anthropic Console, which bills every token.
    pub console: bool,
}

impl Method {
    pub(crate) fn check(&self) -> Result<()> {
        let is_address = |text: &&String| {
            let is_odd = |c: char| c.is_whitespace() || c.is_control();
            text.contains('@') && !text.starts_with('-') && !text.contains(is_odd)
        };
        match self.email.as_ref().filter(|text| !is_address(text)) {
            Some(text) => Err(Error::invalid(format!(
                "{text:?} is not an email address; give one such as ada@example.com"
            ))),
            None => Ok(()),
        }
    }
}

/// Who pays for the requests of a login.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Payer {
    /// A Claude subscription.
    Subscription,
    /// The subscription behind a token in the environment, which outranks every login.
    #[strum(to_string = "token from the environment")]
    Token,
    /// An API key or a Console account, by the token.
    #[strum(to_string = "API billing")]
    Api,
    /// A cloud provider or a gateway, by the token.
    #[strum(to_string = "cloud provider")]
    Provider,
    /// The CLI has named a kind of login that tether does not know.
    Unknown,
}

impl Payer {
    /// Whether a plan covers the requests.
    pub fn has_plan(self) -> bool {
        matches!(self, Self::Subscription | Self::Token)
    }
}

/// A login, as `claude auth status` describes it. What it leaves out is `None`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Login {
    /// Who pays.
    pub payer: Payer,
    /// The user's address.
    pub email: Option<String>,
    /// The name of the organization.
    pub organization: Option<String>,
    /// The kind of subscription, such as `max`.
    pub plan: Option<String>,
}

impl Login {
    fn from_status(status: &Json) -> Self {
        let text = |key| status.str(key).map(str::to_owned);
        let payer = match status.str("authMethod") {
            _ if status.str("apiProvider").is_some_and(|name| name != "firstParty") => {
                Payer::Provider
            }
            _ if status.str("apiKeySource").is_some_and(|source| source != "none") => Payer::Api,
            Some("api_key" | "api_key_helper") => Payer::Api,
            Some("claude.ai") => Payer::Subscription,
            Some("oauth_token") => Payer::Token,
            _ => Payer::Unknown,
        };
        let (email, organization) = (text("email"), text("orgName"));
        Self { payer, email, organization, plan: text("subscriptionType") }
    }
}

impl fmt::Display for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let payer = self.plan.as_ref().map_or(String::new(), |plan| format!("{plan} "));
        let payer = format!("{payer}{}", self.payer);
        let parts = [self.email.as_deref(), self.organization.as_deref(), Some(&payer)];
        f.pad(&parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

/// Asks the CLI for the login of `account`. Never poll this: a run can disturb a refresh.
pub(crate) async fn status(claude: &Claude, account: &Account) -> Result<Option<Login>> {
    // Calls load no settings, so a key in the user's must not decide the answer.
    let mut invocation = claude.invoke(account, &["--setting-sources=", "auth", "status"]).await?;
    let (exit, output) = promptly("`claude auth status`", invocation.finish()).await?;
    let status = output.parse::<Json>().unwrap_or_default();
    let logged_in = status.get("loggedIn").and_then(Json::as_bool).ok_or_else(|| {
        let fault = invocation.explain(exit);
        let message = format!("`claude auth status` gave no status ({fault}); reinstall it");
        Error::new(ErrorKind::Protocol, message)
    })?;
    Ok(logged_in.then(|| Login::from_status(&status)))
}

pub(crate) async fn log_out(claude: &Claude, account: &Account) -> Result<()> {
    let mut invocation = claude.invoke(account, &["auth", "logout"]).await?;
    let (exit, _) = promptly("`claude auth logout`", invocation.finish()).await?;
    if exit.success() {
        return Ok(());
    }
    let (name, fault) = (&account.name, invocation.explain(exit));
    let message = format!("account {name:?} was not logged out ({fault}); retry, or do not revoke");
    Err(Error::new(ErrorKind::Exited, message))
}

/// Runs the flow to its end. Only [`status`] can say whether it has left a login.
pub(crate) async fn log_in(
    claude: &Claude,
    account: &Account,
    method: &Method,
    dialog: &dyn Dialog,
    limit: Duration,
) -> Result<()> {
    method.check()?;
    let mut args = vec!["auth", "login", if method.console { "--console" } else { "--claudeai" }];
    args.extend(method.email.iter().flat_map(|email| ["--email", email]));
    args.extend(method.sso.then_some("--sso"));
    let mut invocation = claude.invoke(account, &args).await?;
    let outcome =
        tokio::time::timeout(limit, converse(&mut invocation, &account.name, dialog)).await;
    invocation.stop().await;
    outcome.unwrap_or_else(|_| {
        let fault = format!("was not completed in {}", humantime::format_duration(limit));
        Err(unfinished(ErrorKind::Timeout, &account.name, &fault))
    })
}

async fn converse(invocation: &mut Invocation, name: &str, dialog: &dyn Dialog) -> Result<()> {
    let (mut question, mut has_link, mut code) = (None, false, String::new());
    loop {
        // The browser can complete the login while the question is still open.
        let answer = async {
            match &mut question {
                Some(open) => open.await,
                None => std::future::pending().await,
            }
        };
        let said = tokio::select! {
            biased;
            said = invocation.next() => said?,
            answer = answer => {
                let answer: Result<Option<String>> = answer;
                let cancelled = || unfinished(ErrorKind::Cancelled, name, "was cancelled");
                code = answer?.ok_or_else(cancelled)?.trim().to_owned();
                question = (!is_code(&code)).then(|| dialog.ask(SECOND_QUESTION));
                if question.is_none() {
                    invocation.send(&code).await;
                }
                continue;
            }
        };
        match said {
            Printed::Stdout(line) | Printed::Stderr(line) if line.contains("Invalid code") => {
                question.get_or_insert_with(|| dialog.ask(SECOND_QUESTION));
            }
            Printed::Stdout(line) if !has_link => {
                if let Some(url) = link_in(&line) {
                    dialog.link(&format!("Log in to account {name:?} on this page:"), url).await;
                    (question, has_link) = (Some(dialog.ask(FIRST_QUESTION)), true);
                }
            }
            Printed::Exit(exit) if exit.success() => return Ok(()),
            Printed::Exit(exit) => {
                code.split('#').filter(|part| !part.is_empty()).for_each(|p| invocation.conceal(p));
                let fault = format!("failed ({})", invocation.explain(exit));
                return Err(unfinished(ErrorKind::SignedOut, name, &fault));
            }
            _ => {}
        }
    }
}

fn is_code(text: &str) -> bool {
    (1..=MAX_CODE_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

/// The link ends at a control character too, since a terminal hyperlink may wrap it.
fn link_in(line: &str) -> Option<&str> {
    line[line.find("https://")?..].split(|c: char| c.is_whitespace() || c.is_control()).next()
}

pub(crate) fn unfinished(kind: ErrorKind, name: &str, fault: &str) -> Error {
    Error::new(kind, format!("the login of account {name:?} {fault}; start again"))
        .with_remedy(Remedy::log_in(name))
}
