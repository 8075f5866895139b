//! Telling whether the CLI is renewing its login.
//!
//! A refresh token works once, so a CLI that ends between asking and storing the answer signs the
//! user out of Claude Code itself. Neither a signal nor the end of its input makes it wait. It holds
//! a lock in the profile for that time, whose age is all that is looked at here.

use std::path::PathBuf;
use std::time::Duration;

use tether_core::Account;

use crate::Claude;

/// How long the end of a process waits for a renewal. The CLI gives one up after as long.
pub const TIME: Duration = Duration::from_secs(30);
/// How often to look whether it has ended.
pub const POLL: Duration = Duration::from_millis(25);
/// The holder touches the lock every five seconds, so an older one was left by a killed process.
const STALE: Duration = Duration::from_secs(12);

/// The CLI's lock on the renewal of one login.
#[derive(Debug, Clone)]
pub struct Lock(Option<PathBuf>);

impl Lock {
    /// The lock of a program that has no login.
    pub const NONE: Self = Self(None);

    /// The lock of `account`.
    pub fn of(claude: &Claude, account: &Account) -> Self {
        Self(claude.profile(account).map(|profile| profile.join(".oauth_refresh.lock")))
    }

    /// Whether any process is renewing that login now. This blocks.
    pub fn is_held(&self) -> bool {
        let touched = self.0.as_ref().and_then(|path| path.metadata().ok()?.modified().ok());
        touched.is_some_and(|touched| touched.elapsed().unwrap_or_default() < STALE)
    }

    /// Waits, for [`TIME`] at most, while the lock is held and the process `is_running`.
    pub(crate) async fn wait(&self, mut is_running: impl FnMut() -> bool) {
        let renewed = async {
            while self.is_held() && is_running() {
                tokio::time::sleep(POLL).await;
            }
        };
        let _ = tokio::time::timeout(TIME, renewed).await;
    }
}
