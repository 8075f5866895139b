//! Whose login a call runs on.

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use crate::{Error, ErrorKind, Result};

/// One of the user's logins. Its credentials stay in a profile that Claude Code owns.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Account {
    /// The user's name for it.
    pub name: Arc<str>,
    /// Its profile folder, or `None` for the login that Claude Code already has.
    pub profile: Option<PathBuf>,
}

impl Account {
    /// The name of the login that Claude Code already has.
    pub const DEFAULT_NAME: &str = "default";

    /// An account with a profile of its own.
    pub fn new(name: impl Into<Arc<str>>, profile: impl Into<PathBuf>) -> Self {
        Self { name: name.into(), profile: Some(profile.into()) }
    }
}

impl Default for Account {
    fn default() -> Self {
        Self { name: Self::DEFAULT_NAME.into(), profile: None }
    }
}

/// The accounts that one call may use.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Selection {
    /// The one to use.
    pub account: Account,
    /// Those to move to, in order, when it has no allowance left. Empty turns failover off.
    pub fallbacks: Vec<Account>,
    /// The user's threshold for these accounts. The host's [own](crate::Builder::stop_at_utilization) outranks it.
    pub stop_at_utilization: Option<f64>,
}

impl Selection {
    /// An account, and those to fail over to.
    pub fn new(account: Account, fallbacks: impl IntoIterator<Item = Account>) -> Self {
        Self { account, fallbacks: fallbacks.into_iter().collect(), stop_at_utilization: None }
    }
}

/// Where accounts come from. A [`Selection`] is one that never changes.
///
/// ```
/// use tether_core::backend::async_trait;
/// use tether_core::{Account, Accounts, Selection, Tether};
/// use tether_testkit::MemoryBackend;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// #[derive(Debug)]
/// struct ByFolder;
///
/// #[async_trait]
/// impl Accounts for ByFolder {
///     async fn select(&self, requested: Option<&str>) -> tether_core::Result<Selection> {
///         let account = requested.map(|name| Account::new(name, format!("/profiles/{name}")));
///         Ok(Selection::new(account.unwrap_or_default(), []))
///     }
/// }
///
/// let tether = Tether::builder(MemoryBackend::new()).accounts(ByFolder).build();
/// assert_eq!(&*tether.complete(request.account("work")).await?.account, "work");
/// # Ok(())
/// # }
/// ```
#[async_trait]
pub trait Accounts: Debug + Send + Sync + 'static {
    /// The accounts for a call that names `requested`, or none. This is asked on every call, so a
    /// change applies from the next one.
    async fn select(&self, requested: Option<&str>) -> Result<Selection>;

    /// Checks that a call may fail over to `account` now. This is asked only before such a move, so
    /// it may take its time. An error passes the account over.
    async fn confirm_fallback(&self, _account: &Account) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Accounts for Selection {
    async fn select(&self, requested: Option<&str>) -> Result<Selection> {
        let mut all: Vec<_> = [&self.account].into_iter().chain(&self.fallbacks).cloned().collect();
        let name = requested.unwrap_or(&self.account.name);
        let Some(index) = all.iter().position(|account| *account.name == *name) else {
            let known: Vec<_> = all.iter().map(|account| &*account.name).collect();
            let message = format!("there is no account {name:?}; use one of: {}", known.join(", "));
            return Err(Error::new(ErrorKind::Config, message));
        };
        Ok(Self { account: all.remove(index), fallbacks: all, ..*self })
    }
}
