//! What a host says and gets: requests, messages, stream events and replies.
//!
//! These are plain values in the shapes of the Messages API. Nothing here knows of a process.

pub(crate) mod assembler;
pub(crate) mod content;
pub(crate) mod event;
pub(crate) mod json;
pub(crate) mod marker;
pub(crate) mod mend;
pub(crate) mod notice;
pub(crate) mod reply;
pub(crate) mod request;
pub mod schema;
pub(crate) mod step;
pub(crate) mod text;
pub(crate) mod tool;
pub(crate) mod typed;
pub(crate) mod usage;
