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
//! To offer several logins, see `accounts`. That module, `models`, `install`, `login` and `doctor`
//! come with the `manage` feature, which is on by default and which a backend does not need.
//!
//! The other modules are for authors of backends. [`Claude`] finds the CLI and applies the environment
//! policy, an [`Import`] turns a history into a [`transcript`] with the CLI's [`notes`] in their old
//! places, and [`stream`] drives a process that speaks stream-json.

mod cli;
mod import;
#[cfg(feature = "manage")]
mod manage;
mod process;
mod request;
pub mod stream;
mod told;

pub use cli::claude::Claude;
pub use cli::config::Config;
pub use cli::failure::Failure;
pub use cli::greeting::Greeting;
pub use cli::mode::Mode;
pub use cli::policy::Policy;
pub use cli::supported;
pub use cli::version::{CEILING, Cli, FLOOR};
pub use import::{Import, notes, transcript};
#[cfg(feature = "manage")]
pub use manage::{
    accounts, dialog::Dialog, doctor, install, login, models, settings_file::SettingsFile,
};
pub use notes::NoteTracker;
pub use process::bookkeeper::Bookkeeper;
pub use process::{child, lines, mcp, owner, renewal};
pub use request::{fidelity, tools};
pub use semver::Version;
pub use told::Told;

/// The former name of [`NoteTracker`].
#[deprecated(note = "use `NoteTracker`")]
pub type Trail = NoteTracker;
