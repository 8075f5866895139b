use std::time::Duration;

use tether_testkit::upstream::{Plan, Subscriber};

use crate::host::{Host, Machine, finish, turn, user};

const WORK: &str = "work@example.com";

#[tokio::test]
async fn an_address_leaves_the_store_with_its_account_or_when_it_is_cleared() {
    let machine = Machine::new().await;
    let subscriber = machine.upstream.subscribe(&machine.sandbox, Plan::Max).await.unwrap();
    machine.report(&["accounts", "add", "work"]).await;
    let profile = machine.home().join("accounts/work");
    subscriber.sign_in(Some(&profile), WORK, Duration::from_hours(24)).unwrap();
    let signed_in = |arguments: &[&str]| {
        let mut command = machine.tether(arguments);
        command.envs(subscriber.env()).env("TETHER_PASS_ENV", "");
        command
    };
    assert_eq!(finish(&mut signed_in(&["accounts", "status"]), "").await.code, Some(0));
    for account in ["default", "work"] {
        let mut host = Host::start(&mut signed_in(&["stdio", "--account", account]));
        host.done(turn(1, &[user(account)])).await;
        host.stop().await;
    }
    let is_stored = |address| {
        let folder = machine.home().join("notes");
        machine.sandbox.files_holding(address).iter().any(|path| path.starts_with(&folder))
    };
    assert!(is_stored(WORK) && is_stored(Subscriber::EMAIL));

    machine.report(&["accounts", "remove", "work", "--purge", "--force"]).await;
    assert!(!is_stored(WORK) && is_stored(Subscriber::EMAIL));

    let size = machine.report(&["notes"]).await;
    assert!(size["bytes"].as_u64() > Some(0), "{size}");
    assert_eq!(machine.report(&["notes", "clear"]).await["removed"], size);
    assert!(!is_stored(Subscriber::EMAIL));
    assert_eq!(machine.report(&["notes"]).await["records"], 0);
}
