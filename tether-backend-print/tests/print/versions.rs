//! The program changes while the host runs.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::json;
use tether_core::{Block, ErrorKind, Message, Request, Route, Tool};
use tether_testkit::tools::{self, CEILING, FLOOR};
use tether_testkit::upstream::{Response, call};

use crate::{Fixture, hello, tether};

impl Fixture {
    /// A version manager's shim, which stays the same when it is pointed at another `program`.
    fn shim_for(&self, program: &Path) -> PathBuf {
        let current = self.sandbox.data().join("current");
        let _ = fs::remove_file(&current);
        symlink(program, &current).unwrap();
        self.sandbox.tracked(&current).unwrap()
    }
}

#[tokio::test]
async fn a_switch_behind_a_shim_is_noticed() {
    let fixture = Fixture::new().await;
    let tether = tether(fixture.config().claude(fixture.shim_for(&tools::claude(CEILING))));
    tether.complete(hello("claude-sonnet-5-5")).await.unwrap();
    for (version, is_a_message) in [(FLOOR, false), (CEILING, true)] {
        fixture.shim_for(&tools::claude(version));
        let late = Tool::new("late", "The late tool.", json!({"type": "object"}));
        let history = [Message::user(version), Message::system(Block::tool_addition(&late))];
        tether.complete(Request::new("claude-sonnet-5-5", history)).await.unwrap();
        let sent = fixture.upstream.last().unwrap();
        assert!(sent.contains("The late tool."), "{version}");
        assert_eq!(sent.tool_names().is_empty(), is_a_message, "{version}");
    }
}

#[tokio::test]
async fn strict_mode_refuses_a_newer_version_behind_a_shim_until_it_is_switched_back() {
    let (fixture, real) = (Fixture::new().await, tools::claude(CEILING));
    let tether =
        tether(fixture.faulty("newer").claude(fixture.shim_for(&real)).strict_version(true));
    tether.complete(hello("sonnet")).await.unwrap();
    fixture.shim_for(crate::FAULTY_CLAUDE.as_ref());
    let error = tether.complete(hello("haiku")).await.unwrap_err();
    assert_eq!((error.kind(), fixture.upstream.count()), (ErrorKind::UnsupportedVersion, 1));
    fixture.shim_for(&real);
    tether.complete(hello("haiku")).await.unwrap();
}

#[tokio::test]
async fn a_tool_loop_goes_on_while_the_program_is_being_replaced() {
    let fixture = Fixture::new().await;
    let program = fixture.sandbox.data().join("claude");
    symlink(tools::claude(CEILING), &program).unwrap();
    let tether = tether(fixture.config().claude(&program));
    let read = [Tool::new("read", "", json!({"type": "object"}))];
    fixture.upstream.script([Response::blocks([call("toolu_a", "read", json!({}))])]);
    let reply = tether.complete(hello("sonnet").tools(&read)).await.unwrap();

    fs::remove_file(&program).unwrap();
    let results = Message::results(reply.message.calls().map(|call| call.result("alpha")));
    let request = Request::new("sonnet", [Message::user("Hello."), reply.message, results]);
    assert_eq!(tether.complete(request.tools(&read)).await.unwrap().route, Route::Handoff);
    assert_eq!(tether.complete(hello("haiku")).await.unwrap_err().kind(), ErrorKind::NotInstalled);
}
