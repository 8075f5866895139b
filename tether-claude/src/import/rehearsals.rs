//! The launches whose rehearsal has shown that the CLI holds its brake and takes every tool.

use std::collections::VecDeque;

use parking_lot::{Mutex, MutexGuard};
use tether_core::backend::Identity;
use tether_core::plan::Signature;

use super::Import;
use crate::Cli;

/// Forgetting one only costs a rehearsal.
const REMEMBERED: usize = 64;

/// From the oldest.
#[derive(Debug, Default)]
pub(crate) struct Rehearsals(Mutex<VecDeque<(Cli, Signature)>>);

impl Rehearsals {
    pub(crate) fn has_passed(&self, import: &Import) -> bool {
        let key = key(import);
        self.passed().contains(&key)
    }

    pub(crate) fn pass(&self, import: &Import) {
        let key = key(import);
        let mut passed = self.passed();
        passed.retain(|other| *other != key);
        if passed.len() == REMEMBERED {
            passed.pop_front();
        }
        passed.push_back(key);
    }

    fn passed(&self) -> MutexGuard<'_, VecDeque<(Cli, Signature)>> {
        self.0.lock()
    }
}

/// The binary stands for the backend's identity.
fn key(Import { cli, fit, launch, .. }: &Import) -> (Cli, Signature) {
    (cli.clone(), Signature::new(&fit.setup, &launch.account, &Identity::new("", "")))
}
