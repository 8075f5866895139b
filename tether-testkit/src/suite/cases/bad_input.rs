//! Bad input gets a typed error before anything is billed, and the next call works.

use std::ffi::OsStr;

use serde_json::json;
use tether_core::limits::{MAX_JSON_DEPTH, MAX_TOOLS};
use tether_core::{ErrorKind, Message, Request, Route, Tool, ToolCall};

use super::Case;
use crate::sandbox::tracking::write_executable;
use crate::suite::fixtures::{results, tool};
use crate::suite::host::Host;

pub(super) fn cases() -> Vec<Case> {
    cases![
        a_broken_history_is_refused,
        a_tool_that_would_be_altered_is_refused_by_name,
        input_past_a_limit_is_refused,
        a_refusal_leaves_the_parked_process_alone[Append],
        a_missing_cli_is_named[Cli],
        an_old_cli_is_refused[Cli],
        no_login_is_reported[Cli],
    ]
}

fn hello(host: &Host) -> Request {
    host.chat.request_for([Message::user("Hello.")])
}

async fn assert_invalid(host: &Host, request: Request, cause: &str) {
    let error = host.refuses(ErrorKind::InvalidRequest, request).await;
    assert!(error.to_string().contains(cause), "{error} does not say {cause:?}");
    assert_eq!(host.launches(), []);
}

async fn a_broken_history_is_refused(host: &mut Host) {
    let call = ToolCall::new("toolu_a", "read", json!({}));
    let (ask, calls) = (Message::user("Read."), Message::assistant(call.clone()));
    let result = Message::user(call.result("alpha"));
    let broken = [
        (vec![], "empty"),
        (vec![Message::user(" \n")], "empty"),
        (vec![ask.clone(), calls.clone()], "ends with a reply"),
        (vec![ask.clone(), calls.clone(), ask.clone()], "no result"),
        (vec![ask.clone(), Message::assistant("No."), result.clone()], "answers no call"),
        (vec![ask.clone(), calls, result.clone(), result], "repeated"),
    ];
    for (history, cause) in broken {
        assert_invalid(host, host.chat.request_for(history), cause).await;
    }
    assert_invalid(host, Request::new("--help", [ask]), "not a model name").await;
    host.say("Hello.").await;
}

async fn a_tool_that_would_be_altered_is_refused_by_name(host: &mut Host) {
    for keyword in ["anyOf", "oneOf", "allOf"] {
        let schema = json!({"type": "object", keyword: [{"required": ["a"]}, {"required": ["b"]}]});
        let tools = [tool("read"), Tool::new("either", "", schema)];
        assert_invalid(host, hello(host).tools(tools), &format!("\"either\" has `{keyword}`"))
            .await;
    }
    assert_invalid(host, hello(host).tools([tool("read"), tool("read")]), "twice").await;
}

async fn input_past_a_limit_is_refused(host: &mut Host) {
    let many: Vec<_> = (0..=MAX_TOOLS).map(|index| tool(&format!("tool{index}"))).collect();
    assert_invalid(host, hello(host).tools(many), "too many").await;
    let deep =
        (0..=MAX_JSON_DEPTH).fold(json!(1), |inner, _| json!({"type": "object", "a": inner}));
    assert_invalid(host, hello(host).tools([Tool::new("deep", "", deep)]), "levels deep").await;
}

async fn a_refusal_leaves_the_parked_process_alone(host: &mut Host) {
    host.start_tools().await;
    let mut one_short = results(&host.chat.history);
    one_short.content.pop();
    let history = [&host.chat.history[..], &[one_short]].concat();
    host.refuses(ErrorKind::InvalidRequest, host.chat.request_for(history)).await;
    assert_eq!(host.finish_tools().await.route, Route::Handoff);
}

async fn a_missing_cli_is_named(host: &mut Host) {
    let installed = std::mem::replace(&mut host.site.claude, host.sandbox.data().join("absent"));
    host.restart().await;
    let error = host.refuses(ErrorKind::NotInstalled, hello(host)).await;
    assert!(error.to_string().contains("absent"), "{error}");
    std::os::unix::fs::symlink(installed, &host.site.claude).expect("a link");
    host.say("Hello.").await;
}

async fn an_old_cli_is_refused(host: &mut Host) {
    host.site.claude = host.sandbox.data().join("old");
    let script = OsStr::new("#!/bin/sh\necho '2.0.1 (Claude Code)'\n");
    write_executable(&host.site.claude, script).expect("a script");
    host.restart().await;
    let error = host.refuses(ErrorKind::UnsupportedVersion, hello(host)).await;
    assert!(error.to_string().contains("2.0.1"), "{error}");
}

async fn no_login_is_reported(host: &mut Host) {
    host.site.unset("CLAUDE_CODE_OAUTH_TOKEN");
    host.restart().await;
    assert!(!host.refuses(ErrorKind::SignedOut, hello(host)).await.is_retryable());
}
