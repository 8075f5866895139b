//! Whatever the host sends reaches the model as it is, on a live process and on an import.

use std::fs;

use tether_core::{Block, Cause, ErrorKind, Message, Role, ToolResult};

use super::Case;
use crate::suite::fixtures::{HAIKU, image, open_calls, pdf, wide_image};
use crate::suite::host::Host;
use crate::upstream::Response;

type Blocks = fn() -> Vec<Block>;

const MESSAGES: [(&str, Blocks); 4] = [
    ("several_texts", || vec!["one".into(), " two\n".into(), "three".into()]),
    ("an_image", || vec!["What is this?".into(), image()]),
    ("a_wide_image_alone", || vec![wide_image()]),
    ("a_pdf", || vec![pdf(), "Sum it up.".into()]),
];

/// Each has whether the run failed.
const RESULTS: [(&str, bool, Blocks); 11] = [
    ("an_empty_result", false, Vec::new),
    ("a_blank_result", false, || vec![" \n".into()]),
    ("a_result_of_padded_texts", false, || vec![" one\n".into(), "two \n".into()]),
    ("a_result_with_images", false, || vec!["Shots:".into(), image(), wide_image()]),
    ("a_result_with_a_pdf", false, || vec![pdf()]),
    ("a_long_result", false, || vec![lines(200_000)]),
    ("a_huge_result", false, || vec![lines(610_000)]),
    ("a_plain_error", true, || vec!["No such file".into()]),
    ("an_empty_error", true, Vec::new),
    ("an_error_of_padded_texts", true, || vec![" no such\n".into(), "file ".into()]),
    ("a_long_error", true, || vec![lines(25_000)]),
];

pub(super) fn cases() -> Vec<Case> {
    let mut cases = cases![
        user_text_stays_text,
        a_long_prompt_arrives_whole,
        a_long_message_is_never_cut[Cli],
        awkward_input_on_haiku,
    ];
    cases.extend(MESSAGES.map(|(name, blocks)| {
        Case::new(name, &[], async move |host: &mut Host| message_arrives(host, blocks()).await)
    }));
    cases.extend(RESULTS.map(|(name, failed, blocks)| {
        let case = async move |host: &mut Host| result_arrives(host, failed, blocks()).await;
        Case::new(name, &[], case)
    }));
    cases
}

fn lines(characters: usize) -> Block {
    let lines: String =
        (0..characters / 20).map(|line| format!("line {line:>6} of many\n")).collect();
    (lines + "end").into()
}

/// As the first message, as a later one, and from the history after a restart.
async fn message_arrives(host: &mut Host, blocks: Vec<Block>) {
    let message = Message::new(Role::User, blocks);
    host.turn(message.clone(), Response::text("ok")).await;
    let reply = host.turn(message, Response::text("ok")).await;
    host.assert_warm_or(Cause::InexactInput, &reply);
    host.restart().await;
    host.say("Go on.").await;
}

async fn result_arrives(host: &mut Host, failed: bool, blocks: Vec<Block>) {
    host.start_tools().await;
    let calls = open_calls(&host.chat.history);
    let mut odd = ToolResult::new(calls[1].id.clone(), blocks);
    odd.is_error = failed;
    let reply =
        host.turn(Message::results([odd, calls[0].result("alpha")]), Response::text("ok")).await;
    host.assert_warm_or(Cause::InexactInput, &reply);
    host.restart().await;
    host.say("Go on.").await;
}

/// For this model the CLI puts its notes among the user's own blocks.
async fn awkward_input_on_haiku(host: &mut Host) {
    host.chat.model = HAIKU;
    message_arrives(host, vec!["one".into(), wide_image(), pdf(), "two".into()]).await;
    result_arrives(host, false, Vec::new()).await;
}

async fn user_text_stays_text(host: &mut Host) {
    let work = host.site.working_dir.clone();
    fs::write(work.join("note.txt"), "FROM-THE-FILE").expect("a file");
    let controls = "a\u{2028}b\u{1b}[201~\tc\r\n\0🦀 ";
    for words in ["/clear", "see @note.txt", "!touch ran", "exit", "# note", "ultrathink", controls]
    {
        host.say(words).await;
    }
    host.restart().await;
    host.say("/compact").await;
    assert!(!host.sent().contains("FROM-THE-FILE") && !work.join("ran").exists());
}

async fn a_long_prompt_arrives_whole(host: &mut Host) {
    host.chat.system = format!("--{}end", "rule. ".repeat(50_000));
    host.say("Hello.").await;
    assert!(host.sent().system_text().ends_with(&host.chat.system), "the prompt was altered");
}

/// A history with a reply and no stored notes is rehearsed twice.
async fn a_long_message_is_never_cut(host: &mut Host) {
    host.chat.model = HAIKU;
    host.chat.history.extend([Message::user("Yesterday."), Message::assistant("Work.")]);
    host.turn(Message::user(lines(150_000)), Response::text("ok")).await;
    host.say("Go on.").await;

    host.restart().await;
    host.chat.history = vec![Message::user(lines(1_000_000))];
    let error = host.begin(Response::text("never")).finish().await.expect_err("an overflow");
    assert_eq!(error.kind(), ErrorKind::ContextOverflow, "{error}");
}
