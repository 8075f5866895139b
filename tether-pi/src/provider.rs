//! What each of Pi's calls becomes.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use tether_claude::accounts::Roster;
use tether_core::observer::Probed;
use tether_core::told::Told;
use tether_core::warming::Lease;
use tether_core::{Accounts, Allowance, Error, Event, NoticeKind, Request, Result, Stop, Tether};
use tether_frontend::advice::Advice;
use tether_frontend::options::{Options, set};

use super::activity::Activity;
use super::call::{Intent, PiCall};
use super::instruction::{Instruction, Recipient};
use super::recache::NextTurn;
use super::status;

/// Serves one Pi session. Dropping the future of a method cancels its work.
#[derive(Debug)]
pub(crate) struct Provider {
    tether: Tether,
    roster: Roster,
    /// As the variables set them.
    options: Options,
    activity: Mutex<Activity>,
    shown: Told,
    /// The account that the user has last seen this session on.
    account: Mutex<Option<Arc<str>>>,
    /// Held while a process is prepared, so that the first call finds it.
    has_called: tokio::sync::Mutex<bool>,
}

impl Provider {
    /// A provider that runs Pi's calls on `tether`, which takes its accounts from `roster`.
    pub(crate) fn new(tether: Tether, roster: Roster, options: Options) -> Self {
        let (activity, shown, account, has_called) = Default::default();
        Self { tether, roster, options, activity, shown, account, has_called }
    }

    /// Starts a process for a session's first call, which will be like `call`. It makes no request.
    pub(crate) async fn prepare(&self, call: PiCall, outlet: &dyn Recipient) -> Result<()> {
        let has_called = self.has_called.lock().await;
        if *has_called {
            return Ok(());
        }
        self.follow_account(call.account.as_deref(), outlet).await?;
        self.tether.stand_by(self.request(call)).await
    }

    /// Ends a session's processes and probes, since no turn will follow from where it stands.
    pub(crate) async fn end(&self, session: &str) {
        let mut has_called = self.has_called.lock().await;
        self.tether.end_conversation(session);
        *has_called = false;
    }

    /// Answers a call with headers and then events. It costs one request at most.
    pub(crate) async fn answer(&self, call: PiCall, outlet: &dyn Recipient) -> Result<()> {
        *self.has_called.lock().await = true;
        let account = call.account.clone();
        let selected = self.follow_account(account.as_deref(), outlet).await?;
        // The service's report on this request only comes after the reply, too late for a header.
        let allowance = self.tether.allowance(account.as_deref()).await?;
        outlet
            .send(Instruction::Headers(allowance.iter().flat_map(Allowance::headers).collect()))
            .await;
        if call.purpose == Intent::Refresh {
            return self.refresh(call.session.as_deref(), outlet).await;
        }
        let outcome = self.turn(call, &selected, outlet).await;
        if outcome.is_err() {
            self.show_status(account.as_deref(), None, outlet).await;
        }
        outcome
    }

    /// Sets the status line to an account's allowance, if that can be read, and warns once of each
    /// window that is nearly used up. `next` is a session and its next turn, whose cost is added.
    pub(crate) async fn show_status(
        &self,
        account: Option<&str>,
        next: Option<(&str, &NextTurn)>,
        outlet: &dyn Recipient,
    ) {
        if let Ok(selection) = self.roster.select(account).await
            && let Ok(allowance) = self.tether.allowance(account).await
        {
            let (name, now) = (&selection.account.name, SystemTime::now());
            let cost = next.and_then(|(key, turn)| turn.cost(name, self.lease(key).as_ref(), now));
            let parts = [status::line(name, allowance.as_ref(), now)].into_iter().chain(cost);
            outlet.send(Instruction::Status(Vec::from_iter(parts).join(" · "))).await;
            for [key, text] in allowance.map_or(vec![], |it| status::warnings(name, &it, now)) {
                self.warn_once(&key, text, outlet).await;
            }
        }
    }

    /// The text of `/tether`: the last route, the cache share and the causes of recent imports.
    pub(crate) fn report(&self, session: &str) -> String {
        let (warming, probes) =
            (self.warming(session), self.lease(session).map_or(0, |it| it.probes));
        format!(
            "{}\nWarming   {warming}\nProbes    {probes} since the last turn",
            self.activity.lock()
        )
    }

    /// A call has met this limit of the plan.
    pub(crate) fn note_limit(&self, limit: &Error) {
        self.activity.lock().note_limit(limit);
    }

    /// When a session is probed next, or why not.
    pub(crate) fn warming(&self, session: &str) -> String {
        status::warming(self.lease(session).as_ref())
    }

    /// Runs `/warm`, which probes a session's cache now, and gives its text.
    pub(crate) async fn warm(&self, session: &str) -> Result<String> {
        if self.lease(session).is_none() {
            return Ok("Nothing to warm: this session has no reply that waits for you.".into());
        }
        let Probed { hit, usage, .. } = self.tether.warm(session).await?;
        Ok(match hit {
            true => format!("Cache refreshed: the probe read {} tokens.", usage.cache_read),
            false => "The probe missed the cache, so the next turn will write it again.".into(),
        })
    }

