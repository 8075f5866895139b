//! What the `tether` program and its provider for Pi share, so that neither needs the other.
//!
//! This crate is released with those two, and its API is not stable. A host wants `tether-client`.
#![allow(
    clippy::exhaustive_enums,
    clippy::exhaustive_structs,
    reason = "its users match on all of it"
)]

pub mod accounts;
pub mod advice;
pub mod bug_report;
pub mod hooked;
pub mod install;
pub mod layout;
pub mod options;
pub mod report;
pub mod serve;
pub mod since;
pub mod terminal;
pub mod usage;
