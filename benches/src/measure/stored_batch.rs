//! The memory of a stored batch, in a host that is a process of its own.
//!
//! The backend runs in memory, since ten thousand requests to a CLI would add only time.

use std::process::Command;

use tether_batch::{Batches, Item, Runner};
use tether_core::backend::{Identity, Launch, Process, async_trait};
use tether_core::{Account, Backend, Message, Request, Tether};
use tether_testkit::MemoryBackend;

use super::Scale;
use crate::report::{Measure, Table};
use crate::{Result, system};

const ITEM_BYTES: usize = 4000;

pub(crate) fn run(scale: Scale) -> Result<Vec<Table>> {
    let mut table = Table::new(Table::STORED_BATCH, "MB");
    for items in [scale.batch_items / 10, scale.batch_items] {
        let mut host = Command::new(std::env::current_exe()?);
        let output = host.args(["--batch-host", &items.to_string()]).env_clear().output()?;
        let megabytes = String::from_utf8(output.stdout)?.trim().parse();
        let megabytes =
            megabytes.map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())?;
        table.add(Measure::Items(items), Table::HOST, megabytes);
    }
    Ok(vec![table])
}

/// Stores a batch, runs it, reads its results, and prints its peak memory.
pub(crate) async fn host(items: usize) -> Result {
    let folder = tempfile::tempdir()?;
    let item = |number: usize| {
        let words = format!("{number} {}", "w".repeat(ITEM_BYTES));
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
    println!("{}", system::peak_megabytes()?);
    Ok(())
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
