//! Helpers that belong to no one part: times, size limits, private files and named enums.

#[macro_use]
mod named;

pub mod clock;
pub mod limits;
pub mod parse;
pub mod private;
pub(crate) mod timer;
pub mod told;
pub mod vigil;
