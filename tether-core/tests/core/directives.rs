//! System messages and paused replies in a history.

use serde_json::json;
use tether_core::backend::History;
use tether_core::{Block, Cause, Effort, Json, Message, NoticeKind, Request, Role};

use crate::rig::{APPEND, Rig, import, notices, route};

fn history(messages: &[Message]) -> History {
    History::new(messages.to_vec()).unwrap()
}

#[test]
fn a_system_message_is_content_and_its_effort_is_not() {
    let (hi, rule) = (Message::user("Hi."), Message::system("Be brief."));
    let plain = history(std::slice::from_ref(&hi));
    assert_ne!(history(&[hi.clone(), rule.clone()]).end(), plain.end());
    assert_ne!(
        history(&[hi.clone(), rule.clone()]).end(),
        history(&[hi.clone().with("Be brief.")]).end()
    );
    assert_eq!(history(&[Message::effort(Effort::Low), hi.clone()]).end(), plain.end());

    let answered = history(&[hi.clone(), rule.clone(), Message::assistant("Yes.")]);
    assert_eq!(answered.replies().next().unwrap().0, history(&[hi, rule]).end().digest);
}

#[tokio::test(start_paused = true)]
async fn a_misplaced_system_message_moves_behind_the_next_user_message() {
    let rig = Rig::new();
    let (a, b, rule, yes) = (
        Message::user("a"),
        Message::user("b"),
        Message::system("rule"),
        Message::assistant("Yes."),
    );
    for (given, sent) in [
        (vec![&rule, &a], vec![&a, &rule]),
        (vec![&a, &yes, &rule, &b], vec![&a, &yes, &b, &rule]),
        (vec![&a, &rule, &b], vec![&a.clone().with("b"), &rule]),
    ] {
        let given: Vec<_> = given.into_iter().cloned().collect();
        let reply = rig.tether.complete(Request::new("sonnet", given).one_off()).await.unwrap();
        assert_eq!(notices(&reply), [NoticeKind::InputAdjusted]);
        assert_eq!(Vec::from_iter(&rig.backend.requests().last().unwrap().messages), sent);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_new_system_message_costs_a_launch() {
    let rig = Rig::rewinding(|builder| builder.spares(false));
    let mut chat = rig.idle("Hi.").await;
    chat.history.extend([Message::user("More."), Message::system("Be brief.")]);
    let reply = rig.tether.complete(chat.request()).await.unwrap();
    assert_eq!(route(&reply), import(Cause::SystemMessage));
    chat.history.extend([reply.message, Message::effort(Effort::Max)]);
    assert_eq!(route(&chat.go_on().await), APPEND);
    assert_eq!(rig.backend.requests()[2].setup.effort, Some(Effort::Max));
}

#[test]
fn a_paused_reply_is_resumed_alike_in_every_later_history() {
    let other = |json| Block::Other(Json::from(json));
    let call =
        |id| other(json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {}}));
    let result = |id| other(json!({"type": "web_search_tool_result", "tool_use_id": id}));
    let paused = vec![Message::user("Search."), Message::assistant("Searching.").with(call("a"))];
    let resumed = history(&paused);
    assert_eq!(
        resumed.messages()[1..],
        [Message::assistant("Searching."), Message::user("Continue.")]
    );

    let later = |next: Message| history(&[&paused[..], &[next, Message::user("Thanks.")]].concat());
    assert_eq!(later(Message::assistant("Found.")).messages()[..3], *resumed.messages());
    // As the API resumes it, or as a host may split one reply.
    let direct = later(Message::new(Role::Assistant, [result("a"), "Found.".into()]));
    assert_eq!((direct.messages().len(), direct.messages()[1].content.len()), (3, 4));
}
