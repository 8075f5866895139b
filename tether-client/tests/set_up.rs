//! What the host's code sets wins over what the user has stored.

use std::fs;

use tether::{Builder, Config, Message, Request, Selection};
use tether_testkit::MemoryBackend;

const SETTINGS: &str =
    r#"{"default_account": "work", "accounts": [{"name": "work", "payer": "subscription"}]}"#;

/// The account that has paid for one call, and the number of its rows in the ledger.
async fn outcome(has_ledger: bool, set: fn(Builder, &Config) -> Builder) -> (String, usize) {
    let home = tempfile::tempdir().expect("a folder");
    fs::write(home.path().join("settings.json"), SETTINGS).expect("a file");
    let config = Config::new().home(home.path()).ledger(has_ledger);
    let tether = set(tether::builder_on(MemoryBackend::new(), config.clone()), &config).build();
    let reply = tether.complete(Request::new("sonnet", [Message::user("Hi.")])).await;
    tether.shutdown().await;
    let ledger = fs::read_to_string(home.path().join("ledger.jsonl")).unwrap_or_default();
    (reply.expect("a reply").account.to_string(), ledger.matches(r#""type":"request""#).count())
}

#[tokio::test]
async fn the_hosts_own_accounts_and_ledger_replace_the_users() {
    assert_eq!(outcome(true, |builder, _| builder).await, ("work".into(), 1));
    let own_login = |builder: Builder, _: &Config| builder.accounts(Selection::default());
    assert_eq!(outcome(false, own_login).await, ("default".into(), 0));
    let named_again = |builder: Builder, config: &Config| {
        builder.observer(tether::ledger::in_home(config).expect("a home"))
    };
    assert_eq!(outcome(true, named_again).await, ("work".into(), 1));
}
