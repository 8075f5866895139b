//! What can be tested without a real CLI.
#![allow(clippy::unwrap_used)]

#[cfg(unix)]
mod accounts;
mod decoder;
mod environment;
mod failure;
#[cfg(unix)]
mod fixture;
#[cfg(unix)]
mod login;
mod notes;
mod send;
mod tools;
#[cfg(unix)]
mod version;
