//! One installed Claude Code: finding it, its version, its environment and settings, and its
//! failures.

pub(crate) mod claude;
pub(crate) mod config;
pub(crate) mod environment;
pub(crate) mod failure;
pub(crate) mod greeting;
pub(crate) mod invocation;
pub(crate) mod mode;
pub(crate) mod policy;
pub mod supported;
pub(crate) mod version;
