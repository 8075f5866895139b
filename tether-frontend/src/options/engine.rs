//! The one place where the options become a [`Tether`].

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tether_backend_print::PrintBackend;
use tether_backend_sdk::SdkBackend;
#[cfg(unix)]
use tether_backend_tui::TuiBackend;
use tether_batch::Batches;
use tether_claude::accounts::Roster;
use tether_claude::{Claude, Config};
use tether_core::warming::Warming;
use tether_core::{Backend, Builder, Error, ErrorKind, Json, Request, Result, Tether};

use super::{Access, BackendName, Installation, Options, Processes, set};
use crate::hooked::{check_carried, unhooked};

impl Installation {
    /// How Claude Code is found, as far as these flags say.
    pub fn config(&self) -> Config {
        let config = Config::new().strict_version(self.strict_version);
        let config = set(config, unhooked(), Config::environment);
        let config = set(config, self.home.clone(), Config::home);
        set(config, self.claude.clone(), Config::claude)
    }
}

impl Access {
    /// How Claude Code is found, as far as these flags say.
    pub fn config(&self) -> Config {
        let names = self.pass_env.iter().filter(|name| !name.is_empty()).cloned();
        self.installation.config().pass_env(names)
    }

    /// The stored accounts, of which the named one comes first.
    pub fn roster(&self) -> Roster {
        self.roster_with(self.config())
    }

    fn roster_with(&self, config: Config) -> Roster {
        set(Roster::new(config), self.account.as_deref(), Roster::prefer)
    }
}

impl Processes {
    /// How to warm, if at all.
    pub fn warming(&self) -> Result<Option<Warming>> {
        if self.warm.is_none() && self.warm_interval.is_some() {
            return Err(Error::new(
                ErrorKind::Config,
                "--warm-interval (TETHER_WARM_INTERVAL) has no effect without --warm (TETHER_WARM)",
            ));
        }
        Ok(self.warm.map(|mode| set(Warming::new(mode), self.warm_interval, Warming::interval)))
    }
}

impl Options {
    /// The defaults, on this installation.
    pub fn on(installation: Installation) -> Self {
        Self { access: Access { installation, ..Access::default() }, ..Self::default() }
    }

    /// The real path of the folder to work in.
    pub fn working_dir(&self) -> Result<PathBuf> {
        let given = self.behaviour.working_dir.as_deref().unwrap_or(Path::new("."));
        given.canonicalize().ok().filter(|real| real.is_dir()).ok_or_else(|| {
            let message = format!(
                "{} is not a folder; check --working-dir (TETHER_WORKING_DIR)",
                given.display()
            );
            Error::new(ErrorKind::Config, message)
        })
    }

    /// How Claude Code is found and launched.
    pub fn config(&self) -> Result<Config> {
        check_carried(&self.access.pass_env)?;
        let config = self.access.config().working_dir(self.working_dir()?);
        let config = config.claude_notes(self.behaviour.claude_notes);
        let settings = self.behaviour.claude_settings.as_deref().map(read_settings).transpose()?;
        Ok(set(config, settings, Config::settings))
    }

    /// The stored batches. They run on the account that is named, if one is.
    pub fn batches(&self) -> Result<Batches> {
        let batches =
            Batches::new(self.access.config().home_dir()?.join(tether_batch::FOLDER_NAME));
        let batches = set(batches, self.spending.label.as_deref(), Batches::label);
        Ok(set(batches, self.access.account.as_deref(), Batches::account))
    }

    /// The tether that these options describe. The files of killed hosts and old batches are removed first.
    pub async fn tether(&self) -> Result<Tether> {
        let config = self.config()?;
        let (claude, batches) = (Claude::new(config.clone()), self.batches()?);
        if let Err(error) = tokio::try_join!(claude.sweep(), batches.sweep()) {
            tracing::warn!("{error}");
        }
        self.tether_with(config)
    }

    /// The backend that is named.
    pub fn backend(&self, config: Config) -> Arc<dyn Backend> {
        match self.access.installation.backend {
            BackendName::Print => Arc::new(PrintBackend::with_config(config)),
            BackendName::Sdk => {
                let dir = self.access.installation.agent_sdk.clone();
                Arc::new(set(SdkBackend::with_config(config), dir, SdkBackend::agent_sdk))
            }
            #[cfg(unix)]
            BackendName::Tui => Arc::new(
                TuiBackend::with_config(config).trust_working_dir(self.behaviour.trust_working_dir),
            ),
        }
    }

    /// Builds the backend and the tether. All that they store goes under `config`'s home.
    pub fn tether_with(&self, config: Config) -> Result<Tether> {
        let roster = self.access.roster_with(config.clone());
        let Self { spending, processes, .. } = self;
        let config = config.ledger(!spending.no_ledger);
        let builder = tether::builder_on(self.backend(config.clone()), config).accounts(roster);
        let builder = builder.allow_overage(spending.allow_overage);
        let builder = set(builder, spending.stop_at_utilization, Builder::stop_at_utilization);
        let builder = set(builder, spending.cache_lifetime, Builder::cache_lifetime);
        let builder = set(builder, spending.cache_policy, Builder::cache_policy);
        let builder = set(builder, spending.label.as_deref(), Builder::label);
        let builder = builder.warming(processes.warming()?);
        let builder = set(builder, processes.max_parked, Builder::max_parked);
        let builder = set(builder, processes.keep_alive, Builder::keep_alive);
        let builder = set(builder, processes.idle_timeout, Builder::idle_timeout);
        Ok(set(builder, processes.handoff_wait, Builder::handoff_wait).build())
    }

    /// Fills in what a request leaves open. `account` is the one that its host has named.
    pub fn complete(&self, request: Request, account: Option<&str>) -> Request {
        let display = request.setup().thinking_display.or(self.behaviour.thinking_display);
        self.paid(set(request, display, Request::thinking_display), account)
    }

    /// Says who pays for a request, and whether it waits when their plan has no room.
    pub fn paid(&self, request: Request, account: Option<&str>) -> Request {
        let request = if self.spending.wait_for_reset { request.wait_for_reset() } else { request };
        set(request, account, Request::account)
    }
}

fn read_settings(path: &Path) -> Result<Json> {
    let broken = |fault: &dyn std::fmt::Display| {
        let path = path.display();
        let message = format!("cannot use {path} as Claude Code settings: {fault}");
        Error::new(ErrorKind::Config, message + "; give a JSON object, saved as UTF-8")
    };
    let text = std::fs::read_to_string(path).map_err(|error| broken(&error))?;
    let settings = text.trim_start_matches('\u{feff}').parse::<Json>();
    let settings = settings.map_err(|error| broken(&error))?;
    if settings.is_object() { Ok(settings) } else { Err(broken(&"it holds another kind of value")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_open_as_people_save_them() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: &str| {
            std::fs::write(&file, text).unwrap();
            read_settings(file.path())
        };
        let settings = read("\u{feff}{\r\n  \"b\": 1,\r\n  \"a\": 2\r\n}\r\n\r\n").unwrap();
        assert_eq!(settings.to_string(), r#"{"b":1,"a":2}"#);

        for (text, fault) in [("{\n\"a\": 1,\n}", "line 3"), ("[]", "another kind"), ("", "EOF")] {
            let message = read(text).unwrap_err().to_string();
            assert!(message.contains(fault), "{message}");
            assert!(message.contains(file.path().to_str().unwrap()), "{message}");
        }
    }
}
