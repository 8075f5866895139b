//! What a user administers: accounts and their logins, installs, models and health checks.
//!
//! No backend needs any of this, so it is behind the `manage` feature. Each report serialises, and
//! its `Display` is text for a person that names no command of any host.

pub mod accounts;
pub(crate) mod dialog;
pub mod doctor;
pub mod install;
pub mod login;
pub mod models;
mod settings;
pub(crate) mod settings_file;
mod table;
