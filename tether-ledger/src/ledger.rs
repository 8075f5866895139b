//! The observer: a bounded queue, and a thread that lives while the queue has rows.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{io, mem, thread};

use parking_lot::{Mutex, MutexGuard};
use tether_core::backend::async_trait;
use tether_core::{Observer, Record, vigil};
use tokio::runtime::{self, Handle};
use tokio::sync::watch;
use uuid::Uuid;

use crate::files;
use crate::row::{Dropped, Entry, Row};

const DEFAULT_MAX_BYTES: u64 = 64 << 20;
const MAX_QUEUED_ROWS: usize = 4096;

/// A stuck disk, or a stopped process that holds the lock, must not keep the host from ending.
const FLUSH_PATIENCE: Duration = Duration::from_secs(5);
/// The same for a host that ends with no shutdown.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

/// An [`Observer`] that appends a row for each record to a file that other processes may share.
///
/// It never blocks or fails a turn: a row that cannot be written is dropped and counted. Clones
/// are the same ledger. Make a new one for each `Tether`, since each numbers its processes from 1.
#[derive(Debug, Clone)]
pub struct Ledger {
    max_bytes: u64,
    project: Option<Arc<Path>>,
    shared: Arc<Shared>,
}

#[derive(Debug)]
struct Shared {
    path: PathBuf,
    run: String,
    queue: Mutex<Queue>,
    /// The last ticket that has been dealt with.
    served: watch::Sender<u64>,
}

#[derive(Debug, Default)]
struct Queue {
    rows: Vec<Row>,
    /// One is drawn for each row and each flush.
    last_ticket: u64,
    has_writer: bool,
    /// Each holds the end of a runtime until the queue is empty.
    vigils: HashMap<runtime::Id, vigil::Guard>,
    dropped: u64,
    /// The part of `dropped` that the file tells of.
    reported_drops: u64,
}

impl Ledger {
    /// A ledger at `path`. This does no I/O: the file and its folder are made with the first row.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let (high, low) = Uuid::new_v4().as_u64_pair();
        let run = format!("{:016x}", high ^ low);
        let shared =
            Shared { path: path.into(), run, queue: Mutex::default(), served: Default::default() };
        let project = std::env::current_dir().ok().map(Into::into);
        Self { max_bytes: DEFAULT_MAX_BYTES, project, shared: Arc::new(shared) }
    }

    /// The size at which the file is rotated. Three older files are kept. The default is 64 MiB.
    #[must_use]
    pub fn rotate_at(self, bytes: u64) -> Self {
        Self { max_bytes: bytes, ..self }
    }

    /// The project of calls that name no working directory. The default is the current folder.
    #[must_use]
    pub fn project(self, folder: impl Into<PathBuf>) -> Self {
        Self { project: Some(folder.into().into()), ..self }
    }

    /// The newest file.
    pub fn path(&self) -> &Path {
        &self.shared.path
    }

    /// The [`Row::run`] of its rows.
    pub fn run(&self) -> &str {
        &self.shared.run
    }

    /// How many rows could not be written so far.
    pub fn dropped(&self) -> u64 {
        self.queue().dropped
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.shared.queue.lock()
    }

    /// Has the queue written, and returns the ticket that says when it is.
    fn wake_writer(&self, queue: &mut Queue) -> u64 {
        queue.last_ticket += 1;
        // Rows come from several runtimes, and the one that ends with `main` may not be the first.
        if let Ok(runtime) = Handle::try_current() {
            queue.vigils.entry(runtime.id()).or_insert_with(|| vigil::keep(EXIT_PATIENCE, || true));
        }
        if !queue.has_writer {
            let (ledger, writer) = (self.clone(), thread::Builder::new());
            // Without a thread, the rows wait for the next attempt.
            queue.has_writer =
                writer.name("tether-ledger".into()).spawn(move || ledger.drain()).is_ok();
        }
        queue.last_ticket
    }

    fn drain(&self) {
        let mut queue = self.queue();
        while *self.shared.served.borrow() < queue.last_ticket {
            let (rows, ticket) = (mem::take(&mut queue.rows), queue.last_ticket);
            let unreported = queue.dropped - queue.reported_drops;
            drop(queue);
            let written = self.write(&rows, unreported).inspect_err(|error| {
                tracing::warn!(%error, "cannot write to {}", self.path().display());
            });
            queue = self.queue();
            match written {
                Ok(()) => queue.reported_drops += unreported,
                Err(_) => queue.dropped += rows.len() as u64,
            }
            self.shared.served.send_replace(ticket);
        }
        queue.has_writer = false;
        queue.vigils.clear();
    }

    fn write(&self, rows: &[Row], dropped: u64) -> io::Result<()> {
        let drop_row = Entry::Dropped(Dropped { rows: dropped });
        let drop_row = (dropped > 0).then(|| Row::now(self.run(), drop_row));
        let mut lines = Vec::new();
        for row in rows.iter().chain(&drop_row) {
            serde_json::to_writer(&mut lines, row)?;
            lines.push(b'\n');
        }
        if lines.is_empty() { Ok(()) } else { files::append(self.path(), &lines, self.max_bytes) }
    }
}

#[async_trait]
impl Observer for Ledger {
    fn observe(&self, record: &Record) {
        let Some(entry) = Entry::of(record, self.run(), self.project.as_deref()) else { return };
        let mut queue = self.queue();
        if queue.rows.len() < MAX_QUEUED_ROWS {
            queue.rows.push(Row::now(self.run(), entry));
        } else {
            queue.dropped += 1;
        }
        self.wake_writer(&mut queue);
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.shared.path)
    }

    /// Waits up to five seconds until every earlier row is written or dropped.
    async fn flush(&self) {
        let ticket = self.wake_writer(&mut self.queue());
        let mut served = self.shared.served.subscribe();
        let waiting = served.wait_for(|served| *served >= ticket);
        if tokio::time::timeout(FLUSH_PATIENCE, waiting).await.is_err() {
            tracing::warn!("gave up waiting for {}", self.path().display());
        }
    }
}
