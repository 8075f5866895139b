//! The peak memory of a host, which is a process of its own for each figure.
//!
//! The backend runs in memory, since a CLI would add only time.

use std::process::Command;

use http_body_util::BodyExt;
use serde::{Deserialize, Serialize};
use tether_batch::{Batches, Item, Runner};
use tether_core::backend::{Identity, Launch, Process, async_trait};
use tether_core::{Account, Backend, Message, Request, Tether};
use tether_http::Api;
use tether_testkit::MemoryBackend;
use tower_service::Service;

use super::Scale;
use super::interfaces::Interface;
use crate::report::{Measure, Table};
use crate::{Result, system};

const TEXT_BYTES: usize = 4000;
pub(crate) const BODY_MEGABYTES: [usize; 2] = [2, 20];

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Job {
    Batch { items: usize },
    Post { path: String, megabytes: usize },
}

pub(crate) fn run(scale: Scale) -> Result<Vec<Table>> {
    let mut batch = Table::new(Table::STORED_BATCH, "MB");
    for items in [scale.batch_items / 10, scale.batch_items] {
        batch.add(Measure::Items(items), Table::HOST, in_a_host(&Job::Batch { items })?);
    }
    let mut service = Table::new(Table::SERVICE_MEMORY, "MB");
    for megabytes in BODY_MEGABYTES {
        for (format, path) in [
            (Interface::Messages, "/v1/messages"),
            (Interface::ChatCompletions, "/v1/chat/completions"),
        ] {
            let peak = in_a_host(&Job::Post { path: path.into(), megabytes })?;
            service.add(Measure::Body(megabytes), format.label(), peak);
        }
    }
    Ok(vec![batch, service])
}

fn in_a_host(job: &Job) -> Result<f64> {
    let mut host = Command::new(std::env::current_exe()?);
    let output = host.args(["--memory-host", &serde_json::to_string(job)?]).env_clear().output()?;
    let megabytes = String::from_utf8(output.stdout)?.trim().parse();
    Ok(megabytes.map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())?)
}

/// Does the job, and prints its megabytes.
pub(crate) async fn host(job: Job) -> Result {
    let megabytes = match job {
        Job::Batch { items } => run_a_batch(items).await?,
        Job::Post { path, megabytes } => {
            // What any call takes would hide the growth.
            let least = post(&path, 0).await?;
            post(&path, megabytes).await? - least
        }
    };
    println!("{megabytes}");
    Ok(())
}

/// Posts a history of that size, and gives the peak so far.
async fn post(path: &str, megabytes: usize) -> Result<f64> {
    let mut body = String::from(r#"{"model":"sonnet","max_tokens":1000,"messages":["#);
    for number in 0..megabytes * 1_000_000 / (2 * TEXT_BYTES) {
        for role in ["user", "assistant"] {
            let words = "w".repeat(TEXT_BYTES);
            body.push_str(&format!(r#"{{"role":"{role}","content":"{number} {words}"}},"#));
        }
    }
    body.push_str(r#"{"role":"user","content":"And now?"}]}"#);
    let mut api = Api::new(Tether::new(Forgetful));
    let (head, reply) = api.call(http::Request::post(path).body(body)?).await?.into_parts();
    let reply = reply.collect().await?.to_bytes();
    if !head.status.is_success() {
        return Err(format!("{path}: {}", String::from_utf8_lossy(&reply)).into());
    }
    system::peak_megabytes()
}

/// Stores a batch, runs it, reads its results, and gives the peak.
async fn run_a_batch(items: usize) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let item = |number: usize| {
        let words = format!("{number} {}", "w".repeat(TEXT_BYTES));
        Item::new(number.to_string(), &Request::new("sonnet", [Message::user(words)]))
    };
    let batch = Batches::new(folder.path()).create((0..items).map(item)).await?;
    Runner::new(Tether::new(Forgetful)).run(&batch, |_| {}).await?;
    let (mut results, mut replies) = (batch.results().await?, 0);
    while let Some(result) = results.next().await? {
        replies += usize::from(result.message().is_some());
    }
    if replies != items {
        return Err(format!("{items} items got {replies} replies").into());
    }
    system::peak_megabytes()
}

/// One [`MemoryBackend`] would keep every request.
#[derive(Debug)]
struct Forgetful;

#[async_trait]
impl Backend for Forgetful {
    async fn identity(&self, account: &Account) -> tether_core::Result<Identity> {
        MemoryBackend::new().identity(account).await
    }

    async fn launch(&self, launch: Launch) -> tether_core::Result<Box<dyn Process>> {
        MemoryBackend::new().launch(launch).await
    }
}
