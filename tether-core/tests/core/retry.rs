//! Calls that are sent again.

use tether_core::{ErrorKind, Event, Message, NoticeKind, Request, Retry};
use tether_testkit::Answer;
use tokio::time::Instant;

use crate::rig::{MINUTE, Rig, SECOND, error, notices};

fn hello() -> Request {
    Request::new("sonnet", [Message::user("Hello.")])
}

fn overloaded() -> Answer {
    Answer::error(error(ErrorKind::Overloaded))
}

fn retrying(answers: impl IntoIterator<Item = Answer>) -> Rig {
    let rig = Rig::with(|builder| builder.retry(Retry::times(3).first_wait(SECOND * 4)));
    rig.backend.script(answers);
    rig
}

#[tokio::test(start_paused = true)]
async fn the_waits_double_until_the_retries_are_used_up() {
    let (rig, start) = (retrying([overloaded(), overloaded(), overloaded()]), Instant::now());
    assert_eq!(notices(&rig.tether.complete(hello()).await.unwrap()), [NoticeKind::Retrying; 3]);
    assert!((21..=28).contains(&start.elapsed().as_secs()), "{:?}", start.elapsed());

    rig.backend.script((0..5).map(|_| overloaded()));
    assert_eq!(rig.tether.complete(hello()).await.unwrap_err().kind(), ErrorKind::Overloaded);
    assert_eq!(rig.requests(), 8);
}

#[tokio::test(start_paused = true)]
async fn the_service_says_how_long_to_wait() {
    let busy = |wait| Answer::error(error(ErrorKind::RateLimited).with_retry_after(wait));
    let (rig, start) = (retrying([busy(SECOND * 50)]), Instant::now());
    rig.tether.complete(hello()).await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 50);

    rig.backend.push(busy(MINUTE * 2));
    assert_eq!(rig.tether.complete(hello()).await.unwrap_err().retry_after(), Some(MINUTE * 2));
}

#[tokio::test(start_paused = true)]
async fn a_lasting_failure_is_not_retried() {
    for kind in [ErrorKind::Overage, ErrorKind::UsageLimit, ErrorKind::InvalidRequest] {
        let rig = retrying([Answer::error(error(kind))]);
        assert_eq!(
            (rig.tether.complete(hello()).await.unwrap_err().kind(), rig.requests()),
            (kind, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn output_that_the_host_has_seen_is_never_repeated() {
    let broken = || Answer::text("Half").then_fail(error(ErrorKind::Upstream));
    let rig = retrying([overloaded(), broken()]);
    let mut turn = rig.tether.stream(hello());
    assert!(matches!(turn.next().await, Some(Event::Notice(_))));
    assert_eq!(turn.finish().await.unwrap_err().partial().unwrap().text(), "Half");
    assert_eq!(rig.requests(), 2);

    rig.backend.push(broken());
    assert_eq!(rig.tether.complete(hello()).await.unwrap().message.text(), "ok");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_ends_the_wait() {
    let (rig, start) = (retrying([overloaded()]), Instant::now());
    let mut turn = rig.tether.stream(hello());
    turn.next().await;
    turn.cancel_handle().cancel();
    assert_eq!(turn.finish().await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!((rig.requests(), start.elapsed().as_secs()), (1, 0));
}
