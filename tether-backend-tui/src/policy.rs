//! What the UI cannot be asked about: an organisation's policy, and whether a model needs credits.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tether_claude::Claude;
use tether_claude::cli::{Greeting, Policy};
use tether_core::model::Family;
use tether_core::{Account, Error, ErrorKind, Result};
use tokio::sync::Mutex;

use crate::command::BASE_URL;

/// Where an administrator puts a policy for the whole machine.
const MACHINE_POLICY: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

/// A plan or a policy can change while a host runs, but asking costs a start of the CLI.
const LIFETIME: Duration = Duration::from_mins(5);

/// What print mode has lately told of each account.
#[derive(Debug, Default)]
pub(crate) struct Inquiries {
    policies: Recent<Policy>,
    greetings: Recent<Greeting>,
}

impl Inquiries {
    /// The policy that the UI will be under. One that it would escape is an error.
    pub(crate) async fn policy(&self, claude: &Claude, account: &Account) -> Result<Policy> {
        // With a base URL of the user's own, no mode of the CLI is served a policy.
        let command = claude.command("", account);
        if command.get_envs().any(|(name, _)| name == BASE_URL)
            && tokio::fs::metadata(MACHINE_POLICY).await.is_err()
        {
            return Ok(Policy::default());
        }
        let ask = async {
            let policy = Policy::of(claude, account).await?;
            let message = "your organisation's managed settings come from the service, and Claude \
                           Code does not fetch them behind the TUI backend's relay; use the print \
                           backend";
            if policy.is_served { Err(Error::new(ErrorKind::Config, message)) } else { Ok(policy) }
        };
        self.policies.get(account, Instant::now(), ask).await
    }

    /// Whether the model with this id runs only on usage credits. Only Fable is known to.
    pub(crate) async fn needs_credits(
        &self,
        claude: &Claude,
        account: &Account,
        model: &str,
    ) -> Result<bool> {
        if Family::of(model) != Some(Family::Fable) {
            return Ok(false);
        }
        let greeting =
            self.greetings.get(account, Instant::now(), claude.greeting(account)).await?;
        Ok(greeting.needs_credits(model))
    }
}

#[derive(Debug, Default)]
struct Recent<T>(Mutex<HashMap<Arc<str>, (Instant, T)>>);

impl<T: Clone> Recent<T> {
    async fn get(
        &self,
        account: &Account,
        now: Instant,
        ask: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let mut known = self.0.lock().await;
        known.retain(|_, (asked_at, _)| now < *asked_at + LIFETIME);
        if let Some((_, answer)) = known.get(&account.name) {
            return Ok(answer.clone());
        }
        let answer = ask.await?;
        known.insert(account.name.clone(), (now, answer.clone()));
        Ok(answer)
    }
}

#[tokio::test]
async fn an_answer_is_asked_for_again_after_a_while() {
    let (recent, account, start) = (Recent::default(), Account::default(), Instant::now());
    let at = async |elapsed, answer| {
        recent.get(&account, start + elapsed, async { Ok(answer) }).await.ok()
    };
    assert_eq!(at(Duration::ZERO, "Pro").await, Some("Pro"));
    assert_eq!(at(LIFETIME / 2, "Max").await, Some("Pro"));
    assert_eq!(at(LIFETIME, "Max").await, Some("Max"));
}
