use tether_backend_print::Config;
use tether_core::{Message, NoticeKind, Request};
use tether_testkit::tools::{self, CEILING};
use tether_testkit::upstream::{Gate, Response, text, thinking};

use crate::{Fixture, hello, tether};

fn resumed(opening: &str) -> Vec<Message> {
    vec![Message::user(opening), Message::assistant("Long work."), Message::user("Go on.")]
}

#[tokio::test]
async fn a_resumed_history_stays_cached_when_its_first_call_is_cancelled_and_added_to() {
    for model in ["sonnet", "claude-haiku-4-5"] {
        let fixture = Fixture::new().await;
        let (tether, gate) = (tether(fixture.config().claude_notes(true)), Gate::new());
        fixture.upstream.script([Response::text("Never finished.").hold(&gate, 3)]);
        let mut history = resumed("Yesterday.");
        let mut turn = tether.stream(Request::new(model, &history));
        while turn.next().await.unwrap().text().is_none() {}
        drop(turn);

        history.push(Message::user("No, wait."));
        tether.complete(Request::new(model, &history)).await.unwrap();
        let requests = fixture.upstream.requests();
        assert_eq!((requests.len(), requests[1].lost_since(&requests[0])), (2, vec![]), "{model}");
        assert!(requests[1].contains("Today's date"));
    }
}

#[tokio::test]
async fn the_model_gets_only_the_hosts_words_unless_the_notes_are_on() {
    let fixture = Fixture::new().await;
    for model in ["sonnet", "claude-haiku-4-5"] {
        for history in [resumed("Yesterday."), vec![Message::user("Hi.")]] {
            let ask = async |config| {
                tether(config).complete(Request::new(model, &history)).await.unwrap();
                fixture.upstream.last().unwrap()
            };
            let clean = ask(fixture.config()).await;
            let said = clean
                .prompt()
                .into_iter()
                .filter(|part| part.contains(r#""text""#) && !part.starts_with("prompt"));
            assert_eq!(said.count(), history.len(), "{clean:?}");
            let noted =
                ask(fixture.config().home(fixture.sandbox.data().join("noted")).claude_notes(true))
                    .await;
            assert!(
                noted.contains("Today's date")
                    && noted.contains(fixture.sandbox.work().to_str().unwrap())
            );
        }
    }
}

#[tokio::test]
async fn once_the_opening_notes_are_known_an_import_takes_one_start() {
    let fixture = Fixture::new().await;
    let cli = tools::claude(CEILING);
    let tether =
        tether(fixture.config().claude(fixture.sandbox.tracked(&cli).unwrap()).claude_notes(true));
    tether.complete(hello("sonnet")).await.unwrap();
    tether.complete(Request::new("sonnet", resumed("Yesterday."))).await.unwrap();
    assert_eq!((fixture.sandbox.launches().len(), fixture.upstream.count()), (2, 2));
}

impl Fixture {
    /// With this CLI, in this time zone.
    fn config_on(&self, version: &str, zone: &str) -> Config {
        let environment = self.sandbox.env(self.upstream.url());
        let environment = environment.into_iter().chain([("TZ".into(), zone.into())]);
        self.config().claude(tools::claude(version)).environment(environment)
    }

    /// Thinks once on `before`, goes on on `after`, and gives the kinds of the second call's notices.
    async fn think_and_resume(
        &self,
        model: &str,
        before: Config,
        after: Config,
    ) -> Vec<NoticeKind> {
        self.upstream.script([Response::blocks([thinking("Hm."), text("So.")])]);
        let first = tether(before);
        let reply = first.complete(hello(model)).await.unwrap();
        first.shutdown().await;
        let history = [Message::user("Hello."), reply.message, Message::user("Go on.")];
        let reply = tether(after).complete(Request::new(model, history)).await.unwrap();
        assert_eq!(self.upstream.count(), 2);
        assert_eq!(self.upstream.last().unwrap().blocks("assistant")[0], thinking("Hm."));
        reply.notices.iter().map(|notice| notice.kind).collect()
    }
}

#[tokio::test]
async fn thinking_outlasts_an_update_of_the_cli_that_also_moves_the_alias() {
    let fixture = Fixture::new().await;
    let before = fixture.config_on(tether_testkit::tools::TUI_FLOOR, "Etc/GMT+12");
    let after = fixture.config_on(CEILING, "Etc/GMT-14");
    assert_eq!(fixture.think_and_resume("opus", before, after).await, []);
    let requests = fixture.upstream.requests();
    assert_ne!(requests[0].body["model"], requests[1].body["model"]);
    assert_eq!(requests[1].lost_since(&requests[0]), [""; 0]);
}
