//! The blocking client, with no runtime around it.

use tether::blocking::Client;
use tether::prelude::*;
use tether_testkit::{Answer, MemoryBackend};

#[test]
fn it_stays_warm_is_cancelled_from_a_thread_and_leaves_no_process() {
    let backend = MemoryBackend::new();
    backend.script([Answer::text("A bowline."), Answer::text("Half").then_hang()]);
    let client = Client::new(Tether::new(backend.clone())).unwrap();
    let mut history = vec![Message::user("Name a knot.")];
    history.push(client.complete(Request::new("sonnet", &history)).unwrap().message);
    history.push(Message::user("Another."));

    let mut turn = client.stream(Request::new("sonnet", &history));
    assert!(turn.any(|event| event.text() == Some("Half")));
    assert_eq!(backend.launches().len(), 1);
    let handle = turn.cancel_handle();
    std::thread::spawn(move || handle.cancel());
    assert_eq!(turn.finish().unwrap_err().kind(), ErrorKind::Cancelled);

    client.complete(Request::new("sonnet", &history)).unwrap();
    assert_eq!(backend.alive(), 1);
    drop(client);
    assert_eq!(backend.alive(), 0);
}
