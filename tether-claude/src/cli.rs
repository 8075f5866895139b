//! One installed Claude Code: finding it, its version, its environment and settings, and its
//! failures.

pub(crate) mod claude;
pub(crate) mod config;
mod count;
pub(crate) mod environment;
mod failure;
pub(crate) mod greeting;
pub(crate) mod invocation;
mod mode;
mod offer;
mod pins;
pub(crate) mod policy;
pub(crate) mod rejection;
pub mod supported;
pub(crate) mod version;

pub use self::failure::FailedRequest;
pub(crate) use self::failure::USAGE_LIMIT;
pub use self::greeting::Greeting;
pub use self::mode::Mode;
pub use self::policy::Policy;
