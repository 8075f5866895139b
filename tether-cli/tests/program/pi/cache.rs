//! One script on Pi's own provider and on tether, and how much of each request the next one keeps.

use std::fs;

use serde_json::json;
use tether_testkit::upstream::{Recorded, Response, call};

use super::driver::{MODEL, Pi};
use crate::host::Machine;

on_each_pi!(tether_keeps_as_much_as_pis_own_provider);

/// In whole percent of the earlier request, rounded down.
fn kept(earlier: &Recorded, later: &Recorded) -> usize {
    let [all, lost] =
        [earlier.prompt(), later.lost_since(earlier)].map(|parts| parts.concat().len());
    100 * (all - lost) / all
}

/// The share that is kept across each step.
async fn script(version: &str, provider: &str) -> Vec<(&'static str, usize)> {
    let machine = Machine::with_pi().await;
    let Machine { upstream, sandbox, .. } = &machine;
    let start = |more: &[&str]| {
        let mut pi = machine.plain_pi(version, &["--provider", provider, "--model", MODEL]);
        Pi::start(pi.args(more).env("ANTHROPIC_API_KEY", "placeholder"))
    };
    let write = |name: &str, text: &str| fs::write(sandbox.work().join(name), text).unwrap();
    write("AGENTS.md", "Tie knots.");
    write("long.txt", &"A line of thirty-four bytes, this\n".repeat(1000));
    upstream.push(Response::blocks([call("toolu_a", "read", json!({"path": "long.txt"}))]));
    let mut pi = start(&["--thinking", "medium"]);
    pi.ask("Read it").await;

    let mut shares = Vec::new();
    for step in ["thinking", "activation", "plan mode", "AGENTS.md", "resume", "next turn"] {
        let earlier = upstream.last().unwrap();
        match step {
            "thinking" => _ = pi.rpc("set_thinking_level", json!({"level": "high"})).await,
            "activation" => _ = pi.command("/tools read bash edit write plot grep").await,
            "plan mode" => _ = pi.command("/tools read bash plot grep").await,
            "AGENTS.md" => {
                write("AGENTS.md", "Splice ropes.");
                pi.command("/again").await;
            }
            "resume" => {
                pi.stop().await;
                pi = start(&["--continue"]);
            }
            _ => {}
        }
        pi.ask(step).await;
        let later = upstream.last().unwrap();
        let change = match step {
            "thinking" => r#""effort":"high""#,
            "activation" => r#""name":"grep""#,
            "plan mode" if provider == "tether" => "Do not call these tools any more: edit, write",
            "plan mode" => "tool_removal",
            _ => "Splice ropes.",
        };
        let has_changed = later.body.to_string().contains(change);
        assert!(has_changed && later.rejection.is_none(), "{provider}, {step}: {later:?}");
        shares.push((step, kept(&earlier, &later)));
    }
    assert_eq!((upstream.count(), pi.times_told("prompt cache")), (8, 0), "{:?}", pi.told);
    shares
}

async fn tether_keeps_as_much_as_pis_own_provider(version: &str) {
    let (own, tether) = tokio::join!(script(version, "anthropic"), script(version, "tether"));
    assert_eq!(tether, own);
    assert!(tether.iter().all(|(_, share)| *share == 100), "{tether:?}");
}
