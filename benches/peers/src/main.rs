//! `tether-bench-peers CRATE CLAUDE MODEL SYSTEM_PROMPT`: one conversation on a peer crate, by
//! its way of keeping a process alive. It takes JSON lines modelled on Pi's RPC mode.

mod agent_sdk;
mod wrapper;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tokio::sync::mpsc;

struct Setup {
    claude: String,
    model: String,
    system: String,
}

trait Peer: Sized {
    /// The host's tool takes its results from `results`.
    async fn connect(setup: &Setup, results: mpsc::Receiver<String>) -> Result<Self>;
    /// Runs a turn to its end, and interrupts it on a message from `aborts`.
    async fn turn(&mut self, words: String, aborts: &mut mpsc::Receiver<()>) -> Result<()>;
    async fn close(self) -> Result<()>;
}

#[tokio::main]
async fn main() -> Result<()> {
    let Ok([_, name, claude, model, system]) = <[_; 5]>::try_from(Vec::from_iter(std::env::args()))
    else {
        bail!("usage: tether-bench-peers CRATE CLAUDE MODEL SYSTEM_PROMPT");
    };
    let setup = Setup { claude, model, system };
    match &*name {
        "claude-wrapper" => serve::<claude_wrapper::duplex::DuplexSession>(&setup).await,
        "claude-agent-sdk-rs" => serve::<claude_agent_sdk_rs::ClaudeClient>(&setup).await,
        _ => bail!("{name:?} is no peer"),
    }
}

async fn serve<P: Peer>(setup: &Setup) -> Result<()> {
    let (turn, mut turns) = mpsc::channel(1);
    let (result, results) = mpsc::channel(1);
    let (abort, mut aborts) = mpsc::channel(1);
    std::thread::spawn(move || -> Result<()> {
        for line in std::io::stdin().lines() {
            let line: Value = serde_json::from_str(&line?)?;
            let message = line["message"].as_str().map(str::to_owned);
            match line["type"].as_str() {
                Some("get_state") => tell("response"),
                Some("abort") => abort.blocking_send(())?,
                Some("result") => result.blocking_send(message.unwrap_or_default())?,
                _ => turn.blocking_send(message)?,
            }
        }
        Ok(())
    });

    // The first command connects. One with no words does nothing else.
    let mut next = turns.recv().await;
    let mut peer = P::connect(setup, results).await?;
    while let Some(words) = next {
        match words {
            Some(words) => peer.turn(words, &mut aborts).await.map(|()| tell("agent_settled"))?,
            None => tell("response"),
        }
        next = turns.recv().await;
    }
    peer.close().await
}

fn tell(kind: &str) {
    println!("{}", json!({ "type": kind }));
}
