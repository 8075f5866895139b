//! Batches that run locally, and outlast the windows of a plan.
//!
//! [`Batches`] stores each [`Batch`] in a folder, and a [`Runner`] sends its items as ordinary calls, with
//! no discount. A batch runs only while a runner attends to it. The next runner, also in another
//! process, goes on where the last has stopped.
//!
//! ```
//! use tether_batch::{Batches, Item, Runner};
//! use tether_core::{Message, Request};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> tether_core::Result<()> {
//! # let tether = tether_core::Tether::new(tether_testkit::MemoryBackend::new());
//! # let folder = tempfile::tempdir().unwrap();
//! let items = ["knot", "sail"].map(|thing| {
//!     Item::new(thing, &Request::new("sonnet", [Message::user(format!("Name a {thing}."))]))
//! });
//! let batch = Batches::new(folder.path()).create(items).await?;
//! Runner::new(tether).run(&batch, |_| {}).await?;
//!
//! let mut results = batch.results().await?;
//! while let Some(result) = results.next().await? {
//!     println!("{}: {:?}", result.custom_id, result.message().map(|it| it.text()));
//! }
//! # Ok(())
//! # }
//! ```

mod batch;
mod draft;
mod item;
mod journal;
mod lines;
mod order;
mod resume;
mod runner;
mod status;
mod store;

pub use batch::{Batch, Results};
pub use item::{Item, ItemResult, MAX_BYTES, MAX_ITEMS, Outcome, read_items};
pub use resume::{Again, Resumed};
pub use runner::{Progress, Runner};
pub use status::{Counts, Status};
pub use store::{Batches, FOLDER_NAME};
use tether_core::{Error, ErrorKind, Result};

/// Runs file work off the async runtime.
async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let broken =
        |error| Error::new(ErrorKind::Internal, format!("a batch's file work broke: {error}"));
    tokio::task::spawn_blocking(work).await.map_err(broken)?
}
