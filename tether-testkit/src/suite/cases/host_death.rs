//! A host that dies leaves no process, causes no request, and exposes nothing.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Case;
use crate::suite::child::ChildHost;
use crate::suite::fixtures::{PRIVATE, two_calls};
use crate::suite::host::Host;
use crate::upstream::{Gate, Response};

pub(super) fn cases() -> Vec<Case> {
    cases![
        killed_while_a_tool_runs[Cli, Append],
        killed_during_a_reply[Cli],
        a_panic_while_a_tool_runs[Cli, Append],
        a_live_hosts_files_are_private_and_left_alone[Cli],
    ]
}

async fn child_host(host: &mut Host, response: Response, until: &'static str) -> ChildHost {
    host.requests += 1;
    host.upstream.script([response]);
    let mut child = ChildHost::spawn(host);
    child.until(until).await;
    assert_eq!(host.alive(), 1);
    child
}

async fn assert_nothing_is_left(host: &mut Host) {
    host.until_alive(0).await;
    host.say("Hello.").await;
    host.stop().await;
    assert_eq!(host.sandbox.files_holding(PRIVATE), Vec::<PathBuf>::new(), "not swept");
}

async fn killed_while_a_tool_runs(host: &mut Host) {
    child_host(host, two_calls(0), "ended").await.kill();
    assert_nothing_is_left(host).await;
}

/// The reply goes on after the host's death, and ends in a way that the CLI would continue.
async fn killed_during_a_reply(host: &mut Host) {
    let gate = Gate::new();
    let response = Response::text("Half of it").stop("max_tokens").hold(&gate, 3);
    child_host(host, response, "begun").await.kill();
    gate.open();
    assert_nothing_is_left(host).await;
}

async fn a_panic_while_a_tool_runs(host: &mut Host) {
    child_host(host, two_calls(0), "ended").await.make_it_panic();
    assert_nothing_is_left(host).await;
}

async fn a_live_hosts_files_are_private_and_left_alone(host: &mut Host) {
    // Longer than the path of a Unix socket can be.
    let long = host.sandbox.tmp().join("long".repeat(40));
    fs::create_dir(&long).expect("a folder");
    host.site.set("TMPDIR", &long);
    host.restart().await;

    let child = child_host(host, Response::text("Half of it").hold(&Gate::new(), 3), "begun").await;
    let holding = host.sandbox.files_holding(PRIVATE);
    let in_home = host.sandbox.files().into_iter().filter(|file| file.starts_with(&host.site.home));
    let mode = |path: &Path| fs::metadata(path).ok().map(|meta| meta.permissions().mode() & 0o777);
    for file in in_home.chain(holding.clone()) {
        // The backend may just have renamed it.
        if let (Some(own), Some(folder)) = (mode(&file), file.parent().and_then(mode)) {
            assert!((own | folder) & 0o077 == 0, "{file:?} is {own:o}, in a folder of {folder:o}");
        }
    }

    host.say("Hello.").await;
    host.tether.shutdown().await;
    assert!(holding.iter().all(|file| file.exists()), "a live host's files were swept");
    drop(child);
    host.until_alive(0).await;
}
