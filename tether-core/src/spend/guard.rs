//! The overage guard.
//!
//! The service reports overage only after the reply that was billed, and a process passes that on
//! only once. So the guard latches it per account until the window resets, and refuses every later
//! call before it is sent. The latch lives in a [`GuardStore`], which outlasts a restart and is
//! shared between processes.

mod store;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

pub use self::store::{FileStore, GuardStore};
use crate::{Allowance, AllowanceStatus, Error, ErrorKind, Remedy, Result, clock, lock};

/// What the guard keeps about one account.
///
/// ```
/// use tether_core::guard::Standing;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// # let tether = tether_core::Tether::new(tether_testkit::MemoryBackend::new());
/// let standing: Standing = tether.standing(None).await?;
/// assert_eq!(standing.overage_at(std::time::SystemTime::now()), None);
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Standing {
    /// The latest report.
    pub allowance: Option<Allowance>,
    /// Until when calls would be billed beyond the plan. A later report never shortens it.
    #[serde(default, with = "clock::unix")]
    pub overage_until: Option<SystemTime>,
}

impl Standing {
    fn reported(allowance: &Allowance) -> Self {
        let until = allowance.holds_until(allowance.resets_at).filter(|_| allowance.using_overage);
        Self { allowance: Some(allowance.clone()), overage_until: until }
    }

    fn merge(&mut self, other: &Self) {
        // Stored times are whole seconds.
        let second = |standing: &Self| standing.allowance.as_ref()?.observed_at.map(clock::to_unix);
        if other.allowance.is_some() && second(other) >= second(self) {
            self.allowance = other.allowance.clone();
        }
        self.overage_until = self.overage_until.max(other.overage_until);
    }

    /// Until when overage is latched, if it is at `now`.
    pub fn overage_at(&self, now: SystemTime) -> Option<SystemTime> {
        self.overage_until.filter(|until| now < *until)
    }

    /// Until when the service is known to refuse this account, whatever the model.
    pub(crate) fn exhausted_at(&self, now: SystemTime) -> Option<SystemTime> {
        let allowance = self.allowance.as_ref()?;
        let general = matches!(allowance.window.as_deref(), Some("five_hour" | "seven_day"));
        let refused = allowance.status == AllowanceStatus::Rejected && !allowance.using_overage;
        allowance.resets_at.filter(|reset| general && refused && now < *reset)
    }
}

/// What the host is willing to spend.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Policy {
    pub(crate) allow_overage: bool,
    pub(crate) stop_at: Option<f64>,
}

impl Policy {
    pub(crate) fn admit(self, account: &str, standing: &Standing, now: SystemTime) -> Result<()> {
        if let Some(share) = self.stop_at.filter(|share| !(0.0..=1.0).contains(share)) {
            let message =
                format!("the utilization threshold is {share}; give a share from 0 to 1, as 0.9");
            return Err(Error::new(ErrorKind::Config, message));
        }
        if let Some(until) = standing.overage_at(now).filter(|_| !self.allow_overage) {
            let message = format!(
                "account {account:?} has used up its plan, and its last reply was billed to extra \
                 usage. This call was not sent, and the conversation stands as it is. Continue when \
                 the plan resets {}, or allow overage",
                clock::in_words(until, now),
            );
            return Err(Error::new(ErrorKind::Overage, message)
                .with_reset(until)
                .with_remedy(Remedy::AllowOverage));
        }
        let (Some(threshold), Some(allowance)) = (self.stop_at, &standing.allowance) else {
            return Ok(());
        };
        let past = allowance.all_windows().filter_map(|window| {
            let used = window.utilization.filter(|used| *used >= threshold)?;
            let until = allowance.holds_until(window.resets_at).filter(|until| now < *until)?;
            Some((until, used, window.name))
        });
        let Some((until, used, name)) = past.max_by_key(|(until, ..)| *until) else {
            return Ok(());
        };
        let message = format!(
            "account {account:?} has used {:.0}% of its {name} window, and calls stop at {:.0}%. \
             This call was not sent. Continue when the window resets {}, or raise the threshold",
            used * 100.0,
            threshold * 100.0,
            clock::in_words(until, now),
        );
        Err(Error::new(ErrorKind::UsageLimit, message)
            .with_reset(until)
            .with_remedy(Remedy::RaiseThreshold))
    }
}

#[derive(Debug)]
pub(crate) struct Guard {
    pub(crate) policy: Policy,
    pub(crate) reports: broadcast::Sender<(Arc<str>, Allowance)>,
    /// What this instance was told, which holds even if the store fails.
    seen: Mutex<HashMap<Arc<str>, Standing>>,
    store: Option<Arc<dyn GuardStore>>,
}

impl Guard {
    pub(crate) fn new(policy: Policy, store: Option<Arc<dyn GuardStore>>) -> Self {
        Self { policy, reports: broadcast::Sender::new(16), seen: Mutex::default(), store }
    }

    pub(crate) async fn record(&self, account: &Arc<str>, allowance: &Allowance) {
        let news = Standing::reported(allowance);
        lock(&self.seen).entry(account.clone()).or_default().merge(&news);
        let _ = self.reports.send((account.clone(), allowance.clone()));

        let account = account.clone();
        let save = move |store: &dyn GuardStore| store.update(&account, &|kept| kept.merge(&news));
        if let Err(error) = self.with_store(save).await {
            tracing::warn!(%error, "the overage guard's state was not saved");
        }
    }

    pub(crate) fn seen(&self, account: &str) -> Standing {
        lock(&self.seen).get(account).cloned().unwrap_or_default()
    }

    /// What this instance and all others that share the store know.
    pub(crate) async fn standing(&self, account: &Arc<str>) -> Result<Standing> {
        let name = account.clone();
        let mut standing =
            self.with_store(move |store| store.load(&name)).await.map_err(|error| {
                let message = format!("the overage guard cannot read its state: {error}");
                Error::new(ErrorKind::Config, message).with_source(error)
            })?;
        standing.merge(&self.seen(account));
        Ok(standing)
    }

    async fn with_store<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&dyn GuardStore) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let Some(store) = self.store.clone() else { return Ok(T::default()) };
        tokio::task::spawn_blocking(move || work(&*store)).await?
    }
}
