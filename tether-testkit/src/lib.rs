//! Test tether and its hosts with no login and no cost.
//!
//! - `upstream` is a scripted stand-in for the Messages API, on loopback. It needs the `upstream`
//!   feature, which is on by default.
//! - [`sandbox`] gives the real Claude Code CLI a scratch home and an environment that points it at
//!   the stand-in.

pub mod sandbox;
#[cfg(feature = "upstream")]
pub mod upstream;
