//! What a probe must not do on the real CLI.

use serde_json::json;

use crate::{Fixture, hello, tether};

#[tokio::test]
async fn a_probe_runs_none_of_the_hooks_that_a_call_does() {
    let fixture = Fixture::new().await;
    fixture.upstream.set_cache_minimum(1);
    let hook = json!([{"hooks": [{"type": "command", "command": "echo ran >> hooks.log"}]}]);
    let settings = json!({"hooks": {"SessionStart": hook, "UserPromptSubmit": hook}});
    let tether = tether(fixture.config().settings(settings));
    tether.complete(hello("sonnet").conversation("key")).await.unwrap();
    let log = fixture.sandbox.work().join("hooks.log");
    std::fs::remove_file(&log).expect("the call has run its hooks");

    assert!(tether.warm("key").await.unwrap().hit);
    tether.shutdown().await;
    assert!(!log.exists());
    assert_eq!(fixture.upstream.count(), 2);
}
