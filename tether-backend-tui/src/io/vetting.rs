//! What the request that the relay holds says of its process: the version, the model and who pays.

use hyper::HeaderMap;
use hyper::header::USER_AGENT;
use tether_claude::Version;
use tether_claude::process::owner::{Answer, gone, protocol};
use tether_core::Result;
use tether_core::backend::Staged;

use super::Io;
use super::launching::Attempt;
use crate::machine::Step;

impl Io<'_> {
    /// The request is the host's. This tells core whether it may be sent.
    pub(super) async fn staged(&mut self) -> Option<Step> {
        let verdict = match self.vet().await {
            Ok(true) => {
                self.core.answer(Answer::Staged(Ok(Staged::Exact))).await;
                return None;
            }
            Ok(false) if self.attempt.has_switched => protocol("keeps changing its version"),
            Ok(false) => {
                let (history, attempt) = (self.history.clone(), self.attempt.clone());
                self.next_attempt = Some(Attempt {
                    history,
                    model: None,
                    has_switched: true,
                    is_staging: true,
                    ..attempt
                });
                return Some(Step::Retire);
            }
            Err(error) => error,
        };
        self.core.answer(Answer::Staged(Err(verdict))).await;
        Some(Step::Retire)
    }

    /// Returns whether the UI has the version that its import was written for.
    async fn vet(&self) -> Result<bool> {
        let headers = self.asked.as_ref().ok_or_else(gone)?.held.request.headers();
        let (claude, import) = (&self.backend.claude, &self.import);
        let account = &import.launch.account;
        if !self.books.has_requested() {
            if let Some(version) = version(headers)
                && !claude.confirm_version(&import.cli, version).await?
            {
                return Ok(false);
            }
            if !is_on_a_login(headers) && !claude.has_chosen_key() {
                claude.check_payer(account, &claude.greeting(account).await?, self.policy)?;
            }
        }
        let needs_credits =
            self.backend.inquiries.needs_credits(claude, account, &import.fit.model);
        import.launch.reporter.set_needs_credits(needs_credits.await?);
        Ok(true)
    }
}

fn version(headers: &HeaderMap) -> Option<Version> {
    let agent = headers.get(USER_AGENT)?.to_str().ok()?.strip_prefix("claude-cli/")?;
    agent.split(' ').next()?.parse().ok()
}

/// Only a login takes the `oauth` beta. No credential is looked at.
fn is_on_a_login(headers: &HeaderMap) -> bool {
    let mut betas = headers.get_all("anthropic-beta").iter().filter_map(|it| it.to_str().ok());
    !headers.contains_key("x-api-key") && betas.any(|betas| betas.contains("oauth-"))
}
