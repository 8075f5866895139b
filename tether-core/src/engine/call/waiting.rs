//! Waiting, with no request, until a plan may have room again.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::{ActiveCall, Outlet};
use crate::{Error, ErrorKind, Notice, NoticeKind, Remedy, Result, clock};

/// How often a wait looks whether the user has changed anything. It also looks at the clock then,
/// since a timer stands still while the machine sleeps.
const LOOK_TIME: Duration = Duration::from_secs(2);

/// What is known of one account that the call may use.
#[derive(PartialEq)]
struct Prospect {
    account: Arc<str>,
    has_report: bool,
    is_refused: bool,
}

impl ActiveCall<'_> {
    /// Waits out a `limit` until `time`. It ends early once the call has other prospects, as after a switch of
    /// accounts, a reset of the allowance or a new threshold.
    pub(crate) async fn wait_until(
        &self,
        time: SystemTime,
        limit: &Error,
        outlet: &mut Outlet,
    ) -> Result<()> {
        let before = self.prospects().await;
        let reason = match (limit.kind(), limit.remedy()) {
            (_, Some(Remedy::RaiseThreshold)) => "Your threshold is reached",
            (ErrorKind::Overage, _) => "The plan is used up, and overage is not allowed",
            _ => "A usage limit is reached",
        };
        let when = clock::in_words(time, SystemTime::now());
        let message = format!(
            "{reason}. The call waits until the reset, {when}, and sends nothing meanwhile."
        );
        outlet
            .notify([Notice { until: Some(time), ..Notice::new(NoticeKind::Waiting, message) }])
            .await;
        while let Ok(left) = time.duration_since(SystemTime::now()) {
            outlet.pause(left.min(LOOK_TIME)).await?;
            // A file that cannot be read just now is no reason to give up a long wait.
            if self.prospects().await.is_some_and(|now| before.as_ref() != Some(&now)) {
                break;
            }
        }
        Ok(())
    }

    async fn prospects(&self) -> Option<Vec<Prospect>> {
        let (selection, accounts) = self.accounts().await.ok()?;
        let mut prospects = Vec::new();
        for account in accounts.into_iter().map(|account| account.name) {
            let standing = self.engine.launcher.guard.standing(&account).await.ok()?;
            let is_refused = self.check_room(&account, &selection, &standing, true).is_err();
            prospects.push(Prospect {
                account,
                has_report: standing.allowance.is_some(),
                is_refused,
            });
        }
        Some(prospects)
    }
}
