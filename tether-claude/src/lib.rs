//! What tether's backends share about the Claude Code CLI.
//!
//! A host needs only [`Config`], which it gives to a backend:
//!
//! ```
//! use tether_claude::Config;
//!
//! let config = Config::new().working_dir("/srv/project").pass_env(["ANTHROPIC_BASE_URL"]);
//! ```
//!
//! To offer several logins, see [`accounts`]. [`models`], [`install`] and [`doctor`] are the
//! rest of what the `tether` program offers its users.
//!
//! The other modules are for authors of backends. [`Claude`] finds the CLI and applies the environment
//! policy, an [`Import`] turns a history into a [`transcript`] with the CLI's [`notes`] in their old
//! places, and [`stream`] drives a process that speaks stream-json.

pub mod accounts;
pub mod child;
mod claude;
mod config;
mod dialog;
mod disclosures;
pub mod doctor;
mod environment;
mod errand;
mod failure;
pub mod fidelity;
mod generation;
mod import;
pub mod install;
pub mod lines;
pub mod login;
pub mod mcp;
mod mode;
pub mod models;
pub mod notes;
pub mod options;
pub mod owner;
mod policy;
mod rehearsals;
mod run_dir;
mod settings;
pub mod stream;
mod table;
pub mod tools;
mod trail;
pub mod transcript;
mod tuning;
mod version;

pub use claude::Claude;
pub use config::Config;
pub use dialog::Dialog;
pub use disclosures::Disclosures;
pub use failure::Failure;
pub use import::Import;
pub use mode::Mode;
pub use policy::Policy;
pub use semver::Version;
pub use trail::Trail;
pub use version::{CEILING, Cli, FLOOR};
