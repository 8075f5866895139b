//! Whether a CLI that has started is the one that its import was written for.

use tether_core::model::without_suffix;
use tether_core::{Json, Notice, NoticeKind, Result};

use super::{Io, Start};
use crate::cli::Policy;
use crate::import::transcript;
use crate::process::owner::{Answer, protocol};
use crate::stream::machine::Order;

impl Io<'_> {
    pub(super) async fn started(&mut self) -> Option<Order> {
        match self.check_start().await {
            Ok(()) if self.start == Start::OtherVersion => return Some(Order::Retire),
            Ok(()) => {}
            Err(error) => {
                self.start = Start::Last;
                self.core.answer(Answer::Launched(Err(error))).await;
                return Some(Order::Retire);
            }
        }
        let import = &self.books.import;
        // No call waits for a survey's reply, so the brake has to be one that is known to hold.
        if self.start != Start::Last && import.lacks_opening() && !import.cli.is_untested() {
            self.books.tracker.stage(&import.launch.history);
            return Some(Order::Survey);
        }
        self.launched().await
    }

    pub(super) async fn surveyed(&mut self) -> Option<Order> {
        self.books.tracker.keep_opening(&self.books.import);
        if !self.books.tracker.notes().is_empty() {
            self.start = Start::ToRepeat;
        }
        self.launched().await
    }

    /// Fails if the process must make no request, and notes whether it has to start again.
    async fn check_start(&mut self) -> Result<()> {
        let (import, said) = (&mut self.books.import, self.machine.introduction());
        if let Some(version) = said.version.clone()
            && !import.claude.confirm_version(&import.cli, version).await?
        {
            self.start = Start::OtherVersion;
            return Ok(());
        }
        let settings = self.machine.settings();
        let policy = settings.map(Policy::read).unwrap_or_default();
        import.claude.check_payer(&import.launch.account, &said.greeting, &policy)?;
        if !said.context.holds_attachment(transcript::START) {
            return Err(protocol("has read only a part of the history"));
        }
        import.report_window(*said.context.raw_max_tokens);
        let model = settings.and_then(|settings| settings.applied.model.as_deref());
        if !model.is_none_or(|model| import.confirm(without_suffix(model)))
            && self.start == Start::First
        {
            self.start = Start::ToRepeat;
        }
        import.check_media(&import.launch.history)?;
        self.core.set_needs_credits(said.greeting.needs_credits(&import.model));
        self.books.disclose_policy(&policy);
        Ok(())
    }

    async fn launched(&mut self) -> Option<Order> {
        if self.start == Start::ToRepeat {
            return Some(Order::Retire);
        }
        let taken = &self.machine.settings()?.effective;
        let given = self.books.import.settings.iter().flat_map(Json::fields);
        let refused = given.filter(|(key, value)| !value.is_null() && taken.get(key).is_none());
        let refused: Vec<_> = refused.map(|(key, _)| key).collect();
        if !refused.is_empty() {
            let message =
                format!("Claude Code did not take the settings {refused:?}; check their values.");
            self.books.disclose(Notice::new(NoticeKind::OptionIgnored, message));
        }
        self.core.answer(Answer::Launched(Ok(()))).await;
        None
    }
}
