//! Helpers that belong to no one part: times, size limits, private files and named enums.

#[macro_use]
mod named;

pub mod clock;
pub mod limits;
pub mod private;
pub(crate) mod timer;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No critical section leaves its data half changed, so a panic elsewhere need not spread.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
