//! Test tether and its hosts with no login and no cost.
//!
//! # Test a host with no CLI
//!
//! Give the host a [`MemoryBackend`], script its [`Answer`]s, and look at the requests that it has
//! had. It can also fail, hang and crash, and it works while Tokio's time is paused.
//!
//! ```
//! use tether_core::{Message, Request, Tether};
//! use tether_testkit::{Answer, MemoryBackend};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> tether_core::Result<()> {
//! let backend = MemoryBackend::new();
//! backend.script([Answer::text("A bowline.")]);
//!
//! let question = Request::new("sonnet", [Message::user("Name a knot.")]);
//! let reply = Tether::new(backend.clone()).complete(question).await?;
//! assert_eq!(reply.message.text(), "A bowline.");
//! assert_eq!(backend.requests().len(), 1);
//! # Ok(())
//! # }
//! ```
//!
//! # Test a host on the real CLI
//!
//! `upstream` is a scripted stand-in for the Messages API, on loopback. A [`sandbox`] gives Claude
//! Code a scratch home and an environment that points it there, and [`tools`] finds a pinned CLI.
//!
//! # Test a backend
//!
//! `suite` holds the cases that every backend has to pass, and a soak. A test target of a few lines
//! runs them.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `upstream` | on | The `upstream` module, and with it an HTTP server |
//! | `subscriber` | off | `Upstream::subscribe`, and with it TLS |
//! | `suite` | off | The `suite` module, on Unix |

mod memory;
pub mod sandbox;
#[cfg(all(feature = "suite", unix))]
pub mod suite;
pub mod tools;
#[cfg(feature = "upstream")]
pub mod upstream;

pub use memory::{Answer, Launched, MemoryBackend, Received};
