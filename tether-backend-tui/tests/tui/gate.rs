//! What the relay lets through.

use std::fs;

use serde_json::json;
use tether_core::{ErrorKind, Message, Route, Tool};
use tether_testkit::sandbox::eventually;
use tether_testkit::upstream::Response;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{Fixture, failure, hello, request, tether};

async fn status(address: &str, target: &str, header: &str, body: &str) -> String {
    let mut socket = TcpStream::connect(address).await.unwrap();
    let head = format!("POST {target} HTTP/1.1\r\nhost: x\r\nconnection: close\r\n{header}");
    let request = format!("{head}content-length: {}\r\n\r\n{body}", body.len());
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut start = [0; 12];
    socket.read_exact(&mut start).await.unwrap();
    String::from_utf8_lossy(&start[9..]).into_owned()
}

#[tokio::test]
async fn the_port_serves_only_its_own_ui_and_no_request_unasked() {
    let mut fixture = Fixture::new().await;
    fixture.before_the_cli(r#"echo "$ANTHROPIC_BASE_URL" > url; echo "$@" > arguments"#);
    let tether = tether(fixture.config());
    tether.complete(hello()).await.unwrap();
    let seen = |name| fs::read_to_string(fixture.sandbox.work().join(name)).unwrap();
    let url = seen("url");
    let (address, secret) = url.trim().trim_start_matches("http://").split_once('/').unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    assert!(!seen("arguments").contains(secret) && !seen("arguments").contains("Hello."));
    let (url, own) = (fixture.sandbox.work().join("url"), fixture.sandbox.data());
    let holding = fixture.sandbox.files_holding(secret);
    assert!(holding.iter().all(|file| *file == url || file.starts_with(own)), "{holding:?}");

    let wrong = "0".repeat(secret.len());
    let wrong_header = format!("x-tether-secret: {wrong}\r\n");
    for target in ["/mcp", "/hook", "/v1/messages", &format!("/{wrong}/v1/messages"), "/"] {
        for header in ["", &wrong_header] {
            assert_eq!(status(address, target, header, "{}").await, "403", "{target}");
        }
    }

    let strays = fixture.upstream.strays().len();
    assert_eq!(status(address, &format!("/{secret}/api/other"), "", "{}").await, "404");
    assert_eq!(fixture.upstream.strays().len(), strays + 1, "another route was not passed on");
    let again = fixture.upstream.last().unwrap().body.to_string();
    assert!(status(address, &format!("/{secret}/v1/messages"), "", "{}").await.starts_with('5'));
    assert!(status(address, &format!("/{secret}/v1/messages"), "", &again).await.starts_with('5'));
    tether.shutdown().await;
    assert_eq!(fixture.upstream.count(), 1);
    // A child of another test holds every descriptor between its fork and its exec.
    let is_closed = eventually(|| std::net::TcpStream::connect(address).is_err()).await;
    assert!(is_closed, "the port is still open");
}

/// With all of its traffic allowed, the UI asks for one token as it starts.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_uis_own_errands_are_refused_and_cost_no_process() {
    crate::require_loopback_only();
    let mut fixture = Fixture::new().await;
    fixture.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "");
    let tether = tether(fixture.config());
    let reply = tether.complete(hello()).await.unwrap();
    let history = [Message::user("Hello."), reply.message, Message::user("Again.")];
    assert_eq!(tether.complete(request(&history)).await.unwrap().route, Route::Append);
    tether.shutdown().await;
    assert_eq!(fixture.upstream.count(), 2);
    assert!(!fixture.upstream.strays().is_empty(), "the UI's other traffic was not allowed");
}

#[tokio::test]
async fn a_request_is_repeated_once_after_a_401() {
    let fixture = Fixture::new().await;
    let expired = || Response::error(401, "authentication_error", "expired");
    fixture.upstream.script([expired(), Response::text("ok")]);
    let tether = tether(fixture.config());
    assert_eq!(tether.complete(hello()).await.unwrap().message.text(), "ok");
    tether.shutdown().await;
    assert_eq!(fixture.upstream.count(), 2);

    fixture.upstream.script([expired(), expired(), expired()]);
    assert_eq!(failure(fixture.config()).await.kind(), ErrorKind::SignedOut);
    assert_eq!(fixture.upstream.count(), 4);
}

#[tokio::test]
async fn a_request_that_lacks_a_tool_is_not_forwarded() {
    let fixture = Fixture::new().await;
    let denied = json!({"permissions": {"deny": ["mcp__host__denied"]}});
    let tether = tether(fixture.config().settings(denied));
    let tools = ["read", "denied"].map(|name| Tool::new(name, "", json!({"type": "object"})));
    let error = tether.complete(hello().tools(tools)).await.unwrap_err();
    tether.shutdown().await;
    assert!(error.to_string().contains(r#"["denied"]"#), "{error}");
    assert_eq!(fixture.upstream.count(), 0);
}

#[tokio::test]
async fn a_start_that_has_no_tools_in_time_is_repeated() {
    let mut fixture = Fixture::new().await;
    let once = r#"[ -e tried ] || set -- "$@" --disallowedTools mcp__host__read; : > tried"#;
    fixture.before_the_cli(once);
    let tether = tether(fixture.config());
    tether.complete(hello()).await.unwrap();
    tether.shutdown().await;
    assert_eq!(fixture.upstream.count(), 1);
    assert_eq!(fixture.upstream.last().unwrap().tool_names(), ["mcp__host__read"]);
    assert!(fixture.sandbox.launches().len() > 1);
}

#[tokio::test]
async fn a_base_url_in_the_settings_does_not_lead_past_the_relay() {
    let mut fixture = Fixture::new().await;
    let settings = json!({"env": {"ANTHROPIC_BASE_URL": fixture.upstream.url()}});
    fixture.set("ANTHROPIC_BASE_URL", format!("{}/outranked", fixture.upstream.url()));
    let tether = tether(fixture.config().settings(settings));
    tether.complete(hello()).await.unwrap();
    tether.shutdown().await;
    assert_eq!(fixture.upstream.count(), 1);
}

#[tokio::test]
async fn a_base_url_that_outranks_ours_is_refused_before_any_request() {
    let mut fixture = Fixture::new().await;
    let url = fixture.upstream.url();
    // As a managed policy would, which a test cannot install.
    let change = format!(
        r#"file=${{TETHER_HOLD%/*}}/settings.json
           changed=$(sed "s|$TETHER_RELAY|{url}|" "$file") && printf %s "$changed" > "$file""#
    );
    fixture.before_the_cli(&change);
    let message = fixture.refusal(fixture.config(), ErrorKind::Config).await;
    assert!(message.contains("policy"), "{message}");
}
