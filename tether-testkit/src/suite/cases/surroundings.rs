//! What is around the CLI neither reaches the model nor costs the prompt cache.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::Case;
use crate::suite::chat::Chat;
use crate::suite::host::Host;

pub(super) fn cases() -> Vec<Case> {
    cases![
        a_new_date_keeps_the_cache[Cli],
        a_new_repository_keeps_the_cache[Cli],
        another_working_directory_keeps_the_cache[Cli],
        switching_the_notes_keeps_the_cache_and_the_thinking[Cli],
        the_users_claude_files_have_no_effect[Cli],
        inherited_variables_change_neither_payer_nor_model[Cli],
    ]
}

/// The two zones are 26 hours apart, so their dates always differ.
async fn a_new_date_keeps_the_cache(host: &mut Host) {
    host.switch_notes(true).await;
    for zone in ["Etc/GMT+12", "Etc/GMT-14", "Etc/GMT-14"] {
        host.site.set("TZ", zone);
        host.restart().await;
        host.say("What day is it?").await;
    }
}

async fn a_new_repository_keeps_the_cache(host: &mut Host) {
    host.switch_notes(true).await;
    host.work().await;
    let mut git = Command::new("git");
    git.args(["init", "--quiet"]).current_dir(&host.site.working_dir);
    let status = git.env_clear().envs(host.site.environment.clone()).status();
    assert!(status.expect("git is installed").success());
    fs::write(host.site.working_dir.join("new.txt"), "untracked").expect("a file");
    restart_twice(host).await;
}

async fn another_working_directory_keeps_the_cache(host: &mut Host) {
    host.switch_notes(true).await;
    host.work().await;
    host.site.working_dir.push("elsewhere");
    fs::create_dir(&host.site.working_dir).expect("a folder");
    restart_twice(host).await;
}

/// A conversation from version 0.2.0 has begun with the notes on.
async fn switching_the_notes_keeps_the_cache_and_the_thinking(host: &mut Host) {
    for (step, are_on) in [true, false, true, false, true, false].into_iter().enumerate() {
        if step == 3 {
            host.chat = Chat { system: "This one begins with no notes.".into(), ..Chat::new() };
        }
        host.switch_notes(are_on).await;
        host.work().await;
        let before = host.chat.clone();
        host.say("One way.").await;
        host.chat = before;
        host.say("Another way.").await;
    }
}

/// The second import has to repeat whatever the CLI said about the change.
async fn restart_twice(host: &mut Host) {
    for words in ["Go on.", "And on."] {
        host.restart().await;
        host.say(words).await;
    }
}

async fn the_users_claude_files_have_no_effect(host: &mut Host) {
    let ran = host.sandbox.data().join("hook-ran");
    let hook = json!([{"hooks": [{"type": "command", "command": format!("touch {ran:?}")}]}]);
    let settings = json!({"hooks": {"SessionStart": hook, "UserPromptSubmit": hook}});
    for root in [host.sandbox.work(), host.sandbox.home()] {
        let folder = root.join(".claude");
        fs::create_dir(&folder).expect("a folder");
        fs::write(folder.join("settings.json"), settings.to_string()).expect("a file");
        for folder in [root, &folder] {
            fs::write(folder.join("CLAUDE.md"), "FROM-CLAUDE-MD").expect("a file");
        }
    }
    host.work().await;
    assert!(!host.sent().contains("FROM-CLAUDE-MD") && !ran.exists());
}

async fn inherited_variables_change_neither_payer_nor_model(host: &mut Host) {
    for name in ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_DEFAULT_SONNET_MODEL"] {
        host.site.set(name, "inherited");
    }
    host.site.set("CLAUDECODE", "1");
    host.restart().await;
    host.chat.model = "sonnet";
    host.say("Hello.").await;
    let sent = host.sent();
    assert!(sent.headers.iter().all(|(_, value)| !value.contains("inherited")));
    assert_ne!(sent.body["model"], "inherited");
}
