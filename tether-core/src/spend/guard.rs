//! The overage guard.
//!
//! The service reports overage only after the reply that was billed, and a process passes that on
//! only once. So the guard latches it until the window resets, for the models that the report
//! covers, and refuses every later call before it is sent. The latch lives in a [`GuardStore`], which
//! outlasts a restart and is shared between processes.

mod standing;
mod store;

use std::cell::Cell;
use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::standing::Standing;
pub use self::store::{FileStore, GuardStore};
use crate::model::Family;
use crate::{Allowance, Error, ErrorKind, Notice, NoticeKind, Remedy, Result, clock};

/// How long a reply waits for the guard to save its report. A save that takes longer counts as failing.
pub const SAVE_TIME: Duration = Duration::from_secs(2);

/// What the host is willing to spend.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Policy {
    pub(crate) allow_overage: bool,
    pub(crate) threshold: Threshold,
}

/// The share of a plan at which calls stop.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) enum Threshold {
    /// The user's, if they have stored one.
    #[default]
    Stored,
    /// The host's, which may be none.
    Own(Option<f64>),
}

impl Policy {
    /// `stored` is the user's threshold.
    pub(crate) fn admit(
        self,
        account: &str,
        model: &str,
        standing: &Standing,
        stored: Option<f64>,
        now: SystemTime,
    ) -> Result<()> {
        let stop_at = match self.threshold {
            Threshold::Stored => stored,
            Threshold::Own(share) => share,
        };
        if let Some(share) = stop_at.filter(|share| !(0.0..=1.0).contains(share)) {
            let message =
                format!("the utilization threshold is {share}; give a share from 0 to 1, as 0.9");
            return Err(Error::new(ErrorKind::Config, message));
        }
        if let Some(until) = standing.overage_for(model, now).filter(|_| !self.allow_overage) {
            let what = match standing.overage_at(now) {
                Some(_) => "its plan".into(),
                None => format!("what its plan includes of {model}"),
            };
            let message = format!(
                "account {account:?} has used up {what}, and its last reply was billed to \
                 usage credits. This call was not sent, and the conversation stands as it is. Continue when \
                 the plan resets {}, or allow overage",
                clock::in_words(until, now),
            );
            return Err(Error::new(ErrorKind::Overage, message)
                .with_reset(until)
                .with_remedy(Remedy::AllowOverage));
        }
        let (Some(threshold), Some(allowance)) = (stop_at, &standing.allowance) else {
            return Ok(());
        };
        let past = allowance
            .all_windows()
            .filter(|window| Family::of_window(&window.name).is_none_or(|it| it.may_include(model)))
            .filter_map(|window| {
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
    pub(crate) policy: Mutex<Policy>,
    /// The reports that the store has not taken yet, or all of them if there is no store. An entry that
    /// a save holds is copied to be changed, so that the save can tell whether it has taken the latest.
    unsaved: Arc<Mutex<HashMap<Arc<str>, Arc<Standing>>>>,
    /// For each account, when its saves count as failing: when one has failed, or a while after one has begun.
    failing_from: Mutex<HashMap<Arc<str>, Instant>>,
    store: Option<Arc<dyn GuardStore>>,
    flushing: tokio::sync::Mutex<()>,
}

impl Guard {
    pub(crate) fn new(policy: Policy, store: Option<Arc<dyn GuardStore>>) -> Self {
        Self {
            policy: Mutex::new(policy),
            unsaved: Arc::default(),
            failing_from: Mutex::default(),
            store,
            flushing: Default::default(),
        }
    }

    pub(crate) fn policy(&self) -> Policy {
        *self.policy.lock()
    }

    /// The report holds for this instance before the first wait, and for all others after the last.
    pub(crate) async fn record(&self, account: &Arc<str>, allowance: &Allowance) {
        self.remember(account, &Standing::reported(allowance));
        self.save(account).await;
    }

    fn remember(&self, account: &Arc<str>, news: &Standing) {
        let mut unsaved = self.unsaved.lock();
        Arc::make_mut(unsaved.entry(account.clone()).or_default()).merge(news, SystemTime::now());
    }

    /// Gives the store what is unsaved once it is ready to be changed, which may be after a reset.
    async fn save(&self, account: &Arc<str>) {
        self.failing_from.lock().entry(account.clone()).or_insert(Instant::now() + SAVE_TIME);
        let (name, unsaved) = (account.clone(), self.unsaved.clone());
        let save = move |store: &dyn GuardStore| {
            let taken = Cell::new(None);
            store.update(&name, &|kept| {
                let news = unsaved.lock().get(&name).cloned();
                taken.set(news.inspect(|news| kept.merge(news, SystemTime::now())));
            })?;
            if let Some(taken) = taken.take() {
                unsaved.lock().retain(|_, news| !Arc::ptr_eq(news, &taken));
            }
            Ok(())
        };
        match self.with_store(save).await {
            Ok(()) => _ = self.failing_from.lock().remove(account),
            Err(error) => {
                tracing::warn!(%error, "the overage guard's state was not saved");
                self.failing_from.lock().insert(account.clone(), Instant::now());
            }
        }
    }

    /// Tries once more to save each latch that the store has not taken, unless that is under way.
    pub(crate) async fn flush(&self) {
        let Ok(_alone) = self.flushing.try_lock() else { return };
        let unsaved = self.unsaved.lock().clone();
        let latches = unsaved.iter().filter(|(_, it)| it.is_latched(SystemTime::now()));
        join_all(latches.map(|(account, _)| self.save(account))).await;
    }

    /// The notice for a latch on `account` that the store has failed to take. A save that is merely
    /// under way, such as that of another call's report, is no failure.
    pub(crate) fn unsaved_latch(&self, account: &str) -> Option<Notice> {
        let message = "The overage latch could not be saved, so it holds only in this process. \
                       Check the disk and the locks in tether's home.";
        let is_failing =
            self.failing_from.lock().get(account).is_some_and(|it| *it <= Instant::now());
        let is_unsaved = is_failing && self.unsaved(account).is_latched(SystemTime::now());
        is_unsaved.then(|| Notice::new(NoticeKind::GuardImpaired, message))
    }

    pub(crate) fn unsaved(&self, account: &str) -> Standing {
        self.unsaved.lock().get(account).map(|it| Standing::clone(it)).unwrap_or_default()
    }

    /// What this instance and all others that share the store know.
    pub(crate) async fn standing(&self, account: &Arc<str>) -> Result<Standing> {
        // First, since a report that is saved meanwhile leaves this for the store.
        let (unsaved, name) = (self.unsaved(account), account.clone());
        let mut standing =
            self.with_store(move |store| store.load(&name)).await.map_err(|error| {
                let message = format!("the overage guard cannot read its state: {error}");
                Error::new(ErrorKind::Config, message).with_source(error)
            })?;
        for news in [unsaved, self.unsaved(account)] {
            standing.merge(&news, SystemTime::now());
        }
        Ok(standing)
    }

    pub(crate) async fn reset(&self, account: &Arc<str>) -> Result<()> {
        // First, so that a save that is still on its way to the store finds nothing to bring back.
        let (unsaved, name) = (self.unsaved.lock().remove(account), account.clone());
        let forget =
            move |store: &dyn GuardStore| store.update(&name, &|kept| *kept = Standing::default());
        self.with_store(forget).await.map_err(|error| {
            unsaved.inspect(|news| self.remember(account, news));
            Error::io("reset the allowance", error)
        })
    }

    async fn with_store<T: Default + Send + 'static>(
        &self,
        work: impl FnOnce(&dyn GuardStore) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let Some(store) = self.store.clone() else { return Ok(T::default()) };
        tokio::task::spawn_blocking(move || work(&*store)).await?
    }
}
