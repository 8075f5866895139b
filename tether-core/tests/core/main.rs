//! Core's behaviour through its public API: one module per property or hazard.
#![cfg(test)]

mod arbitrary;
mod rig;

mod assembler;
mod back_pressure;
mod bad_input;
mod cache_miss;
mod cancel;
mod content;
mod directives;
mod evidence;
mod failover;
mod guard;
mod hasher;
mod latches;
mod mend;
mod normal_form;
mod observer;
mod options;
mod planner;
mod pool;
mod request_body;
mod retry;
mod rewinds;
mod routes;
mod serde;
mod shutdown;
mod spares;
mod timers;
mod traces;
#[cfg(feature = "schemars")]
mod typed;
mod warming_probes;
mod warming_schedule;
