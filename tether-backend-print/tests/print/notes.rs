use tether_core::{Message, Request};
use tether_testkit::upstream::{Gate, Response};

use crate::{Fixture, hello, tether};

fn resumed(opening: &str) -> Vec<Message> {
    vec![Message::user(opening), Message::assistant("Long work."), Message::user("Go on.")]
}

#[tokio::test]
async fn a_resumed_history_stays_cached_when_its_first_call_is_cancelled_and_added_to() {
    for model in ["sonnet", "claude-haiku-4-5"] {
        let fixture = Fixture::new().await;
        let (tether, gate) = (tether(fixture.config()), Gate::new());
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
async fn once_the_opening_notes_are_known_an_import_takes_one_start() {
    let fixture = Fixture::new().await;
    let cli = tether_testkit::tools::claude(tether_testkit::tools::CEILING);
    let tether = tether(fixture.config().claude(fixture.sandbox.tracked(&cli).unwrap()));
    tether.complete(hello("sonnet")).await.unwrap();
    tether.complete(Request::new("sonnet", resumed("Yesterday."))).await.unwrap();
    assert_eq!((fixture.sandbox.launches().len(), fixture.upstream.count()), (2, 2));
}
