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
//! The hidden items serve tether's own backends, and are not stable. A backend of your own builds on
//! `tether_core::backend`.

#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod import;
#[cfg(feature = "roster")]
mod manage;
#[doc(hidden)]
pub mod process;
#[doc(hidden)]
pub mod request;
#[doc(hidden)]
pub mod stream;

pub use cli::claude::Claude;
pub use cli::config::Config;
pub use cli::version::{CEILING, Cli, FLOOR};
#[cfg(feature = "roster")]
#[doc(hidden)]
pub use manage::settings_file::SettingsFile;
#[cfg(feature = "roster")]
pub use manage::{accounts, dialog::Dialog, login};
#[cfg(feature = "manage")]
pub use manage::{doctor, install, models};
pub use semver::Version;
