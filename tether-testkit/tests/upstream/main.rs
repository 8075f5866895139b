//! The stand-in as a client sees it over HTTP.

#![cfg(test)]

mod client;
mod faults;
mod replies;
mod requests;
mod rules;
#[cfg(feature = "subscriber")]
mod subscriber;
