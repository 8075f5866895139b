//! What only happens to a subscriber: remote flags, a policy and the renewal of the login.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use tether_core::{ErrorKind, Message, NoticeKind, Reply};

use super::Case;
use crate::suite::fixtures::has_notice;
use crate::suite::host::Host;
use crate::upstream::{Plan, Response, Subscriber};

const KEY: &str = "sk-placeholder";

pub(super) fn cases() -> Vec<Case> {
    cases![
        remote_flags_leave_the_request_alone[Cli],
        an_expired_login_is_renewed_once[Cli],
        a_managed_policy_applies_and_is_reported[Cli],
        a_credential_in_the_clis_profile_does_not_pay[Cli],
        variables_in_the_clis_profile_change_nothing[Cli],
        a_variable_that_cannot_be_overruled_stops_the_call[Cli],
        an_import_names_no_earlier_message[Cli],
        a_proxy_in_the_users_settings_is_reported[Cli],
    ]
}

async fn remote_flags_leave_the_request_alone(host: &mut Host) {
    host.subscribe(Plan::Max).await;
    for is_on in [false, true, true, false, false] {
        host.subscriber.as_ref().expect("a subscriber").set_flag("tengu_fgts", is_on);
        host.restart().await;
        host.say("Go on.").await;
    }
    assert!(host.sent().contains(Subscriber::EMAIL));
}

async fn an_expired_login_is_renewed_once(host: &mut Host) {
    let subscriber = host.subscribe(Plan::Max).await;
    subscriber.sign_in(None, Subscriber::EMAIL, Duration::ZERO).expect("a login");
    host.say("Hello.").await;
    host.restart().await;
    host.say("Go on.").await;
    assert_eq!(host.subscriber.as_ref().map(Subscriber::renewals), Some(1));
}

fn about_settings(reply: &Reply) -> String {
    let notices = reply.notices.iter().filter(|notice| notice.kind == NoticeKind::ClaudeSettings);
    notices.map(ToString::to_string).collect()
}

async fn a_managed_policy_applies_and_is_reported(host: &mut Host) {
    let hook = json!([{"hooks": [{"type": "command", "command": "echo FROM-THE-HOOK"}]}]);
    host.subscribe(Plan::Team).await.set_managed_settings(json!({
        "availableModels": ["haiku"],
        "env": {"ANTHROPIC_API_KEY": "THE-KEY", "DISABLE_COMPACT": "0", "EDITOR": "ed"},
        "hooks": {"UserPromptSubmit": hook},
    }));
    let reply = host.say("Hello.").await;
    let told = about_settings(&reply);
    for name in ["availableModels", "ANTHROPIC_API_KEY", "DISABLE_COMPACT", "UserPromptSubmit"] {
        assert!(told.contains(name), "{told:?} lacks {name}");
    }
    assert!(!told.contains("THE-KEY") && !told.contains("EDITOR"), "{told}");
    assert!(has_notice(&reply, NoticeKind::ModelSubstituted), "{}", reply.model);
    assert!(host.sent().contains("FROM-THE-HOOK"));
    assert_eq!(about_settings(&host.say("Go on.").await), "");
}

/// Replaces the `env` of the CLI's own `.claude.json`.
fn set_in_profile(host: &Host, env: Value) {
    let path = host.sandbox.home().join(".claude.json");
    let mut profile: Value =
        serde_json::from_slice(&fs::read(&path).expect("a profile")).expect("JSON");
    profile["env"] = env;
    profile["customApiKeyResponses"] = json!({ "approved": [KEY] });
    fs::write(&path, profile.to_string()).expect("a profile");
}

async fn a_credential_in_the_clis_profile_does_not_pay(host: &mut Host) {
    host.subscribe(Plan::Max).await;
    for name in ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"] {
        host.restart().await;
        set_in_profile(host, json!({ name: KEY }));
        let told = about_settings(&host.say("Hello.").await);
        assert!(told.contains(name) && !told.contains(KEY), "{told}");
        assert!(host.sent().headers.iter().all(|(_, value)| !value.contains(KEY)), "{name}");
    }
}

async fn variables_in_the_clis_profile_change_nothing(host: &mut Host) {
    host.subscribe(Plan::Max).await;
    let variables = json!({
        "ANTHROPIC_BETAS": "of-the-profile",
        "CLAUDE_CODE_MAX_RETRIES": "3", "DISABLE_AUTOUPDATER": "1",
    });
    set_in_profile(host, variables);
    host.say("Hello.").await;
    assert!(!host.sent().has_beta("of-the-profile"));
    host.chat.history.push(Message::user("Again."));
    host.fails(ErrorKind::Upstream, Response::error(500, "api_error", "No.")).await;
}

/// A backend that does not change it in a running CLI can overrule it instead.
async fn a_variable_that_cannot_be_overruled_stops_the_call(host: &mut Host) {
    const NAME: &str = "CLAUDE_CODE_EXTRA_BODY";
    host.chat.options = |request| request.max_tokens(77);
    set_in_profile(host, json!({ NAME: r#"{"max_tokens": 5000}"# }));
    if host.rewinds() {
        let request = host.chat.request_for([Message::user("Hello.")]);
        let message = host.refuses(ErrorKind::Config, request).await.to_string();
        assert!(message.contains(NAME) && message.contains(".claude.json"), "{message}");
    } else {
        host.say("Hello.").await;
        assert_eq!(host.sent().body["max_tokens"], 77);
    }
}

async fn an_import_names_no_earlier_message(host: &mut Host) {
    host.subscribe(Plan::Max).await;
    host.chat.history = vec![Message::user("Hello."), Message::assistant("Hi.")];
    host.say("Go on.").await;
    assert_eq!(host.sent().body["diagnostics"]["previous_message_id"], Value::Null);
}

async fn a_proxy_in_the_users_settings_is_reported(host: &mut Host) {
    let folder = host.sandbox.home().join(".claude");
    let settings = json!({"env": {"HTTPS_PROXY": "http://user:PASSWORD@127.0.0.1:1"}});
    fs::create_dir(&folder).expect("a folder");
    fs::write(folder.join("settings.json"), format!("\u{feff}{settings:#}\r\n")).expect("a file");
    let told = about_settings(&host.say("Hello.").await);
    assert!(told.contains("HTTPS_PROXY") && !told.contains("PASSWORD"), "{told:?}");
}
