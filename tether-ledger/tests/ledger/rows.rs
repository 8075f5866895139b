use std::fs;

use serde_json::{Value, json};
use tether_core::{
    Allowance, AllowanceStatus, Error, ErrorKind, Message, Observer, Request, Tether, Tool, Usage,
};
use tether_ledger::Ledger;
use tether_testkit::{Answer, MemoryBackend};

use crate::{rows, scratch};

const SECRET: &str = "marmalade";

/// The rows of one type, without the fields that differ from run to run.
fn stable(ledger: &Ledger, kind: &str) -> Vec<Value> {
    let mut found: Vec<_> = rows(ledger.path()).iter().map(|row| json!(row)).collect();
    found.retain(|row| row["type"] == kind);
    for row in &mut found {
        assert_eq!((&row["v"], &row["run"]), (&json!(1), &json!(ledger.run())));
        let varies = |key: &str| key.ends_with("_ms") || ["v", "run", "type"].contains(&key);
        row.as_object_mut().unwrap().retain(|key, _| !varies(key));
    }
    found
}

#[tokio::test]
async fn a_conversation_leaves_its_figures_and_none_of_its_text() {
    let (_folder, path) = scratch();
    let (ledger, backend) = (Ledger::new(&path).project("/app"), MemoryBackend::new());
    let mut usage = Usage::default();
    (usage.input, usage.output, usage.cache_read) = (1, 2, 3);
    (usage.cache_write, usage.cache_write_1h) = (9, 5);
    let mut allowance = Allowance::new(AllowanceStatus::Warning);
    (allowance.window, allowance.utilization) = (Some("five_hour".into()), Some(0.5));
    backend.script([
        Answer::call(SECRET, SECRET, json!({SECRET: SECRET})).usage(usage).allowance(allowance),
        Answer::error(Error::new(ErrorKind::InvalidRequest, SECRET)),
    ]);
    let tether = Tether::builder(backend).observer(ledger.clone()).build();
    let tools = [Tool::new(SECRET, SECRET, json!({"type": "object"}))];
    let request = |history: &[Message]| {
        Request::new("sonnet", history).system(SECRET).tools(&tools).conversation(SECRET)
    };
    let mut history = vec![Message::user(SECRET)];
    let reply = tether.complete(request(&history)).await.unwrap();
    let results = Message::results(reply.message.calls().map(|call| call.result(SECRET)));
    history.extend([reply.message, results]);
    tether.complete(request(&history)).await.unwrap_err();
    tether.shutdown().await;

    assert!(!fs::read_to_string(&path).unwrap().contains(SECRET));
    let launch = json!({"process": 1, "cause": "new_conversation", "backend": "memory",
        "version": "1", "account": "default", "model": "sonnet", "messages": 1,
        "prompt_bytes": 9, "schema_bytes": 35, "error": null});
    assert_eq!(stable(&ledger, "launch"), [launch]);
    let requests = stable(&ledger, "request");
    let first = json!({"process": 1, "account": "default", "model": "sonnet", "route": "import",
        "cause": "new_conversation", "stop": "tool_use", "error": null, "project": "/app",
        "conversation": format!("{:.6}-1", ledger.run()), "tokens": {"input": 1,
        "output": 2, "cache_read": 3, "cache_write_5m": 4, "cache_write_1h": 5}});
    assert_eq!(requests[0], first);
    assert_eq!([&requests[1]["route"], &requests[1]["error"]], ["handoff", "invalid_request"]);
    let limit = json!({"process": 1, "account": "default", "status": "allowed_warning",
        "window": "five_hour", "utilization": 0.5, "resets_at": null, "using_overage": false});
    assert_eq!(stable(&ledger, "rate_limit"), [limit]);
    assert_eq!(stable(&ledger, "retire"), [json!({"process": 1, "cause": "failed"})]);
    assert_eq!(stable(&ledger, "exit"), [json!({"process": 1, "code": null, "signal": null})]);
}

#[tokio::test]
async fn nothing_is_made_before_the_first_row_and_then_only_for_the_owner() {
    let (folder, _) = scratch();
    let home = folder.path().join("home");
    let ledger = Ledger::new(home.join("ledger.jsonl"));
    ledger.flush().await;
    assert!(!home.exists());

    ledger.observe(&crate::numbered_requests().await(1));
    ledger.flush().await;
    assert_eq!(rows(ledger.path()).len(), 1);
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let modes = [&home, ledger.path()].map(|path| path.metadata().unwrap().mode() & 0o777);
        assert_eq!(modes, [0o700, 0o600]);
    }
}

#[tokio::test]
async fn a_probe_is_a_row_of_its_own() {
    let (_folder, path) = scratch();
    let (ledger, backend) = (Ledger::new(&path).project("/app"), MemoryBackend::new());
    let (mut usage, key) = (Usage::default(), "019b6e2c-7d10-7a55-b1c2-3f0e9d8a4c61");
    usage.cache_read = 9000;
    backend.script([(); 2].map(|()| Answer::text("ok").usage(usage)));
    let tether = Tether::builder(backend).observer(ledger.clone()).build();
    let request =
        Request::new("sonnet", [Message::user("Hello")]).conversation(key).working_dir("sub");
    tether.complete(request).await.unwrap();
    tether.warm(key).await.unwrap();
    tether.shutdown().await;

    let probe = json!({"process": 2, "account": "default", "model": "sonnet", "hit": true,
        "conversation": key, "project": "/app/sub",
        "error": null, "tokens": {"input": 0, "output": 0, "cache_read": 9000,
        "cache_write_5m": 0, "cache_write_1h": 0}});
    assert_eq!(stable(&ledger, "probe"), [probe]);
    assert_eq!(stable(&ledger, "request").len(), 1);
}
