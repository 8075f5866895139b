//! The checks that every case rests on must be able to fail.

use std::time::Instant;

use super::*;

fn sent(messages: &str) -> Arc<Recorded> {
    let raw = format!(r#"{{"messages":[{messages}]}}"#).into_bytes();
    let (at, body) = (Instant::now(), serde_json::from_slice(&raw).unwrap());
    let usage = Usage::default();
    Arc::new(Recorded {
        at,
        headers: Vec::new(),
        body,
        raw,
        usage,
        rejection: None,
        dropped: Vec::new(),
    })
}

fn check(requests: &[&str]) {
    let mut chat = Chat { history: vec![Message::user("a")], ..Chat::new() };
    requests.iter().for_each(|messages| chat.check(sent(messages), None));
}

#[test]
#[should_panic(expected = "block 0 was altered")]
fn altered_text_is_caught() {
    check(&[r#"{"role":"user","content":"a\n"}"#]);
}

#[test]
#[should_panic(expected = "block 1 was altered")]
fn an_invented_message_is_caught() {
    check(&[r#"{"role":"user","content":"a"},{"role":"user","content":"Continue."}"#]);
}

#[test]
#[should_panic(expected = "the prefix was lost from part 1 on")]
fn a_changed_note_is_caught() {
    check(&[
        r#"{"role":"user","content":"a"},{"role":"system","content":"Monday"}"#,
        r#"{"role":"user","content":"a"},{"role":"system","content":"Tuesday"}"#,
    ]);
}

#[test]
#[should_panic(expected = "arguments were respelled")]
fn reordered_arguments_are_caught() {
    let call = |input| {
        let call = format!(r#"{{"type":"tool_use","id":"a","name":"b","input":{input}}}"#);
        sent(&format!(r#"{{"role":"assistant","content":[{call}]}}"#))
    };
    assert_kept(&call(r#"{"z":1,"a":2}"#), &call(r#"{"a":2,"z":1}"#));
}
