//! Claude Code as a model provider for the Pi coding agent.
//!
//! Users run `tether pi install`, and need nothing from this crate. It has two halves:
//!
//! - The [`Extension`] is a file that Pi loads. It lets Pi's own Anthropic adapter build each
//!   request, carries it to a child process, the *sidecar*, and shows what comes back.
//! - The [`Provider`] runs in the sidecar. It decides what a [`Call`] becomes, and words each
//!   [`Frame`].
//!
//! The frames between the two are private to a release, which is why both carry [`PROTOCOL`].
//!
//! An installer can do what `tether pi install` does:
//!
//! ```no_run
//! use std::path::Path;
//!
//! let extension = tether_pi::Extension::in_folder(Path::new("~/.pi/agent"))?;
//! extension.install(Path::new("/usr/local/bin/tether"))?;
//! # Ok::<(), tether_core::Error>(())
//! ```

mod activity;
mod cache;
mod call;
pub mod catalog;
mod extension;
mod failure;
mod frame;
mod provider;
mod questions;
mod remedy;
mod schemas;
mod status;

pub use call::Call;
pub use extension::{Extension, PROTOCOL, outdated};
pub use failure::Failure;
pub use frame::{Completion, Frame, Outlet};
pub use provider::Provider;
pub use questions::Questions;
pub use remedy::with_remedies;

/// No critical section leaves its data half changed, so a panic elsewhere need not spread.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
