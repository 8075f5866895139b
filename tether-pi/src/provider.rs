//! What each of Pi's calls becomes.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::SystemTime;

use tether_claude::accounts::Roster;
use tether_core::observer::Probed;
use tether_core::warming::Lease;
use tether_core::{
    Accounts, Allowance, Error, Event, Notice, Result, Stop, Tether, ThinkingDisplay,
};

use crate::activity::Activity;
use crate::call::Purpose;
use crate::{Call, Frame, Outlet, lock, status, with_remedies};

/// How many notices are remembered, so as not to repeat them.
const REMEMBERED_NOTICES: usize = 256;

/// Serves one Pi session. Dropping the future of a method cancels its work.
#[derive(Debug)]
pub struct Provider {
    tether: Tether,
    roster: Roster,
    thinking_display: Option<ThinkingDisplay>,
    activity: Mutex<Activity>,
    shown: Mutex<VecDeque<Notice>>,
}

impl Provider {
    /// A provider that runs Pi's calls on `tether`, which takes its accounts from `roster`.
    pub fn new(tether: Tether, roster: Roster) -> Self {
        let (thinking_display, activity, shown) = Default::default();
        Self { tether, roster, thinking_display, activity, shown }
    }

    /// How much reasoning replies show. Pi has no setting for it, and always asks for a summary.
    #[must_use]
    pub fn thinking_display(mut self, display: ThinkingDisplay) -> Self {
        self.thinking_display = Some(display);
        self
    }

    /// Answers a call with headers and then events. It costs one request at most.
    pub async fn answer(&self, call: Call, outlet: &dyn Outlet) -> Result<()> {
        let account = call.account.clone();
        // The service's report on this request only comes after the reply, too late for a header.
        let allowance = self.tether.allowance(account.as_deref()).await?;
        outlet.send(Frame::Headers(allowance.iter().flat_map(Allowance::headers).collect())).await;
        if call.purpose == Purpose::Refresh {
            return self.refresh(call.session.as_deref(), outlet).await;
        }
        let outcome = self.turn(call, outlet).await;
        if outcome.is_err() {
            self.show_status(account.as_deref(), outlet).await;
        }
        outcome
    }

    /// Sets the status line to an account's allowance, if that can be read.
    pub async fn show_status(&self, account: Option<&str>, outlet: &dyn Outlet) {
        if let Ok(selection) = self.roster.select(account).await
            && let Ok(allowance) = self.tether.allowance(account).await
        {
            let line = status::line(&selection.account.name, allowance.as_ref(), SystemTime::now());
            outlet.send(Frame::Status(line)).await;
        }
    }

    /// The text of `/tether`: the last route, the cache share and the causes of recent imports.
    pub fn report(&self, session: &str) -> String {
        let lease = self.lease(session);
        format!("{}\nWarming   {}", lock(&self.activity), status::warming(lease.as_ref()))
    }

    /// Runs `/warm`, which probes a session's cache now, and gives its text.
    pub async fn warm(&self, session: &str) -> Result<String> {
        if self.lease(session).is_none() {
            return Ok("Nothing to warm: this session has no reply that waits for you.".into());
        }
        let Probed { hit, usage, .. } = self.tether.warm(session).await?;
        Ok(match hit {
            true => format!("Cache refreshed: the probe read {} tokens.", usage.cache_read),
            false => "The probe missed the cache, so the next turn will write it again.".into(),
        })
    }

    async fn turn(&self, call: Call, outlet: &dyn Outlet) -> Result<()> {
        let Call { mut request, purpose, session, account } = call;
        if purpose == Purpose::Aside {
            request = request.one_off();
        } else if let Some(session) = session {
            request = request.conversation(session);
        }
        if let Some(account) = account {
            request = request.account(account);
        }
        if let Some(display) = request.setup().thinking_display.and(self.thinking_display) {
            request = request.thinking_display(display);
        }

        // Pi takes the end of a reply for success, and reads nothing after it.
        let mut turn = self.tether.stream(request).confirmed();
        let mut is_noted = false;
        while let Some(event) = turn.next().await {
            if let Some(reply) = turn.reply().filter(|_| !is_noted) {
                is_noted = true;
                lock(&self.activity).note(reply, purpose);
                self.show_status(Some(&reply.account), outlet).await;
            }
            match event? {
                Event::Notice(notice) => self.show_once(notice, outlet).await,
                event => outlet.send(Frame::Event(event)).await,
            }
        }
        Ok(())
    }

    /// As a turn, this would cost a whole reply and the live process.
    async fn refresh(&self, session: Option<&str>, outlet: &dyn Outlet) -> Result<()> {
        let is_warmed = |key: &&str| self.lease(key).is_some_and(|lease| lease.next_probe.is_ok());
        let session = session.filter(is_warmed).ok_or_else(|| {
            Error::invalid("a one-token request is a cache refresh, and warming is not on")
        })?;
        let Probed { model, usage, .. } = self.tether.warm(session).await?;
        for event in [
            Event::message_start("probe", model, usage),
            Event::message_delta(Stop::EndTurn, usage),
            Event::MessageStop,
        ] {
            outlet.send(Frame::Event(event)).await;
        }
        Ok(())
    }

    fn lease(&self, session: &str) -> Option<Lease> {
        let mut leases = self.tether.leases().into_iter();
        leases.find(|lease| lease.conversation.as_deref() == Some(session))
    }

    async fn show_once(&self, notice: Notice, outlet: &dyn Outlet) {
        {
            let mut shown = lock(&self.shown);
            if shown.contains(&notice) {
                return;
            }
            shown.truncate(REMEMBERED_NOTICES - 1);
            shown.push_front(notice.clone());
        }
        outlet.send(Frame::Warn(with_remedies(&notice, &notice.remedy))).await;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tether_claude::Config;
    use tether_core::Json;
    use tether_core::backend::async_trait;
    use tether_testkit::MemoryBackend;

    use super::*;

    /// Notes, for each event, whether the turn had its verdict by then.
    struct Witness<'a>(&'a Provider, Mutex<Vec<(Event, bool)>>);

    #[async_trait]
    impl Outlet for Witness<'_> {
        async fn send(&self, frame: Frame) {
            if let Frame::Event(event) = frame {
                let has_verdict = !self.0.report("session").contains("none yet");
                lock(&self.1).push((event, has_verdict));
            }
        }
    }

    #[tokio::test]
    async fn only_the_end_of_a_reply_waits_for_the_verdict() {
        let home = tempfile::tempdir().unwrap();
        let roster = Roster::new(Config::new().home(home.path()));
        let provider = Provider::new(Tether::new(MemoryBackend::new()), roster);
        let request = json!({"model": "sonnet", "messages": [{"role": "user", "content": "Hi"}]});
        let call = Call::try_from(&Json::from(json!({"session": "session", "request": request})));

        let witness = Witness(&provider, Mutex::default());
        provider.answer(call.unwrap(), &witness).await.unwrap();
        let events = witness.1.into_inner().unwrap();
        assert_eq!(events.last(), Some(&(Event::MessageStop, true)));
        for (event, has_verdict) in events {
            let is_end = matches!(event, Event::MessageDelta { .. } | Event::MessageStop);
            assert_eq!(has_verdict, is_end, "{event:?}");
        }
    }
}
