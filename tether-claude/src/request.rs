//! What the CLI makes of a host's request: its options, its tools and its content.
//!
//! These modules say what passes unaltered, and word the notice or the refusal for the rest. None
//! does I/O.

pub(crate) mod caching;
pub(crate) mod directives;
pub mod fidelity;
pub(crate) mod fit;
pub(crate) mod options;
mod sampling;
pub(crate) mod target;
pub mod tools;
pub(crate) mod tuning;

pub use self::fit::Fit;
