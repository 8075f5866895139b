use std::collections::BTreeMap;

use tether_claude::{Claude, Config};
use tether_core::Account;

const INHERITED: [(&str, &str); 9] = [
    ("ANTHROPIC_API_KEY", "marker-of-a-key"),
    ("ANTHROPIC_BASE_URL", "http://127.0.0.1:1"),
    ("ANTHROPIC_MODEL", ""),
    ("CLAUDECODE", "1"),
    ("CLAUDE_CODE_TMPDIR", "/scratch"),
    ("CLAUDE_CONFIG_DIR", "/profile"),
    ("DISABLE_PROMPT_CACHING_SONNET", "1"),
    ("HTTPS_PROXY", "http://127.0.0.1:2"),
    ("USER", "someone"),
];

fn claude() -> Claude {
    Claude::new(Config::new().environment(INHERITED).pass_env(["ANTHROPIC_BASE_URL"]))
}

fn variables(account: &Account) -> BTreeMap<String, String> {
    let text = |text: &std::ffi::OsStr| text.to_str().unwrap().to_owned();
    let command = claude().command("claude", account);
    command.get_envs().map(|(name, value)| (text(name), text(value.unwrap()))).collect()
}

#[test]
fn only_what_cannot_change_payer_route_or_prompt_is_inherited() {
    let names: Vec<_> = variables(&Account::default()).into_keys().collect();
    assert_eq!(
        names,
        ["ANTHROPIC_BASE_URL", "CLAUDE_CODE_TMPDIR", "CLAUDE_CONFIG_DIR", "HTTPS_PROXY", "USER"]
    );
    let withheld = ["ANTHROPIC_API_KEY", "CLAUDECODE", "DISABLE_PROMPT_CACHING_SONNET"];
    assert_eq!(claude().withheld(), withheld);
}

#[test]
fn only_a_named_account_moves_the_profile() {
    assert_eq!(variables(&Account::default())["CLAUDE_CONFIG_DIR"], "/profile");
    assert_eq!(variables(&Account::new("work", "/other"))["CLAUDE_CONFIG_DIR"], "/other");
}

#[test]
fn debug_output_holds_no_value_that_may_be_a_credential() {
    let settings = serde_json::json!({ "env": { "ANTHROPIC_API_KEY": "marker-of-a-key" } });
    let config = Config::new().environment(INHERITED).settings(settings);
    assert!(!format!("{:?}", Claude::new(config)).contains("marker-of-a-key"));
}
