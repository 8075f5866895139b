//! The user's accounts, each in a profile that Claude Code owns.
//!
//! A [`Roster`] manages them, and tells a `Tether` which of them a call may use:
//!
//! ```no_run
//! use tether_claude::accounts::Roster;
//! use tether_claude::login::Method;
//! use tether_claude::{Config, Dialog};
//! use tether_core::{Backend, Tether};
//!
//! # async fn set_up(backend: impl Backend, dialog: &dyn Dialog) -> tether_core::Result<()> {
//! let roster = Roster::new(Config::new());
//! let tether = Tether::builder(backend).accounts(roster.clone()).build();
//!
//! roster.add("work", Method::default()).await?;
//! println!("{}", roster.login(Some("work"), None, dialog).await?);
//! roster.switch("work").await?; // from the next call on, in every process
//! # Ok(())
//! # }
//! ```
//!
//! Every report serialises, and its `Display` is the text for a person.

mod allowances;
mod removal;
mod reports;
#[cfg(feature = "manage")]
mod tables;
pub mod threshold;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tether_core::backend::async_trait;
use tether_core::guard::{FileStore, GuardStore};
use tether_core::{Account, Accounts, Error, ErrorKind, Remedy, Result, Selection};

pub use self::allowances::{AccountAllowance, Allowances};
pub use self::removal::{Removal, Removed};
pub use self::reports::{Added, Listed, LoginState, Overview, Status, Statuses};
use crate::cli::claude::unblock;
use crate::cli::config::user_variable;
use crate::login::{self, Method};
use crate::manage::settings::{self, Settings, StoredAccount};
use crate::{Claude, Config, Dialog, SettingsFile};

/// What to tell a user who turns failover on.
pub const TERMS_WARNING: &str =
    "Use only your own accounts, and check Anthropic's terms before you use several subscriptions.";

/// The accounts in tether's home. It keeps no copy of them, so processes can share that folder.
#[derive(Debug, Clone)]
#[must_use]
pub struct Roster {
    claude: Claude,
    preferred: Option<Arc<str>>,
    login_timeout: Duration,
    guard_store: Option<Arc<dyn GuardStore>>,
}

impl Roster {
    /// The accounts in the home of `config`, with the one in `TETHER_ACCOUNT` [preferred](Self::prefer).
    /// This does no I/O.
    pub fn new(config: Config) -> Self {
        let claude = Claude::new(config);
        let preferred = user_variable("TETHER_ACCOUNT").map(|name| name.to_string_lossy().into());
        Self { claude, preferred, login_timeout: login::TIMEOUT, guard_store: None }
    }

    /// The account for calls that name none. It outranks the stored default.
    pub fn prefer(mut self, name: impl Into<Arc<str>>) -> Self {
        self.preferred = Some(name.into());
        self
    }

    /// How long a login waits for the user. The default is [`login::TIMEOUT`].
    pub fn login_timeout(mut self, time: Duration) -> Self {
        self.login_timeout = time;
        self
    }

    /// The overage guard's store, if the `Tether` was given one of the host's own.
    pub fn guard_store(mut self, store: impl GuardStore) -> Self {
        self.guard_store = Some(Arc::new(store));
        self
    }

    /// The Claude Code that it runs.
    pub fn claude(&self) -> &Claude {
        &self.claude
    }

    /// The accounts as they are stored. This does not run Claude Code.
    pub async fn list(&self) -> Result<Overview> {
        let settings = self.settings().await?;
        Ok(Overview::new(&self.home()?, &settings, self.selected(&settings, None)))
    }

    /// Adds an account. It is pending until [`login`](Self::login) or [`status`](Self::status)
    /// finds it logged in.
    pub async fn add(&self, name: &str, method: Method) -> Result<Added> {
        settings::check_name(name)?;
        method.check()?;
        let entry = StoredAccount::new(name, method);
        self.update(move |settings| {
            let name = &entry.name;
            if settings.entry(name).is_ok() {
                let message =
                    format!("account {name:?} exists; choose another name, or log in to it");
                return Err(Error::invalid(message).with_remedy(Remedy::log_in(&**name)));
            }
            let added = Added { name: name.clone() };
            settings.accounts.push(entry);
            Ok(added)
        })
        .await
    }

    /// Runs Claude Code's login for an account, by default the selected one. Dropping the future
    /// cancels it.
    ///
    /// A `method` replaces the stored one if the login succeeds.
    pub async fn login(
        &self,
        name: Option<&str>,
        method: Option<Method>,
        dialog: &dyn Dialog,
    ) -> Result<Status> {
        let settings = self.settings().await?;
        let StoredAccount { name, method: stored, .. } =
            settings.entry(self.selected(&settings, name))?;
        let (account, method) = (account(&self.home()?, name), method.unwrap_or(stored.clone()));
        login::log_in(&self.claude, &account, &method, dialog, self.login_timeout).await?;
        let status = self.confirm(name, Some(method)).await?;
        if status.login.is_none() {
            let fault = "has ended, but Claude Code reports no login";
            return Err(login::unfinished(ErrorKind::SignedOut, name, fault));
        }
        Ok(status)
    }

