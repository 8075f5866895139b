//! A tool loop and one more turn, on the backends that the other tests leave out.

use tether_backend_sdk::SDK_VERSION;
use tether_testkit::tools;
use tether_testkit::upstream::Response;
use tokio::process::Command;

use super::driver::{NEWEST, Pi, bash};
use crate::host::Machine;

async fn smoke(backend: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) {
    let machine = Machine::with_pi().await;
    machine.upstream.script([bash("toolu_a", "echo hello"), Response::text("Done")]);
    let mut pi = Pi::start(prepare(machine.pi(NEWEST, &[]).env("TETHER_BACKEND", backend)));
    assert_eq!(pi.ask("One").await, "Done");
    pi.ask("Two").await;
    machine.assert_cache_kept_since(1);
    assert!(machine.upstream.last().unwrap().result_text("toolu_a").unwrap().contains("hello"));
    assert_eq!((machine.upstream.count(), machine.sandbox.launches().len()), (3, 1));
}

#[tokio::test]
async fn sdk() {
    let path = format!("{}:/usr/bin:/bin", tools::node().parent().unwrap().display());
    smoke("sdk", |pi| pi.env("TETHER_AGENT_SDK", tools::agent_sdk(SDK_VERSION)).env("PATH", path))
        .await;
}

#[tokio::test]
async fn tui() {
    smoke("tui", |pi| pi).await;
}
