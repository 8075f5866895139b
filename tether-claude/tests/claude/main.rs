//! What can be tested without a real CLI.
#![allow(clippy::unwrap_used)]

mod decoder;
mod environment;
mod failure;
mod notes;
mod tools;
#[cfg(unix)]
mod version;
