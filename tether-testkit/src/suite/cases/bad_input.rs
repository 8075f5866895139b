//! Bad input gets a typed error before anything is billed, and the next call works.
//!
//! What core refuses before any launch is the same on every backend, so core's own tests list it.

use std::ffi::OsStr;

use tether_core::{ErrorKind, Message, Request, Route};

use super::Case;
use crate::sandbox::tracking::write_executable;
use crate::suite::fixtures::results;
use crate::suite::host::Host;

pub(super) fn cases() -> Vec<Case> {
    cases![
        a_refusal_leaves_the_parked_process_alone[Append],
        a_missing_cli_is_named[Cli],
        an_old_cli_is_refused[Cli],
        no_login_is_reported[Cli],
    ]
}

fn hello(host: &Host) -> Request {
    host.chat.request_for([Message::user("Hello.")])
}

async fn a_refusal_leaves_the_parked_process_alone(host: &mut Host) {
    host.start_tools().await;
    let mut one_short = results(&host.chat.history);
    one_short.content.pop();
    let history = [&host.chat.history[..], &[one_short]].concat();
    host.refuses(ErrorKind::InvalidRequest, host.chat.request_for(history)).await;
    assert_eq!(host.finish_tools().await.route, Route::Handoff);
}

async fn a_missing_cli_is_named(host: &mut Host) {
    let installed = std::mem::replace(&mut host.site.claude, host.sandbox.data().join("absent"));
    host.restart().await;
    let error = host.refuses(ErrorKind::NotInstalled, hello(host)).await;
    assert!(error.to_string().contains("absent"), "{error}");
    std::os::unix::fs::symlink(installed, &host.site.claude).expect("a link");
    host.say("Hello.").await;
}

async fn an_old_cli_is_refused(host: &mut Host) {
    host.site.claude = host.sandbox.data().join("old");
    let script = OsStr::new("#!/bin/sh\necho '2.0.1 (Claude Code)'\n");
    write_executable(&host.site.claude, script).expect("a script");
    host.restart().await;
    let error = host.refuses(ErrorKind::UnsupportedVersion, hello(host)).await;
    assert!(error.to_string().contains("2.0.1"), "{error}");
}

async fn no_login_is_reported(host: &mut Host) {
    host.site.unset("CLAUDE_CODE_OAUTH_TOKEN");
    host.restart().await;
    assert!(!host.refuses(ErrorKind::SignedOut, hello(host)).await.is_retryable());
}
