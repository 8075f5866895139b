//! What a session may spend: the stored settings, and the user's consent to overage.

use std::sync::atomic::Ordering;

use tether_claude::Dialog;
use tether_core::{Remedy, Result};
use tether_pi::{Call, Outlet};

use super::settings::Settings;
use super::{Asker, Sidecar};

impl Sidecar {
    /// Answers a call. One that the guard holds back for overage is sent if the user agrees.
    pub(super) async fn answer(
        &self,
        call: Call,
        asker: &Asker,
        outlet: &dyn Outlet,
    ) -> Result<()> {
        self.apply_settings().await?;
        let again = (asker.is_interactive && !call.is_refresh()).then(|| call.clone());
        let Err(error) = self.provider.answer(call, outlet).await else { return Ok(()) };
        let Some(call) = again.filter(|_| error.remedy() == Some(&Remedy::AllowOverage)) else {
            return Err(error);
        };
        {
            let _alone = self.asking.lock().await;
            let question =
                format!("tether: {error}.\n\nGo on, and pay with usage credits for this session?");
            let has_consent = self.has_consent.load(Ordering::Relaxed);
            if !has_consent && !self.questions.dialog(outlet).confirm(&question).await? {
                return Err(error);
            }
            self.has_consent.store(true, Ordering::Relaxed);
        }
        self.apply_settings().await?;
        self.provider.answer(call, outlet).await
    }

    /// Before each call, since another window may have changed them.
    pub(super) async fn apply_settings(&self) -> Result<()> {
        let options = Settings::load(&self.options).await?.onto(&self.options);
        let has_consent = self.has_consent.load(Ordering::Relaxed);
        self.tether.set_allow_overage(options.spending.allow_overage || has_consent);
        self.tether.set_stop_at_utilization(options.spending.stop_at_utilization);
        self.tether.set_warming(options.processes.warming()?);
        Ok(())
    }
}
