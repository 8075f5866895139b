//! Many conversations on a small pool, in a host that is a process of its own.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Instant;

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tether_backend_print::PrintBackend;
use tether_core::{Message, Tether};
use tokio::process::Command;

use super::Scale;
use crate::contender::Name;
use crate::report::{Measure, Table};
use crate::site::{self, Site};
use crate::workload::{self, MESSAGE_BYTES, call_reply, text_reply};
use crate::{Result, system};

const POOL: usize = 4;

/// Twice the pool, so that a process can be evicted while its tool runs.
const AT_ONCE: usize = 2 * POOL;

#[derive(Serialize, Deserialize)]
pub(crate) struct Order {
    claude: PathBuf,
    home: PathBuf,
    conversations: usize,
    messages: usize,
}

#[derive(Serialize, Deserialize)]
struct Outcome {
    failed: usize,
    peak_megabytes: f64,
    seconds: f64,
}

pub(crate) async fn run(scale: Scale) -> Result<Vec<Table>> {
    let mut table = Table::new(Table::CROWD, "");
    for (is_long, messages) in [(false, scale.long_history / 10), (true, scale.long_history)] {
        eprintln!("         {} conversations of {messages} messages", scale.conversations);
        let Outcome { failed, peak_megabytes, seconds } = serve(scale, messages).await?;
        let label = Name::Print;
        table.add(Measure::Failed { is_long }, label, failed as f64);
        table.add(Measure::HostMemory { is_long }, label, peak_megabytes);
        table.add(Measure::Seconds { is_long }, label, seconds);
    }
    Ok(vec![table])
}

async fn serve(scale: Scale, messages: usize) -> Result<Outcome> {
    let site = Site::new().await?;
    site.upstream.respond_with(|request| {
        let said = request.blocks("user");
        let last = said.iter().rfind(|block| block["type"] == "tool_result");
        if last.is_some_and(|result| result.to_string().contains(RESULT)) {
            text_reply()
        } else {
            call_reply()
        }
    });
    let (claude, home) = (site.claude.clone(), site.sandbox.data().to_owned());
    let order = Order { claude, home, conversations: scale.conversations, messages };
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["--crowd-host", &serde_json::to_string(&order)?]).stderr(Stdio::inherit());
    command.env_clear().envs(site.env()).current_dir(site.sandbox.work()).kill_on_drop(true);
    let host = command.stdout(Stdio::piped()).spawn()?.wait_with_output();
    let forget = async {
        loop {
            site.upstream.wait_for(site.upstream.count() + 1).await;
            site.upstream.forget_requests();
        }
    };
    let output = tokio::select! { output = host => output?, never = forget => never };
    let outcome: Outcome = serde_json::from_slice(&output.stdout)?;
    match site.upstream.count() {
        count if outcome.failed == 0 && count != 2 * scale.conversations => {
            Err(format!("{} calls made {count} requests", 2 * scale.conversations).into())
        }
        _ => Ok(outcome),
    }
}

/// Runs the conversations, and prints their [`Outcome`].
pub(crate) async fn host(order: Order) -> Result {
    let config = site::config(&order.claude, &order.home, &std::env::current_dir()?);
    let tether = Tether::builder(PrintBackend::with_config(config)).max_parked(POOL).build();
    let started = Instant::now();
    let conversations = (0..order.conversations).map(|key| converse(&tether, key, order.messages));
    let outcomes: Vec<_> = stream::iter(conversations).buffer_unordered(AT_ONCE).collect().await;
    let seconds = started.elapsed().as_secs_f64();
    tether.shutdown().await;

    let errors = outcomes.into_iter().filter_map(|outcome| outcome.err());
    let failed = errors.inspect(|error| eprintln!("a conversation failed: {error}")).count();
    let outcome = Outcome { failed, peak_megabytes: system::peak_megabytes()?, seconds };
    println!("{}", serde_json::to_string(&outcome)?);
    Ok(())
}

const RESULT: &str = "What the tool found.";

/// One turn with one tool call, after a history that is new to tether.
async fn converse(tether: &Tether, key: usize, messages: usize) -> Result {
    let mut history = workload::history(messages, MESSAGE_BYTES);
    let request = |history: &[_]| workload::request(history).conversation(key.to_string());
    history.push(Message::user(workload::new_words()));
    let reply = tether.complete(request(&history)).await?.message;
    let result = reply.calls().next().ok_or("the reply has no call")?.result(RESULT);
    history.extend([reply, Message::user(result)]);
    match tether.complete(request(&history)).await?.message.calls().next() {
        Some(_) => Err("the result did not reach the model".into()),
        None => Ok(()),
    }
}
