//! The `tether` program on the real Claude Code, against the stand-in.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod chat;
mod demo;
mod frames;
mod host;
mod ledger;
mod lifetime;
mod options;
mod sdk;
mod terminal;
mod warming;
