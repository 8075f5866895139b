//! The host's tools reach the model as they are, and its calls come back under their names.

use serde_json::json;
use tether_core::{Json, Message, Route, Tool};

use super::Case;
use crate::suite::fixtures::{open_calls, tool};
use crate::suite::host::Host;
use crate::upstream::{Recorded, Response, call};

pub(super) fn cases() -> Vec<Case> {
    cases![
        odd_names_come_back_as_the_hosts,
        names_of_the_clis_own_tools_are_free,
        a_schema_arrives_as_it_is,
        a_schema_keeps_its_order_on_a_reused_process[Cli],
        a_long_description_arrives_whole,
        what_the_cli_would_alter_or_drop_arrives_as_it_is,
        fifty_parallel_calls_are_paired_by_id,
        many_tools_are_all_offered,
    ]
}

/// The model calls each tool by whatever name it was offered under.
async fn each_can_be_called(host: &mut Host, names: &[&str]) {
    host.chat.tools = names.iter().copied().map(tool).collect();
    host.say("Hello.").await;
    let sent = host.sent();
    assert_eq!(sent.tool_names().len(), names.len(), "{:?}", sent.tool_names());
    let calls = (host.chat.tools.iter().enumerate())
        .map(|(index, tool)| call(format!("toolu_{index}"), offered_as(&sent, tool), json!({})));
    let response = Response::blocks(calls.collect::<Vec<_>>());

    host.turn(Message::user("Use them all."), response).await;
    let called = open_calls(&host.chat.history);
    assert_eq!(called.iter().map(|call| &*call.name).collect::<Vec<_>>(), names);
    assert_eq!(host.finish_tools().await.route == Route::Handoff, host.appends());
    host.restart().await;
    host.say("Go on.").await;
}

fn offered_as(sent: &Recorded, tool: &Tool) -> String {
    let mut offered = sent.body["tools"].as_array().into_iter().flatten();
    let found = offered.find(|offered| offered["description"] == *tool.description);
    let name = found.and_then(|offered| offered["name"].as_str());
    name.unwrap_or_else(|| panic!("{:?} is not offered", tool.name)).to_owned()
}

async fn odd_names_come_back_as_the_hosts(host: &mut Host) {
    let (long, longer) = ("n".repeat(64), "n".repeat(100));
    let names = ["fs.read", "fs read", "fs_read", "lire-é", "--help", "mcp__a__b", &long, &longer];
    each_can_be_called(host, &names).await;
}

async fn names_of_the_clis_own_tools_are_free(host: &mut Host) {
    each_can_be_called(host, &["ToolSearch", "Bash", "Read", "Edit", "Write", "Task", "Agent"])
        .await;
}

async fn a_schema_arrives_as_it_is(host: &mut Host) {
    let schema = json!({
        "type": "object",
        "additionalProperties": false,
        "required": ["target"],
        "properties": {
            "target": {"anyOf": [{"$ref": "#/$defs/path"}, {"type": "null"}], "default": null},
            "mode": {"enum": ["a", 1], "description": "é\u{2028}"},
        },
        "$defs": {"path": {"type": "string", "pattern": "^\\w+$"}},
    });
    host.chat.tools = vec![Tool::new("read", "", schema.clone())];
    host.say("Hello.").await;
    assert_eq!(host.sent().body["tools"][0]["input_schema"], schema);
}

async fn a_long_description_arrives_whole(host: &mut Host) {
    // Old CLIs cut it at 2,048.
    for characters in [2_049, 20_000] {
        let description = "é".repeat(characters);
        (host.chat.tools[0].description, host.chat.cached) = (description.as_str().into(), None);
        host.say("Hello.").await;
        assert!(host.sent().contains(&description), "the description was cut");
    }
}

async fn what_the_cli_would_alter_or_drop_arrives_as_it_is(host: &mut Host) {
    let schema = json!({"type": "object", "properties": {"a b$": {"description": "ﬁ\u{200b}"}}});
    host.chat.tools = vec![Tool::new("read", "Wait…", schema.clone())];
    assert_eq!(host.start_tools().await.notices, []);
    let sent = host.sent().body["tools"][0].clone();
    assert_eq!((&sent["description"], &sent["input_schema"]), (&json!("Wait…"), &schema));
    assert_eq!(host.finish_tools().await.route == Route::Handoff, host.appends());
}

async fn fifty_parallel_calls_are_paired_by_id(host: &mut Host) {
    let calls = (0..50).map(|index| call(format!("toolu_{index}"), "read", json!({"path": "a"})));
    host.turn(Message::user("Read it often."), Response::blocks(calls)).await;
    assert_eq!(host.finish_tools().await.route == Route::Handoff, host.appends());
    for id in (0..50).map(|index| format!("toolu_{index}")) {
        assert_eq!(host.sent().result_text(&id), Some(format!("Result of {id}")));
    }
    host.restart().await;
    host.say("Go on.").await;
}

async fn many_tools_are_all_offered(host: &mut Host) {
    host.chat.tools = (0..300).map(|index| tool(&format!("tool{index}"))).collect();
    host.say("Hello.").await;
    assert_eq!(host.sent().tool_names().len(), 300);
    assert!(!host.sent().contains("defer_loading"));
}

async fn a_schema_keeps_its_order_on_a_reused_process(host: &mut Host) {
    host.chat.options = |request| request.one_off();
    for properties in [r#"{"verdict":{},"reasoning":{}}"#, r#"{"reasoning":{},"verdict":{}}"#] {
        let schema = format!(r#"{{"type":"object","properties":{properties}}}"#);
        host.chat.tools = vec![Tool::new("grade", "", schema.parse::<Json>().expect("JSON"))];
        host.elsewhere("Grade it.").await;
        assert!(String::from_utf8_lossy(&host.sent().raw).contains(properties));
    }
}
