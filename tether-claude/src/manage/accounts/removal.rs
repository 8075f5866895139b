//! Removing an account, and on request its login and its profile.

use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};
use tether_core::guard::Standing;
use tether_core::{Account, Error, Result};

use super::Roster;
use crate::cli::claude::unblock;
use crate::import::notes;
use crate::manage::dialog::require_consent;
use crate::manage::settings;
use crate::{Dialog, login};

/// How far a removal goes. By default the profile stays, and with it the login.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Removal {
    /// Has Claude Code log out first.
    pub revoke: bool,
    /// Deletes the profile and the notes that hold the account's email address, and forgets its
    /// allowance and latched overage.
    pub purge: bool,
    /// Asks no question.
    pub force: bool,
}

/// What a removal has done.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Removed {
    /// The account's name.
    pub name: String,
    /// Its profile.
    pub profile: PathBuf,
    /// Whether it was logged out.
    pub revoked: bool,
    /// Whether the profile was deleted.
    pub purged: bool,
    /// Whether it was the stored default, which is now the user's own login.
    pub was_default: bool,
}

impl Roster {
    /// Removes an account. It asks before it purges, and before it changes the stored default.
    ///
    /// The profile that an earlier removal has kept can still be revoked or purged.
    pub async fn remove(&self, name: &str, how: Removal, dialog: &dyn Dialog) -> Result<Removed> {
        settings::check_name(name)?;
        let account = super::account(&self.home()?, name);
        let Some(profile) = account.profile.clone() else {
            let program = self.claude.locate().await.map_or("claude".into(), |cli| cli.path);
            return Err(Error::invalid(format!(
                "{name:?} is Claude Code's own login, which tether never removes; \
                 to log out, run `{} auth logout`",
                program.display()
            )));
        };
        let (settings, touches_profile) = (self.settings().await?, how.revoke || how.purge);
        let (folder, own) = (profile.clone(), self.claude.config().environment.own_profile());
        let inspect = move || Ok((folder.exists(), own.is_some_and(|own| overlap(&folder, &own))));
        let (exists, is_own) = unblock(inspect).await?;
        if !(exists && touches_profile) {
            settings.entry(name)?;
        }
        if is_own && touches_profile {
            return Err(Error::invalid(format!(
                "{} is also Claude Code's own profile, which tether never touches; \
                 remove the account without revoking or purging",
                profile.display(),
            )));
        }

        if how.purge {
            // A store that cannot forget the account has to show before anything is deleted.
            let (store, name) = (self.store()?, name.to_owned());
            unblock(move || store.load(&name).map_err(cannot_forget)).await?;
        }

        let was_default = settings.default_account == name;
        let consequences = [
            how.purge.then(|| format!("This deletes {} for good. ", profile.display())),
            was_default.then(|| "Calls will then use Claude Code's own login. ".to_owned()),
        ];
        let consequences: String = consequences.into_iter().flatten().collect();
        if !how.force && !consequences.is_empty() {
            require_consent(dialog, &format!("{consequences}Remove account {name:?}?")).await?;
        }
        if how.revoke {
            login::log_out(&self.claude, &account).await?;
        }

        let name = name.to_owned();
        let removed =
            Removed { name, profile, revoked: how.revoke, purged: how.purge, was_default };
        let (store, home) = (self.store()?, self.home()?);
        // Under the lock, so that no new account of this name can lose its profile.
        self.update(move |settings| {
            let Removed { name, profile, purged, .. } = &removed;
            if *purged {
                notes::forget_address(&home, name)?;
                delete(profile)?;
                let forgotten = store.update(name, &|standing| *standing = Standing::default());
                forgotten.map_err(cannot_forget)?;
            }
            settings.accounts.retain(|entry| entry.name != *name);
            if settings.default_account == *name {
                settings.default_account = Account::DEFAULT_NAME.into();
            }
            Ok(removed)
        })
        .await
    }
}

/// Whether deleting `profile`, or logging out in it, would reach `own`.
fn overlap(profile: &Path, own: &Path) -> bool {
    let real = profile.canonicalize().ok().zip(own.canonicalize().ok());
    real.is_some_and(|(profile, own)| own.starts_with(profile))
}

fn cannot_forget(error: io::Error) -> Error {
    Error::io("forget the account's allowance", error)
}

fn delete(profile: &Path) -> Result<()> {
    match fs::remove_dir_all(profile) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        done => done.map_err(|error| Error::io(format!("delete {}", profile.display()), error)),
    }
}

impl fmt::Display for Removed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, profile, revoked, purged, was_default } = self;
        write!(f, "Account {name:?} is {}removed", if *revoked { "logged out and " } else { "" })?;
        if *purged {
            f.write_str(", and its profile is deleted.")?;
        } else {
            let what = if *revoked { "Its profile stays" } else { "Its profile and login stay" };
            write!(f, ". {what} in {}.", profile.display())?;
        }
        if *was_default {
            f.write_str(" Calls now use Claude Code's own login.")?;
        }
        Ok(())
    }
}
