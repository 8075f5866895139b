//! What a user administers: accounts and their logins, installs, models and health checks.
//!
//! No backend needs any of this. Every host needs the accounts, which are the feature `roster`, and
//! `manage` adds the rest. Each report serialises, and its `Display` is text for a person that names
//! no command of any host.

pub mod accounts;
pub(crate) mod dialog;
#[cfg(feature = "manage")]
pub mod doctor;
#[cfg(feature = "manage")]
pub mod install;
pub mod login;
#[cfg(feature = "manage")]
pub mod models;
mod settings;
pub(crate) mod settings_file;
#[cfg(feature = "manage")]
mod table;
