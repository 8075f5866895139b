//! What a session may spend: the stored settings, and the user's consent to overage.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tether_core::{Result, Tether};
use tether_frontend::options::Options;

use super::settings::PiSettings;

/// A window that waits makes no call, but may probe, so it looks at the settings this often.
const FOLLOW_TIME: Duration = Duration::from_secs(5);

pub(super) struct Budget {
    tether: Tether,
    /// As the variables set them, without the stored settings.
    pub(super) options: Options,
    has_consent: AtomicBool,
    /// Held from a read of the settings until they apply, so that older ones never win.
    applying: tokio::sync::Mutex<()>,
}

impl Budget {
    /// Follows the stored settings until it is dropped.
    pub(super) fn follow(tether: Tether, options: Options) -> Arc<Self> {
        let (has_consent, applying) = Default::default();
        let this = Arc::new(Self { tether, options, has_consent, applying });
        let weak = Arc::downgrade(&this);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(FOLLOW_TIME).await;
                let Some(this) = weak.upgrade() else { return };
                // The next call reports a broken file.
                this.apply().await.ok();
            }
        });
        this
    }

    /// Reads the settings, which another window may have changed, and puts them in force.
    pub(super) async fn apply(&self) -> Result<PiSettings> {
        let _alone = self.applying.lock().await;
        let settings = PiSettings::stored(&self.options).await?;
        let Options { spending, processes, .. } = settings.onto(&self.options);
        self.tether.set_allow_overage(spending.allow_overage || self.has_consent());
        self.tether.set_stop_at_utilization(spending.stop_at_utilization.flatten());
        self.tether.set_cache_lifetime(spending.cache_lifetime.unwrap_or_default());
        self.tether.set_warming(processes.warming()?);
        Ok(settings)
    }

    /// Allows overage for this session.
    pub(super) async fn consent(&self) -> Result<()> {
        self.has_consent.store(true, Ordering::Relaxed);
        self.apply().await.map(drop)
    }

    /// Whether the user has allowed overage for this session.
    pub(super) fn has_consent(&self) -> bool {
        self.has_consent.load(Ordering::Relaxed)
    }

    pub(super) fn forget_consent(&self) {
        self.has_consent.store(false, Ordering::Relaxed);
    }
}
