//! A local record of what a tether launches and requests. It holds no prompt, tool or reply text.
//!
//! # Write one
//!
//! ```
//! use tether_core::{Backend, Tether};
//! use tether_ledger::Ledger;
//!
//! fn with_ledger(backend: impl Backend) -> Tether {
//!     Tether::builder(backend).observer(Ledger::new("state/ledger.jsonl")).build()
//! }
//! ```
//!
//! # Add it up
//!
//! ```
//! use tether_ledger::{Reader, Summary};
//!
//! let summary = Summary::read(Reader::open("state/ledger.jsonl")?, None)?;
//! for (cause, imports) in &summary.imports {
//!     println!("{cause}: {} tokens were not read from the cache", imports.tokens.unread());
//! }
//! # tether_core::Result::<()>::Ok(())
//! ```
//!
//! The module `usage`, with the feature of that name, has prices, windows and a forecast.
//!
//! # Read its rows
//!
//! ```
//! use tether_ledger::row::{Entry, Row};
//! use tether_ledger::{Line, Reader};
//!
//! for line in Reader::open("state/ledger.jsonl")? {
//!     if let Line::Row(Row { entry: Entry::Request(request), .. }) = line? {
//!         println!("{} by {}", request.model, request.route);
//!     }
//! }
//! # tether_core::Result::<()>::Ok(())
//! ```

mod files;
mod ledger;
mod reader;
mod record;
pub mod row;
mod summary;
mod timeline;
#[cfg(feature = "usage")]
pub mod usage;

pub use ledger::Ledger;
pub use reader::{Line, Reader};
pub use summary::{Summary, Tally};
pub use timeline::Timeline;

/// The ledger's name in tether's own folder.
pub const FILE_NAME: &str = "ledger.jsonl";