    /// Says so if another window, or a shell, has changed the default that this session runs on.
    /// Gives the account that is selected now.
    async fn follow_account(
        &self,
        named: Option<&str>,
        outlet: &dyn Recipient,
    ) -> Result<Arc<str>> {
        let now = self.roster.select(named).await?.account.name;
        let earlier = self.account.lock().replace(now.clone());
        if let Some(earlier) = earlier.filter(|earlier| named.is_none() && *earlier != now) {
            let text = format!(
                "The default account was switched to {now:?}, so this window moves there too. To go \
                 back, enter `/claude-accounts switch --session {earlier}`."
            );
            outlet.send(Instruction::Warn(text)).await;
        }
        Ok(now)
    }

    fn request(&self, call: PiCall) -> Request {
        let PiCall { mut request, purpose, session, parent, account, timeout } = call;
        let is_guest = purpose != Intent::Aside && parent.is_some();
        let label = self.options.spending.label.as_deref().unwrap_or("Pi");
        request = request.label(if is_guest { "sub-agent" } else { label });
        if purpose == Intent::Aside {
            request = set(request.one_off(), parent.or(session), Request::parent);
        } else {
            request = set(set(request, session, Request::conversation), parent, Request::parent);
        }
        // Pi has no setting for this, and always asks for a summary.
        let display = request.setup().thinking_display.and(self.options.behaviour.thinking_display);
        let request = set(request, display, Request::thinking_display);
        let request =
            set(request, self.options.processes.idle_timeout.or(timeout), Request::idle_timeout);
        self.options.paid(request, account.as_deref())
    }

    async fn turn(&self, call: PiCall, selected: &str, outlet: &dyn Recipient) -> Result<()> {
        let purpose = call.purpose;
        // Pi takes the end of a reply for success, and reads nothing after it.
        let mut turn = self.tether.stream(self.request(call)).confirmed();
        let mut is_noted = false;
        while let Some(event) = turn.next().await {
            if let Some(reply) = turn.reply().filter(|_| !is_noted) {
                is_noted = true;
                self.activity.lock().note(reply, purpose);
                if purpose == Intent::Turn && reply.usage.cache_write > 0 {
                    let seconds = reply.usage.cache_lifetime(None).as_secs();
                    outlet.send(Instruction::CacheLifetime(seconds)).await;
                }
                // After a failover the session stays where its cache is, also across a resume.
                if purpose == Intent::Turn && *reply.account != *selected {
                    outlet.send(Instruction::Account(reply.account.to_string())).await;
                }
                outlet.send(Instruction::AnsweredOn(reply.account.to_string())).await;
                self.show_status(Some(&reply.account), None, outlet).await;
            }
            match event? {
                Event::Notice(notice) => {
                    let text =
                        Advice::Pi.add_to(tether_frontend::layout::notice(&notice), &notice.remedy);
                    match notice.kind {
                        // Each loss is paid for, also one with the same figures as the last.
                        NoticeKind::CacheMiss => outlet.send(Instruction::Warn(text)).await,
                        // A key for Pi's own provider is usual here. `/tether doctor` names it.
                        NoticeKind::EnvironmentWithheld => {}
                        _ => self.warn_once(&notice.message, text, outlet).await,
                    }
                }
                // Pi has no event for it.
                Event::Ping => {}
                event => outlet.send(Instruction::Event(event)).await,
            }
        }
        Ok(())
    }

    /// As a turn, this would cost a whole reply and the live process.
    async fn refresh(&self, session: Option<&str>, outlet: &dyn Recipient) -> Result<()> {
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
            outlet.send(Instruction::Event(event)).await;
        }
        Ok(())
    }

    fn lease(&self, session: &str) -> Option<Lease> {
        let mut leases = self.tether.leases().into_iter();
        leases.find(|lease| lease.conversation.as_deref() == Some(session))
    }

    async fn warn_once(&self, key: &str, text: String, outlet: &dyn Recipient) {
        if self.shown.is_news(key) {
            outlet.send(Instruction::Warn(text)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use serde_json::json;
    use tether_claude::Config;
    use tether_core::Json;
    use tether_core::backend::async_trait;
    use tether_testkit::MemoryBackend;

    use super::*;

    #[derive(Parser)]
    struct Plain {
        #[command(flatten)]
        options: Options,
    }

    /// Notes, for each event, whether the turn had its verdict by then.
    struct Witness<'a>(&'a Provider, Mutex<Vec<(Event, bool)>>);

    #[async_trait]
    impl Recipient for Witness<'_> {
        async fn send(&self, frame: Instruction) {
            if let Instruction::Event(event) = frame {
                let has_verdict = !self.0.report("session").contains("none yet");
                self.1.lock().push((event, has_verdict));
            }
        }
    }

    #[tokio::test]
    async fn only_the_end_of_a_reply_waits_for_the_verdict() {
        let home = tempfile::tempdir().unwrap();
        let roster = Roster::new(Config::new().home(home.path()));
        let provider = Provider::new(
            Tether::new(MemoryBackend::new()),
            roster,
            Plain::parse_from([""]).options,
        );
        let request = json!({"model": "sonnet", "messages": [{"role": "user", "content": "Hi"}]});
        let call = PiCall::try_from(&Json::from(
            json!({"session": "session", "hooks": true, "request": request}),
        ));

        let witness = Witness(&provider, Mutex::default());
        provider.answer(call.unwrap(), &witness).await.unwrap();
        let events = witness.1.into_inner();
        assert_eq!(events.last(), Some(&(Event::MessageStop, true)));
        for (event, has_verdict) in events {
            let is_end = matches!(event, Event::MessageDelta { .. } | Event::MessageStop);
            assert_eq!(has_verdict, is_end, "{event:?}");
        }
    }
}
