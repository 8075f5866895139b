//! Use the official Claude Code CLI as the model of your own agent.
//!
//! A host sends its whole conversation on every call, as to any model API, and keeps its prompt,
//! its tools and its history. A [`Tether`] runs the call on a [`Backend`], such as `PrintBackend`
//! from `tether-backend-print`, and keeps the process warm for the next one.
//!
//! The examples here run on `MemoryBackend` from `tether-testkit`, which needs no CLI.
//!
//! # Ask a question
//!
//! ```
//! use tether_core::{Message, Request, Tether};
//! use tether_testkit::MemoryBackend;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> tether_core::Result<()> {
//! let tether = Tether::new(MemoryBackend::new());
//! let request = Request::new("sonnet", [Message::user("Name a knot.")]).system("Be brief.");
//! println!("{}", tether.complete(request).await?.message.text());
//! # Ok(())
//! # }
//! ```
//!
//! # Run tools, and stream
//!
//! ```
//! use serde_json::json;
//! use tether_core::{Message, Request, Stop, Tool};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> tether_core::Result<()> {
//! # let backend = tether_testkit::MemoryBackend::new();
//! # backend.script([tether_testkit::Answer::call("toolu_1", "clock", json!({}))]);
//! # let tether = tether_core::Tether::new(backend);
//! let tools = [Tool::new("clock", "Tells the time.", json!({"type": "object"}))];
//! let mut history = vec![Message::user("Is it late?")];
//! loop {
//!     let mut turn = tether.stream(Request::new("sonnet", &history).tools(&tools));
//!     while let Some(event) = turn.next().await {
//!         print!("{}", event.text().unwrap_or_default()); // dropping `turn` would cancel
//!     }
//!     let reply = turn.finish().await?;
//!     history.push(reply.message.clone());
//!     if reply.stop != Stop::ToolUse {
//!         tether_core::mend(&mut history); // a cut reply may hold a call
//!         break;
//!     }
//!     // Meanwhile the process is parked.
//!     history.push(Message::results(reply.message.calls().map(|call| call.result("23:00"))));
//! }
//! assert_eq!(history.len(), 4);
//! # Ok(())
//! # }
//! ```
//!
//! # Get typed output
//!
//! With the `schemars` feature, `Tether::extract` gives a reply as a Rust type, and `Tool::of` makes a
//! tool from the type that [`ToolCall::parse`] reads. Without it there is [`Request::output_format`].
//!
//! # Handle a failure
//!
//! An [`Error`] has a [kind](ErrorKind), says whether it [is retryable](Error::is_retryable), and keeps
//! the [partial reply](Error::partial). Its message names the cause, and a [`Remedy`] lets a host add
//! its own flag or command. What does not fail a call, but should be known, is a [`Notice`].
//! A [`Retry`] sends calls again, and [`mend`] makes a history valid after a reply that was cut.
//!
//! # Edit, branch, retry or steer
//!
//! Send the history that you want. There is no session to keep in step: processes are found by the
//! content that they hold, and [`Reply::route`] says how the call reached one. A process is only a
//! cache. A new one sends the prefix that the old one would have sent, so losing one costs a
//! launch and never the prompt cache.
//!
//! # Watch the spending
//!
//! One call is one request. The [`guard`] refuses calls that would be billed beyond the user's
//! plan, [`Tether::allowance`] says how much of it is left, and an [`Observer`] sees every request
//! as metadata. Only [`warming`], which is off by default, makes requests of its own.
//!
//! # Use several logins
//!
//! Give the [`Builder`] some [`Accounts`], and name one in a [`Request`]. A [`Selection`] with
//! fallbacks moves a conversation on when its account has no allowance left.
//!
//! # Write a backend
//!
//! See [`backend`]. [`Launch::new`](backend::Launch::new) lets a backend be tested with no [`Tether`].
//!
//! Items that this documentation hides serve tether's own crates, and are not stable.

#[macro_use]
mod support;

pub mod backend;
mod builder;
mod cache;
mod engine;
mod error;
mod history;
mod message;
#[doc(hidden)]
pub mod model;
pub mod observer;
mod offered;
mod remedy;
mod spend;
mod tether;
mod turn;

#[doc(no_inline)]
pub use backend::Backend;
pub use builder::Builder;
pub use cache::CachePolicy;
#[doc(hidden)]
pub use engine::plan;
pub use engine::retry::Retry;
pub use engine::warming;
pub use error::{Error, ErrorKind, Phase, Result};
pub use message::content::{Block, Media, Message, Role, Text, Thinking, ToolCall, ToolResult};
pub use message::event::{Delta, Event};
pub use message::json::Json;
pub use message::marker::CacheLifetime;
pub use message::mend::mend;
pub use message::notice::{Notice, NoticeKind};
pub use message::reply::{Cause, Reply, Route, Stop};
pub use message::request::{
    Effort, Options, Request, Setup, ThinkingDisplay, ThinkingMode, ToolChoice,
};
#[doc(hidden)]
pub use message::schema;
pub use message::step::Step;
pub use message::text::IntoText;
pub use message::tool::Tool;
pub use message::usage::Usage;
#[doc(no_inline)]
pub use observer::{Observer, ProcessId, Record};
pub use offered::OfferedModel;
pub use remedy::Remedy;
pub use spend::account::{Account, Accounts, Selection};
pub use spend::allowance::{Allowance, AllowanceStatus, Window};
pub use spend::guard;
#[doc(hidden)]
pub use support::{clock, limits, parse, private, told, vigil};
pub use tether::Tether;
pub use turn::{CancelHandle, Confirmed, Turn};
