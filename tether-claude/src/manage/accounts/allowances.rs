//! What the overage guard knows of each account.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::Serialize;
use tether_core::guard::Standing;
use tether_core::{Allowance, Error, Result, clock};

use super::Roster;
use crate::cli::claude::unblock;

/// The last report on each account.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Allowances {
    /// One for each.
    pub accounts: Vec<AccountAllowance>,
}

/// The last report on one account. What is unknown is `None`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AccountAllowance {
    /// The user's name for it.
    pub name: String,
    /// What the service said with its last reply.
    pub allowance: Option<Allowance>,
    /// How long ago that was.
    pub age_seconds: Option<u64>,
    /// If overage is latched for every model: when the latch lifts, in seconds since 1970.
    pub overage_until: Option<u64>,
    /// The same for each family of models that has a latch of its own.
    pub family_overage_until: BTreeMap<String, u64>,
}

impl Roster {
    /// What the guard has stored about one account, or about each. This makes no request.
    pub async fn allowances(&self, only: Option<&str>) -> Result<Allowances> {
        let (store, settings) = (self.store()?, self.settings().await?);
        let entries = match only {
            Some(name) => vec![settings.entry(name)?.clone()],
            None => settings.accounts,
        };
        let load = move |name: String| {
            let standing = store.load(&name);
            let standing = standing.map_err(|error| Error::io("read the allowance", error))?;
            let overage_until = standing.overage_at(SystemTime::now()).map(clock::to_unix);
            let Standing { allowance, mut family_overage_until, .. } = standing;
            family_overage_until.retain(|_, until| clock::to_unix(SystemTime::now()) < *until);
            let age_seconds = allowance.as_ref().and_then(Allowance::age).map(|age| age.as_secs());
            Ok(AccountAllowance {
                name,
                allowance,
                age_seconds,
                overage_until,
                family_overage_until,
            })
        };
        let names = entries.into_iter().map(|entry| entry.name);
        Ok(Allowances { accounts: unblock(move || names.map(load).collect()).await? })
    }

    /// Forgets the last report and the latches of an account, by default the selected one, for a user
    /// who knows that its plan has room again. Running hosts follow from their next call.
    pub async fn reset_allowance(&self, name: Option<&str>) -> Result<Allowances> {
        let (store, settings) = (self.store()?, self.settings().await?);
        let name = settings.entry(self.selected(&settings, name))?.name.clone();
        let account = name.clone();
        let forget = move || store.update(&account, &|standing| *standing = Standing::default());
        unblock(move || forget().map_err(|error| Error::io("reset the allowance", error))).await?;
        self.allowances(Some(&name)).await
    }
}

impl AccountAllowance {
    /// Each latch in words, such as `fable calls on "work" are refused until the plan resets in 2 d 1 h`.
    pub fn latches(&self) -> Vec<String> {
        let families =
            self.family_overage_until.iter().map(|(family, until)| (family.as_str(), *until));
        let describe = |(which, until)| {
            let when = clock::in_words(clock::from_unix(until)?, SystemTime::now());
            Some(format!(
                "{which} calls on {:?} are refused until the plan resets {when}",
                self.name
            ))
        };
        self.overage_until
            .map(|until| ("all", until))
            .into_iter()
            .chain(families)
            .filter_map(describe)
            .collect()
    }
}
