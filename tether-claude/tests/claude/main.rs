//! What can be tested without a real CLI.
#![allow(clippy::unwrap_used)]

#[cfg(unix)]
mod accounts;
mod decoder;
#[cfg(unix)]
mod desk;
mod environment;
mod failure;
#[cfg(unix)]
mod login;
mod notes;
mod send;
mod tools;
#[cfg(unix)]
mod version;
