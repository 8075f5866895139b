//! Who pays for a call, and whether it may be sent: accounts, their allowance, the overage guard
//! and failover.

pub(crate) mod account;
pub(crate) mod allowance;
pub(crate) mod failover;
pub mod guard;