    /// Logs in to each added account that has no login, and stops at the first that fails.
    pub async fn login_all(&self, dialog: &dyn Dialog) -> Result<Statuses> {
        let mut statuses = self.statuses().await?;
        for status in &mut statuses.accounts {
            if status.login.is_none() && status.name != Account::DEFAULT_NAME {
                *status = self.login(Some(&status.name), None, dialog).await?;
            }
        }
        Ok(statuses)
    }

    /// Asks Claude Code for the login of an account, by default the selected one, and stores
    /// whether it is ready. Never poll this: a run of the CLI can disturb a refresh of its login.
    pub async fn status(&self, name: Option<&str>) -> Result<Status> {
        let settings = self.settings().await?;
        self.confirm(&settings.entry(self.selected(&settings, name))?.name, None).await
    }

    /// Fails as a call would if Claude Code is missing or the selected account has no login. It
    /// runs [`status`](Self::status), and makes no request.
    pub async fn check(&self) -> Result<()> {
        let Status { name, login } = self.status(None).await?;
        login.map(drop).ok_or_else(|| settings::signed_out(&name))
    }

    /// The [`status`](Self::status) of every account.
    pub async fn statuses(&self) -> Result<Statuses> {
        let mut accounts = Vec::new();
        for entry in self.settings().await?.accounts {
            accounts.push(self.confirm(&entry.name, None).await?);
        }
        Ok(Statuses { accounts })
    }

    /// Makes an account the stored default. A pending one is refused.
    pub async fn switch(&self, name: &str) -> Result<Overview> {
        let name = name.to_owned();
        self.update(move |settings| {
            settings.usable(&name)?;
            settings.default_account = name;
            Ok(())
        })
        .await?;
        self.list().await
    }

    /// Turns failover on or off. Calls move only to accounts that are known to have a plan, so
    /// turning it on asks Claude Code about each. Show the user [`TERMS_WARNING`].
    pub async fn set_failover(&self, on: bool) -> Result<Overview> {
        if on {
            self.statuses().await?;
        }
        self.update(move |settings| {
            settings.failover = on;
            Ok(())
        })
        .await?;
        self.list().await
    }

    /// The share that [`set_threshold`](Self::set_threshold) has stored.
    pub async fn threshold(&self) -> Result<Option<f64>> {
        Ok(self.settings().await?.stop_at_utilization)
    }

    /// Stores the share of the plan, above 0 and up to 1, at which every host stops that has no
    /// threshold of its own.
    pub async fn set_threshold(&self, share: Option<f64>) -> Result<Overview> {
        share.map(threshold::check).transpose().map_err(Error::invalid)?;
        self.update(move |settings| {
            settings.stop_at_utilization = share;
            Ok(())
        })
        .await?;
        self.list().await
    }

    async fn confirm(&self, name: &str, method: Option<Method>) -> Result<Status> {
        let login = login::status(&self.claude, &account(&self.home()?, name)).await?;
        let status = Status { name: name.to_owned(), login };
        self.update(move |settings| {
            let index = settings.position(&status.name)?;
            let entry = &mut settings.accounts[index];
            entry.payer = status.login.as_ref().map(|login| login.payer);
            if let Some(method) = method.filter(|_| status.login.is_some()) {
                entry.method = method;
            }
            Ok(status)
        })
        .await
    }

    fn selected<'a>(&'a self, settings: &'a Settings, requested: Option<&'a str>) -> &'a str {
        requested.or(self.preferred.as_deref()).unwrap_or(&settings.default_account)
    }

    fn home(&self) -> Result<PathBuf> {
        self.claude.config().home_dir()
    }

    fn store(&self) -> Result<Arc<dyn GuardStore>> {
        match &self.guard_store {
            Some(store) => Ok(store.clone()),
            None => Ok(Arc::new(FileStore::new(self.home()?.join(FileStore::FILE_NAME)))),
        }
    }

    async fn settings(&self) -> Result<Settings> {
        let home = self.home()?;
        unblock(move || Settings::load(&home)).await
    }

    async fn update<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Settings) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let home = self.home()?;
        unblock(move || Settings::update(&home, change)).await
    }
}

#[async_trait]
impl Accounts for Roster {
    async fn select(&self, requested: Option<&str>) -> Result<Selection> {
        let (home, settings) = (self.home()?, self.settings().await?);
        let name = &settings.usable(self.selected(&settings, requested))?.name;
        let fallbacks = settings.fallbacks(name).map(|entry| account(&home, &entry.name));
        let mut selection = Selection::new(account(&home, name), fallbacks);
        selection.stop_at_utilization =
            threshold::of_variable()?.unwrap_or(settings.stop_at_utilization);
        Ok(selection)
    }

    /// The stored answer about who pays is as old as the last `status`.
    async fn confirm_fallback(&self, account: &Account) -> Result<()> {
        let status = self.confirm(&account.name, None).await?;
        match status.login.map(|login| login.payer) {
            Some(payer) if payer.has_plan() => Ok(()),
            Some(payer) => {
                Err(Error::new(ErrorKind::Config, format!("it is no subscription ({payer})")))
            }
            None => Err(Error::new(ErrorKind::SignedOut, "it is not logged in")),
        }
    }
}

/// The folder that holds the profiles.
pub(crate) fn profiles(home: &Path) -> PathBuf {
    home.join("accounts")
}

/// `name` must have been checked.
fn account(home: &Path, name: &str) -> Account {
    match name {
        Account::DEFAULT_NAME => Account::default(),
        _ => Account::new(name, profiles(home).join(name)),
    }
}
