//! `tether chat`, without a terminal.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use tether_testkit::upstream::{Gate, Response, call, text};

use crate::host::{Host, Machine, finish, soon};

#[tokio::test]
async fn it_reads_files_and_prints_only_the_answer() {
    let machine = Machine::new().await;
    fs::write(machine.sandbox.work().join("notes.txt"), "Tie a bowline.").unwrap();
    let read = |id, path| call(id, "read_file", json!({"path": path}));
    let calls = [read("toolu_in", "notes.txt"), read("toolu_out", "../home/.claude.json")];
    machine.upstream.script([Response::blocks(calls), Response::text("A bowline.")]);
    let run = finish(&mut machine.tether(&["chat", "Which knot?"]), "\u{feff}Piped in.").await;

    assert_eq!((run.code, &*run.stdout), (Some(0), "A bowline.\n"), "{}", run.stderr);
    for shown in
        ["import (new conversation) · ", "read_file {\"path\":\"notes.txt\"}", "handoff · "]
    {
        assert!(run.stderr.contains(shown), "{}", run.stderr);
    }
    let request = machine.upstream.last().unwrap();
    assert!(request.contains("Which knot?\n\nPiped in."));
    assert_eq!(request.result_text("toolu_in").unwrap(), "Tie a bowline.");
    assert!(request.result_text("toolu_out").unwrap().contains("no such path inside"));
    assert!(machine.sandbox.alive().is_empty());
}

#[tokio::test]
async fn nothing_that_the_model_writes_is_an_escape() {
    let machine = Machine::new().await;
    let escape = "\x1b]0;title\x07\u{9b}2J";
    let blocks = [text(escape), call("toolu_a", "read_file", json!({"path": escape}))];
    machine.upstream.script([Response::blocks(blocks)]);
    // With colour on, no filter for pipes is in the way.
    let run = finish(machine.tether(&["chat", "Hi."]).env("CLICOLOR_FORCE", "1"), "").await;
    for output in [run.stdout, run.stderr] {
        assert!(output.contains("]0;title"), "{output:?}");
        assert!(!output.contains("\x1b]") && !output.contains(['\x07', '\u{9b}']), "{output:?}");
    }
}

#[tokio::test]
async fn a_failure_is_named_and_sets_the_exit_code() {
    let machine = Machine::new().await;
    let empty = finish(&mut machine.tether(&["chat"]), " \n").await;
    assert!(empty.code == Some(1) && empty.stderr.contains("nothing to ask"), "{}", empty.stderr);

    machine.upstream.script([Response::error(529, "overloaded_error", "Overloaded")]);
    let failed = finish(&mut machine.tether(&["chat", "Hi."]), "").await;
    assert_eq!((failed.code, &*failed.stdout), (Some(1), ""));
    assert!(failed.stderr.to_lowercase().contains("overloaded"), "{}", failed.stderr);
    assert_eq!(machine.upstream.count(), 1);
}

#[tokio::test]
async fn ctrl_c_ends_the_turn_and_its_process() {
    let (machine, gate) = (Machine::new().await, Gate::new());
    machine.upstream.script([Response::text("Never whole").hold(&gate, 3)]);
    let mut chat = Host::start(&mut machine.tether(&["chat", "Talk."]));
    chat.input = None;
    soon(gate.reached()).await;
    chat.signal(Signal::INT);
    assert_eq!(chat.exit().await.code(), Some(130));
    assert_eq!((machine.sandbox.alive(), machine.upstream.count()), (vec![], 1));
}
