//! Neither the credential nor the conversation is left anywhere.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::json;
use tether_core::Message;
use tether_testkit::upstream::{Response, call};
use tracing::Level;

use crate::{Fixture, request, tether};

const TOKEN: &str = "MARKED-PLACEHOLDER";
const WORDS: &str = "PRIVATE-WORDS";

#[tokio::test]
async fn no_log_error_or_file_holds_the_token_or_the_conversation() {
    let mut fixture = Fixture::new().await;
    fixture.set("CLAUDE_CODE_OAUTH_TOKEN", TOKEN);
    let log = fixture.sandbox.data().join("trace.log");
    let subscriber = tracing_subscriber::fmt().with_max_level(Level::TRACE);
    let subscriber = subscriber.with_writer(Arc::new(File::create(&log).unwrap())).finish();
    // With a scoped one, other tests' threads would decide which events are wanted.
    tracing::subscriber::set_global_default(subscriber).unwrap();

    let tether = tether(fixture.config());
    fixture.upstream.script([
        Response::text(WORDS),
        Response::blocks([call("toolu_a", "read", json!({"path": WORDS}))]),
        Response::error(500, "api_error", "broken"),
    ]);
    let mut history = Vec::new();
    for _ in ["an import", "a warm turn"] {
        history.push(Message::user(WORDS));
        history.push(tether.complete(request(&history)).await.unwrap().message);
    }
    let result = history[3].calls().next().unwrap().error(WORDS);
    history.push(Message::user(result));
    let error = tether.complete(request(&history)).await.unwrap_err();
    assert_eq!(fixture.sandbox.files_holding(TOKEN), Vec::<PathBuf>::new());
    tether.shutdown().await;

    let sent = fixture.upstream.last().unwrap();
    assert_eq!(sent.header("authorization"), Some(&*format!("Bearer {TOKEN}")));
    assert!(!format!("{error:?} {tether:?}").contains(TOKEN));
    assert!(fs::read_to_string(&log).unwrap().contains("hyper_util"), "the relay was not traced");
    assert_eq!(fixture.sandbox.files_holding(TOKEN), Vec::<PathBuf>::new());
    assert_eq!(fixture.sandbox.files_holding(WORDS), Vec::<PathBuf>::new());
    assert!(!fixture.sandbox.home().join(".local/share/applications").exists());
}
