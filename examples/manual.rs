//! Compiles the Rust in the README and the manual.

#![cfg(doctest)]

#[doc = include_str!("../README.md")]
mod readme {}
#[doc = include_str!("../docs/backend-sdk.md")]
mod backend_sdk {}
#[doc = include_str!("../docs/batches.md")]
mod batches {}
#[doc = include_str!("../docs/caching.md")]
mod caching {}
#[doc = include_str!("../docs/embedding.md")]
mod embedding {}
#[doc = include_str!("../docs/ledger.md")]
mod ledger {}
#[doc = include_str!("../docs/porting.md")]
mod porting {}
#[doc = include_str!("../docs/rust-reference.md")]
mod rust_reference {}
#[doc = include_str!("../docs/testing.md")]
mod testing {}
#[doc = include_str!("../docs/warming.md")]
mod warming {}
