//! What the UI cannot be asked about: an organisation's policy, and whether a model needs credits.

use std::collections::HashMap;
use std::sync::Arc;

use tether_claude::{Claude, Policy};
use tether_core::{Account, Error, ErrorKind, Result};
use tokio::sync::Mutex;

use crate::command::BASE_URL;

/// Where an administrator puts a policy for the whole machine.
const MACHINE_POLICY: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

/// Each account's policy, as print mode has told it once.
#[derive(Debug, Default)]
pub(crate) struct Policies(Mutex<HashMap<Arc<str>, Policy>>);

impl Policies {
    /// The policy that the UI will be under. One that it would escape is an error.
    pub(crate) async fn of(&self, claude: &Claude, account: &Account) -> Result<Policy> {
        // With a base URL of the user's own, no mode of the CLI is served a policy.
        let command = claude.command("", account);
        if command.get_envs().any(|(name, _)| name == BASE_URL)
            && tokio::fs::metadata(MACHINE_POLICY).await.is_err()
        {
            return Ok(Policy::default());
        }
        let mut known = self.0.lock().await;
        if let Some(policy) = known.get(&account.name) {
            return Ok(policy.clone());
        }
        let policy = Policy::of(claude, account).await?;
        if policy.is_served() {
            let message = "your organisation's managed settings come from the service, and Claude \
                           Code does not fetch them behind the TUI backend's relay; use the print \
                           backend";
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok(known.entry(account.name.clone()).or_insert(policy).clone())
    }
}

/// Whether Fable runs only on usage credits on each account, as print mode has told it once. No other
/// model is known to, and asking costs a start.
#[derive(Debug, Default)]
pub(crate) struct Credits(Mutex<HashMap<Arc<str>, bool>>);

impl Credits {
    pub(crate) async fn are_needed(
        &self,
        claude: &Claude,
        account: &Account,
        model: &str,
    ) -> Result<bool> {
        if !model.contains("fable") {
            return Ok(false);
        }
        let mut known = self.0.lock().await;
        if !known.contains_key(&account.name) {
            known.insert(account.name.clone(), claude.needs_credits(account, "fable").await?);
        }
        Ok(known[&account.name])
    }
}
