//! The frames of `tether stdio`.

use std::time::SystemTime;

use serde_json::{Value, json};
use tether_core::clock;
use tether_core::limits::MAX_LINE_BYTES;
use tether_testkit::sandbox::eventually;
use tether_testkit::upstream::{Gate, Response, call};

use crate::host::{Host, Machine, a_call, its_result, soon, turn, user, write_script};

#[tokio::test]
async fn a_tool_loop_runs_on_one_prewarmed_process() {
    let machine = Machine::new().await;
    let mut host = machine.host();
    let mut prewarm = turn(1, &[]);
    prewarm["op"] = "prewarm".into();
    assert_eq!(host.done(prewarm).await, json!({}));
    assert_eq!((machine.sandbox.launches().len(), machine.upstream.count()), (1, 0));

    machine.upstream.script([a_call()]);
    let first = host.done(turn(1, &[user("Read.")])).await;
    assert_eq!(first["message"]["stop_reason"], "tool_use");
    assert_eq!((&first["route"], &first["account"]), (&json!("import"), &json!("default")));
    assert_eq!(first["model"], "claude-sonnet-5-5");
    assert!(first["id"].is_string() && first["latency_ms"].as_f64() > Some(0.0), "{first}");
    assert!(host.lines[1].starts_with(r#"{"id":1,"event":{"type":"message_start""#));

    let history = [user("Read."), first["message"].clone(), its_result()];
    let second = host.done(turn(1, &history)).await;
    assert_eq!((&second["route"], &second["cause"]), (&json!("handoff"), &Value::Null));
    assert_eq!((machine.sandbox.launches().len(), machine.upstream.count()), (1, 2));
}

#[tokio::test]
async fn key_order_survives_both_ways() {
    let machine = Machine::new().await;
    let mut host = machine.host();
    let arguments = r#"{"z":1,"a":{"y":2,"b":3}}"#;
    machine.upstream.script([Response::blocks([call("toolu_b", "read", arguments.into())])]);
    let earlier = json!([{"type": "tool_use", "id": "toolu_a", "name": "read", "input": "INPUT"}]);
    let history = [user("Read."), json!({"role": "assistant", "content": earlier}), its_result()];
    let line = turn("1", &history).to_string().replace(r#""INPUT""#, r#"{"n":4,"c":5}"#);
    host.write(line + "\n").await;
    host.verdict().await;

    assert!(host.lines.last().unwrap().contains(arguments), "{:?}", host.lines.last());
    let sent = String::from_utf8(machine.upstream.last().unwrap().raw.clone()).unwrap();
    assert!(sent.contains(r#"{"n":4,"c":5}"#), "{sent}");
}

#[tokio::test]
async fn bad_input_is_refused_by_name_and_service_goes_on() {
    let machine = Machine::new().await;
    let mut host = machine.host();
    let with = |key: &str, value: Value| {
        let mut frame = turn("x", &[user("Hi.")]);
        frame[key] = value;
        frame.to_string().into_bytes()
    };
    let deep = format!(r#"{{"id":"x","request":{}{}}}"#, "[".repeat(9999), "]".repeat(9999));
    let unpaired = [user("Hi."), json!({"role": "assistant", "content": "Yes?"}), its_result()];
    let cases = [
        (b"{not json".to_vec(), None, "one JSON object a line"),
        (b"\xff\xfe".to_vec(), None, "one JSON object a line"),
        (b"[]".to_vec(), None, "`id`"),
        (with("id", "x".repeat(257).into()), None, "`id`"),
        (vec![b'x'; MAX_LINE_BYTES + 1], None, "64 MiB"),
        (deep.into_bytes(), Some("x"), "recursion"),
        (with("op", "tern".into()), Some("x"), "`op`"),
        (with("request", "Hi.".into()), Some("x"), "`request`"),
        (with("request", json!({"messages": []})), Some("x"), "`model`"),
        (with("one_off", "yes".into()), Some("x"), "`one_off`"),
        (with("account", 7.into()), Some("x"), "`account`"),
        (turn("x", &[]).to_string().into_bytes(), Some("x"), "history"),
        (turn("x", &unpaired).to_string().into_bytes(), Some("x"), "toolu_a"),
    ];
    for (line, id, cause) in cases {
        host.write(line).await;
        host.write("\n").await;
        let frame = host.verdict().await;
        assert_eq!(
            (&frame["id"], &frame["error"]["kind"]),
            (&json!(id), &json!("invalid_request"))
        );
        assert!(frame["error"]["message"].as_str().unwrap().contains(cause), "{cause}: {frame}");
    }
    assert_eq!((machine.sandbox.launches().len(), machine.upstream.count()), (0, 0));

    let good = turn("x", &[user("Half a pair: HALF")]).to_string().replace("HALF", r"\ud83d");
    host.write(format!("\u{feff}\r\n \n{{\"id\":9,\"op\":\"cancel\"}}\n\u{feff}{good}\r\n")).await;
    assert_eq!(host.verdict().await["done"]["message"]["content"][0]["text"], "ok");
}

#[tokio::test]
async fn an_id_in_use_is_refused_without_ending_its_turn() {
    let (machine, gate) = (Machine::new().await, Gate::new());
    let mut host = machine.host();
    machine.upstream.script([Response::text("First.").hold(&gate, 3)]);
    host.send(turn("1", &[user("One.")])).await;
    soon(gate.reached()).await;

    for intruder in [turn("1", &[user("Two.")]), json!({"id": "1", "op": "unknown"})] {
        host.send(intruder).await;
        let refusal = host.verdict().await;
        assert!(refusal["id"].is_null() && refusal.to_string().contains("in use"), "{refusal}");
    }
    host.done(turn("2", &[user("Meanwhile.")])).await;
    gate.open();
    assert_eq!(host.verdict().await["done"]["message"]["content"][0]["text"], "First.");
}

#[tokio::test]
async fn a_cancel_gives_the_partial_reply() {
    let (machine, gate) = (Machine::new().await, Gate::new());
    let mut host = machine.host();
    machine.upstream.script([Response::text("Half of it").hold(&gate, 3)]);
    host.send(turn("1", &[user("Talk.")])).await;
    while host.until(&["event"]).await["event"]["type"] != "content_block_delta" {}
    host.send(json!({"id": "1", "op": "cancel"})).await;

    let error = host.verdict().await["error"].take();
    assert_eq!((&error["kind"], &error["retryable"]), (&json!("cancelled"), &json!(false)));
    assert_eq!(error["partial"]["content"][0]["text"].as_str().unwrap().trim(), "Half");
}

#[tokio::test]
async fn a_cancel_gets_through_while_the_host_does_not_read() {
    let (machine, gate) = (Machine::new().await, Gate::new());
    let mut host = Host::start(&mut machine.tether(&["stdio", "--max-parked", "0"]));
    // Their refusals are more than the pipe and the queue hold.
    for number in 0..600 {
        host.send(json!({"id": format!("{number:0250}")})).await;
    }
    machine.upstream.script([Response::text("word ".repeat(999)).hold(&gate, 500)]);
    host.send(turn("1", &[user("Talk.")])).await;
    soon(gate.reached()).await;
    host.send(json!({"id": "1", "op": "cancel"})).await;
    assert!(eventually(|| machine.sandbox.alive().is_empty()).await);

    let mut kinds = Vec::new();
    for _ in 0..=600 {
        kinds.push(host.verdict().await["error"]["kind"].take());
    }
    assert_eq!(kinds.iter().filter(|kind| *kind == "cancelled").count(), 1);
}

#[tokio::test]
async fn too_many_open_ops_are_refused_and_each_gets_one_verdict() {
    let machine = Machine::new().await;
    let claude = machine.sandbox.home().join("claude");
    write_script(&claude, "exec sleep 600");
    let mut host = Host::start(machine.tether(&["stdio"]).env("TETHER_CLAUDE", claude));
    for id in 0..=1024 {
        host.send(turn(id, &[user("Wait.")])).await;
    }
    let refusal = host.verdict().await;
    assert!(refusal["id"] == 1024 && refusal.to_string().contains("open already"), "{refusal}");

    host.input = None;
    let mut ids = Vec::new();
    for _ in 0..1024 {
        ids.push(host.verdict().await["id"].as_u64().unwrap());
    }
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..1024));
    assert!(host.exit().await.success());
}

#[tokio::test]
async fn one_offs_share_a_process_and_an_unknown_account_is_named() {
    let machine = Machine::new().await;
    let mut host = Host::start(&mut machine.tether(&["stdio", "--account", "absent"]));
    let mut frame = turn("1", &[user("A title, please.")]);
    host.send(frame.clone()).await;
    assert!(host.verdict().await["error"]["message"].as_str().unwrap().contains("absent"));

    (frame["account"], frame["one_off"]) = ("default".into(), true.into());
    assert_eq!(host.done(frame.clone()).await["cause"], "one_off");
    assert_eq!(host.done(frame).await["route"], "rewind");
}

#[tokio::test]
async fn the_allowance_is_reported_and_its_threshold_holds() {
    let machine = Machine::new().await;
    let mut host = Host::start(&mut machine.tether(&["stdio", "--stop-at-utilization", "50%"]));
    let ask = json!({"id": "a", "op": "allowance"});
    assert_eq!(host.done(ask.clone()).await, json!({"allowance": null, "headers": {}}));

    let reset = clock::to_unix(SystemTime::now()) + 3600;
    machine.upstream.script([Response::text("ok").utilization(0.6, reset)]);
    let done = host.done(turn("1", &[user("Hi.")])).await;
    assert_eq!(done["headers"]["anthropic-ratelimit-unified-5h-utilization"], "0.6", "{done}");
    let report = host.done(ask).await;
    assert_eq!(report["allowance"]["status"], "allowed");
    assert_eq!(report["headers"], done["headers"]);

    host.send(turn("2", &[user("Again.")])).await;
    let error = host.verdict().await["error"].take();
    assert_eq!((&error["kind"], &error["resets_at"]), (&json!("usage_limit"), &json!(reset)));
    assert_eq!(machine.upstream.count(), 1);
}

#[tokio::test]
async fn what_the_cli_leaves_out_after_a_refusal_gives_a_notice() {
    let pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg==";
    let source = json!({"type": "base64", "media_type": "image/png", "data": pixel});
    let thought = tether_testkit::upstream::thinking("Hm.");
    let history = [
        user(json!([{"type": "image", "source": source}])),
        json!({"role": "assistant", "content": [thought, {"type": "text", "text": "A dot."}]}),
        user("Sure?"),
    ];
    let machine = Machine::new().await;
    let mut host = machine.host();
    for (refusal, left_out) in [
        (None, ""),
        (
            Some(
                "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
            ),
            "the thinking",
        ),
    ] {
        machine
            .upstream
            .script(refusal.map(|text| Response::error(400, "invalid_request_error", text)));
        host.lines.clear();
        host.done(turn("1", &history)).await;
        let notices: Vec<_> =
            host.lines.iter().filter(|line| line.contains("input_adjusted")).collect();
        assert_eq!(notices.len(), usize::from(refusal.is_some()), "{notices:?}");
        assert!(notices.iter().all(|notice| notice.contains(left_out)), "{notices:?}");
    }
    host.stop().await;
}

#[tokio::test]
async fn hello_and_models_make_no_request() {
    let machine = Machine::new().await;
    let mut host = machine.host();
    let hello = host.done(json!({"id": 1, "op": "hello"})).await;
    assert_eq!(
        (&hello["claude"], &hello["backend"]),
        (&json!(tether_testkit::tools::CEILING), &json!("print"))
    );
    assert!(hello["problem"].is_null() && hello["capabilities"]["options"] == true, "{hello}");
    assert_eq!(machine.sandbox.launches().len(), 0);
    let models = host.done(json!({"id": 1, "op": "models"})).await;
    assert!(
        models["models"].as_array().unwrap().iter().any(|model| model["name"] == "sonnet"),
        "{models}"
    );
    assert_eq!(machine.upstream.count(), 0);

    let mut lost =
        Host::start(machine.tether(&["stdio"]).env("TETHER_CLAUDE", machine.home().join("none")));
    assert_eq!(
        lost.done(json!({"id": 1, "op": "hello"})).await["problem"]["kind"],
        "not_installed"
    );
}

#[tokio::test]
async fn each_reply_has_its_own_cost_and_its_share_of_the_window() {
    let machine = Machine::new().await;
    let mut host = machine.host();
    machine.upstream.script([a_call()]);
    let mut history = vec![user("word ".repeat(40_000))];
    let mut costs = Vec::new();
    for next in [its_result(), user("Thanks."), user("Bye.")] {
        let done = host.done(turn(1, &history)).await;
        assert_eq!(done["context_window"], 1_000_000);
        assert!((0.05..0.06).contains(&done["context_share"].as_f64().unwrap()), "{done}");
        costs.push(done["cost_usd"].as_f64().unwrap());
        history.extend([done["message"].clone(), next]);
    }
    // The first writes the cache, and the others only read it.
    assert!(costs[0] > 10.0 * costs[1] && (0.9..1.1).contains(&(costs[1] / costs[2])), "{costs:?}");
    assert!(!host.lines.iter().any(|line| line.contains(r#""notice""#)), "{:?}", host.lines);
}

#[tokio::test]
async fn a_piped_frame_is_told_how_to_wait() {
    let machine = Machine::new().await;
    machine.upstream.respond_with(|_| Response::text("never").hold(&Gate::new(), 0));
    let verdict = async |arguments| {
        let input = format!("{}\n", turn(1, &[user("Hi.")]));
        let output = crate::host::finish(&mut machine.tether(arguments), &input).await.stdout;
        output.lines().last().unwrap().parse::<Value>().unwrap()
    };
    let error = verdict(&["stdio"]).await["error"].take();
    assert!(
        error["kind"] == "cancelled" && error["message"].as_str().unwrap().contains("--wait"),
        "{error}"
    );
    machine.upstream.respond_with(|_| Response::text("Hello."));
    assert_eq!(
        verdict(&["stdio", "--wait"]).await["done"]["message"]["content"][0]["text"],
        "Hello."
    );
}
