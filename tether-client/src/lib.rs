//! Use the official Claude Code CLI as the model of your own agent, under your own login.
//!
//! ```no_run
//! use tether::prelude::*;
//!
//! # async fn ask() -> tether::Result<()> {
//! let tether = tether::new();
//! let reply = tether.complete(Request::new("sonnet", [Message::user("Name a knot.")])).await?;
//! println!("{}", reply.message.text());
//! # Ok(())
//! # }
//! ```
//!
//! The page of [`tether_core`] is a tour by task.
//!
//! | Feature | Adds |
//! |---|---|
//! | `print` (default) | `PrintBackend`, `new` and `builder` |
//! | `sdk`, `tui` | `SdkBackend`, and on Unix `TuiBackend` |
//! | `schemars` | `Tether::extract`, `Request::output` and `Tool::of` |
//! | `blocking` | `blocking`, for a host with no async runtime |
//! | `batch` | `batch`, for many calls that may outlast the windows of a plan |
//! | `ledger` | `ledger`, to read the local record of requests, and what `tether usage` makes of it |
//! | `accounts` | `accounts`, `login` and `models`: several logins, and what each can use |

#[cfg(feature = "blocking")]
pub mod blocking;

#[cfg(feature = "print")]
pub use tether_backend_print::PrintBackend;
#[cfg(feature = "sdk")]
pub use tether_backend_sdk::SdkBackend;
#[cfg(all(feature = "tui", unix))]
pub use tether_backend_tui::TuiBackend;
pub use tether_claude::Config;
#[cfg(feature = "accounts")]
pub use tether_claude::{Claude, accounts, login, models};
pub use tether_core::{
    Account, Accounts, Allowance, AllowanceStatus, Backend, Block, Builder, CacheLifetime,
    CachePolicy, CancelHandle, Cause, Confirmed, Delta, Effort, Error, ErrorKind, Event, IntoText,
    Json, Media, Message, Notice, NoticeKind, Observer, OfferedModel, Options, Phase, ProcessId,
    Record, Remedy, Reply, Request, Result, Retry, Role, Route, Selection, Setup, Step, Stop,
    Tether, Text, Thinking, ThinkingDisplay, ThinkingMode, Tool, ToolCall, ToolChoice, ToolResult,
    Turn, Usage, Window, backend, guard, mend, observer, warming,
};

/// What nearly every host uses. It has no `Result` and no `Error`, so that yours keep their names.
pub mod prelude {
    pub use tether_core::{
        Block, CacheLifetime, Effort, ErrorKind, Event, Json, Message, Notice, Reply, Request,
        Retry, Stop, Tether, ThinkingMode, Tool, ToolCall, ToolChoice, ToolResult, Usage, mend,
    };
}

/// Batches that run locally, wait at a usage limit and resume after a kill.
#[cfg(feature = "batch")]
pub mod batch {
    pub use tether_batch::{
        Again, Batch, Batches, Counts, Item, ItemResult, MAX_BYTES, MAX_ITEMS, Outcome, Progress,
        Results, Resumed, Runner, Status, read_items,
    };

    /// The batches in tether's home, which the `tether` program sees too.
    pub fn in_home(config: &crate::Config) -> crate::Result<Batches> {
        Ok(Batches::new(config.home_dir()?.join(tether_batch::FOLDER_NAME)))
    }
}

/// Anthropic's HTTP API and Chat Completions as a service in your process, for a client that exists already.
#[cfg(feature = "http")]
pub mod http {
    pub use tether_http::{Api, Body, Listener, MAX_BODY_BYTES};
}

/// A local record of launches and requests, with no text of any conversation.
#[cfg(feature = "ledger")]
pub mod ledger {
    pub use tether_ledger::{
        FILE_NAME, Ledger, Line, Reader, Summary, Tally, Timeline, row, usage,
    };

    /// The ledger in tether's home, which the `tether` program reads too. [`builder_on`](crate::builder_on)
    /// writes it by itself.
    pub fn in_home(config: &crate::Config) -> crate::Result<Ledger> {
        crate::ledger_in_home(config)
    }
}

/// A tether on the print backend, as the user has set it up; see [`builder_on`]. This does no I/O.
#[cfg(feature = "print")]
pub fn new() -> Tether {
    builder(Config::new()).build()
}

/// Starts to configure a tether on the print backend; see [`builder_on`].
#[cfg(feature = "print")]
pub fn builder(config: Config) -> Builder {
    builder_on(PrintBackend::with_config(config.clone()), config)
}

/// Starts to configure a tether on a `backend` that was made with `config`. This does no I/O.
///
/// Like every other host in that home, it pays with the user's selected account, follows their failover
/// and their threshold, and writes the ledger. What the host then sets on the builder wins.
/// [`Tether::builder`] starts from none of that.
pub fn builder_on(backend: impl Backend, config: Config) -> Builder {
    let mut builder = Tether::builder(backend);
    // With no home, the first call says so.
    if let Some(ledger) = ledger_in_home(&config).ok().filter(|_| config.has_ledger()) {
        builder = builder.observer(ledger);
    }
    builder.accounts(tether_claude::accounts::Roster::new(config))
}

fn ledger_in_home(config: &Config) -> Result<tether_ledger::Ledger> {
    let ledger = tether_ledger::Ledger::new(config.home_dir()?.join(tether_ledger::FILE_NAME));
    Ok(ledger.project(config.absolute_working_dir()?))
}
