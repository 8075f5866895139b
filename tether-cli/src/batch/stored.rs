//! `tether batch list`, `results` and `cancel`. None of them makes a request.

use std::fmt;
use std::path::{Path, PathBuf};

use clap::Subcommand;
use serde::Serialize;
use tether_batch::{Batch, Batches, Runner, Status};
use tether_core::{Error, Result};
use tether_frontend::advice::Advice;
use tether_frontend::layout;
use tether_frontend::options::{Installation, Options};
use tether_frontend::report::{Report, Sink};

use crate::console::Format;

/// So many characters of an id are shown, and are enough to name it.
const SHORT_ID: usize = "msgbatch_".len() + 8;

#[derive(Debug, Subcommand)]
pub(super) enum Action {
    /// List the stored batches, from the newest
    List {
        #[command(flatten)]
        format: Format,
        #[command(flatten)]
        installation: Installation,
    },
    /// Print the results that a batch has so far
    Results {
        /// The start of its id, or the name of its file [default: the newest batch]
        batch: Option<String>,
        /// Write the results to this file [default: standard output]
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
        #[command(flatten)]
        installation: Installation,
    },
    /// Stop a batch, also in another program. Replies that have begun are finished
    Cancel {
        /// The start of its id, or the name of its file
        batch: String,
        #[command(flatten)]
        installation: Installation,
    },
}

pub(super) async fn act(action: Action, advice: Advice) -> Result<()> {
    match action {
        Action::List { format, installation } => {
            format.with(advice).print(&Listing(Options::on(installation).batches()?.list().await?))
        }
        Action::Results { batch, output, installation } => {
            let batch = find(&Options::on(installation).batches()?, batch.as_deref()).await?;
            super::write_results(&batch, output.as_deref()).await
        }
        Action::Cancel { batch, installation } => {
            let options = Options::on(installation);
            let batch = find(&options.batches()?, Some(&batch)).await?;
            if batch.status().await?.ended_at.is_none() {
                batch.cancel().await?;
            }
            // A runner only marks the rest as cancelled, or waits for the one that does.
            let status = Runner::new(options.tether().await?).run(&batch, |_| {}).await?;
            Format { json: false }.with(advice).print(&Listing(vec![status]))
        }
    }
}

/// Of several with one file, the newest.
async fn find(batches: &Batches, name: Option<&str>) -> Result<Batch> {
    let all = batches.list().await?;
    let by_label = |status: &&Status| {
        let file = name.and_then(|name| Path::new(name).file_name()?.to_str());
        name.is_none()
            || (status.label.is_some() && [name, file].contains(&status.label.as_deref()))
    };
    let start = format!("msgbatch_{}", name.unwrap_or_default().trim_start_matches("msgbatch_"));
    let mut by_id = all.iter().filter(|status| status.id.starts_with(&start));
    let status =
        all.iter().find(by_label).or_else(|| by_id.next().filter(|_| by_id.next().is_none()));
    let missing = || Error::invalid("that names no batch, or several; see `tether batch list`");
    batches.get(&status.ok_or_else(missing)?.id).await?.ok_or_else(missing)
}

#[derive(Serialize)]
struct Listing(Vec<Status>);

impl Report for Listing {}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("No batches.");
        }
        let header =
            ["id", "name", "started", "state", "items", "succeeded", "failed"].map(str::to_owned);
        let row = |status: &Status| {
            let state = match (status.ended_at, status.cancelled_at) {
                (_, Some(_)) => "cancelled",
                (Some(_), None) => "ended",
                (None, None) => "open",
            };
            [
                layout::name(&status.id.chars().take(SHORT_ID).collect::<String>()),
                layout::name(status.label.as_deref().unwrap_or("-")),
                layout::local(status.created_at),
                state.to_owned(),
                status.items.to_string(),
                status.counts.succeeded.to_string(),
                status.counts.errored.to_string(),
            ]
        };
        let rows = Vec::from_iter([header].into_iter().chain(self.0.iter().map(row)));
        let table = fmt::from_fn(|f| layout::table(f, rows.clone(), &[0, 1, 2, 3])).to_string();
        write!(f, "{}", anstream::adapter::strip_str(table.trim_end()))
    }
}
