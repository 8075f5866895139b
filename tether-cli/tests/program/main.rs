//! The `tether` program on the real Claude Code, against the stand-in.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod accounts;
mod batch;
mod chat;
mod demo;
mod doctor;
mod frames;
mod guard;
mod host;
mod http;
mod install;
mod ledger;
mod lifetime;
mod login;
mod notes;
mod options;
mod pi;
mod pty;
mod run;
mod schema;
mod sdk;
mod terminal;
mod usage;
mod waiting;
mod warming;
