//! What a backend keeps on disk holds no conversation, and is safe to lose.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use tether_core::Message;

use super::Case;
use crate::sandbox::eventually;
use crate::suite::fixtures::{PRIVATE, open_calls};
use crate::suite::host::Host;
use crate::upstream::{Response, call, text, thinking};

pub(super) fn cases() -> Vec<Case> {
    cases![
        no_text_outlasts_shutdown[Cli],
        a_finished_one_off_call_leaves_no_text[Cli],
        a_lost_home_costs_only_the_cache[Cli],
        a_corrupt_home_costs_only_the_cache[Cli],
    ]
}

async fn no_text_outlasts_shutdown(host: &mut Host) {
    host.site.set("DEBUG", "1");
    host.restart().await;
    host.chat.system = PRIVATE.into();
    host.chat.tools[0].description = PRIVATE.into();
    let calling = |id| {
        Response::blocks([
            thinking(format!("{PRIVATE} {id}")),
            text(PRIVATE),
            call(id, "read", json!({"path": PRIVATE})),
        ])
    };
    host.turn(Message::user(PRIVATE), calling("toolu_a")).await;
    let failure = open_calls(&host.chat.history)[0].error(PRIVATE);
    host.turn(Message::user(failure), calling("toolu_b")).await;
    // The CLI writes its logs a second late.
    tokio::time::sleep(Duration::from_millis(1500)).await;
    let result = open_calls(&host.chat.history)[0].result(PRIVATE);
    host.turn(Message::user(result), Response::text(PRIVATE).stop("max_tokens").unhurried()).await;
    host.stop().await;
    assert_eq!(host.sandbox.files_holding(PRIVATE), Vec::<PathBuf>::new());
}

async fn a_finished_one_off_call_leaves_no_text(host: &mut Host) {
    host.chat.options = |request| request.one_off();
    for response in [
        Response::text(PRIVATE),
        Response::blocks([call("toolu_a", "read", json!({"path": PRIVATE}))]),
    ] {
        (host.chat.history, host.chat.cached) = (Vec::new(), None);
        host.turn(Message::user(PRIVATE), response).await;
        host.stays_quiet().await;
        assert!(eventually(|| host.sandbox.files_holding(PRIVATE).is_empty()).await);
    }
    assert_eq!(host.alive() > 0, host.rewinds(), "the process waits for the next item");
}

async fn a_lost_home_costs_only_the_cache(host: &mut Host) {
    host.say("Hello.").await;
    host.restart().await;
    if host.site.home.exists() {
        fs::remove_dir_all(&host.site.home).expect("the home can be removed");
    }
    recovers(host).await;
}

async fn a_corrupt_home_costs_only_the_cache(host: &mut Host) {
    host.say("Hello.").await;
    host.restart().await;
    for file in host.sandbox.files().iter().filter(|file| file.starts_with(&host.site.home)) {
        fs::write(file, b"{\"cut\xff").expect("the file can be written");
    }
    recovers(host).await;
}

async fn recovers(host: &mut Host) {
    host.chat.cached = None;
    host.say("Go on.").await;
    host.restart().await;
    host.say("And on.").await;
}
