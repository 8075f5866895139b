//! What the CLI makes of a host's request: its options, its tools and its content.
//!
//! These modules say what passes unaltered, and word the notice or the refusal for the rest. None
//! does I/O.

pub mod fidelity;
pub(crate) mod generation;
pub mod options;
pub mod tools;
pub(crate) mod tuning;
