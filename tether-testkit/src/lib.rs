//! Test tether and its hosts with no login and no cost.
//!
//! - [`MemoryBackend`] answers a host from a script, with no CLI.
//! - `upstream` is a scripted stand-in for the Messages API, on loopback. It needs the `upstream`
//!   feature, which is on by default.
//! - [`sandbox`] gives the real Claude Code CLI a scratch home and an environment that points it at
//!   the stand-in, and [`tools`] finds that CLI.

mod memory;
pub mod sandbox;
pub mod tools;
#[cfg(feature = "upstream")]
pub mod upstream;

pub use memory::{Answer, Launched, MemoryBackend, Received};
