//! Pi's slash commands. Those that the program has too are parsed and run by its own code.

use clap::{Parser, Subcommand};
use tether_claude::{Dialog, install};
use tether_core::warming::WarmingMode;
use tether_core::{Error, Result};
use tether_frontend::install::InstallAction;
use tether_frontend::report::Sink;
use tether_frontend::usage::UsageFlags;
use tether_frontend::{bug_report, usage};

use super::settings::{Change, PiSettings, facts};
use super::{Asker, Sidecar, accounts};
use crate::instruction::{Instruction, Recipient};

#[derive(Debug, Parser)]
#[command(no_binary_name = true)]
pub(crate) enum Slash {
    /// Manage your logins
    #[command(name = "/claude-accounts", bin_name = "/claude-accounts")]
    Accounts(accounts::Args),
    /// Install Claude Code for tether, or roll that back
    #[command(name = "/claude-cli", bin_name = "/claude-cli")]
    Cli {
        #[command(subcommand)]
        action: Option<InstallAction>,
    },
    /// Show the last route, the cache share and why Claude Code was launched
    #[command(name = "/tether", bin_name = "/tether")]
    Tether {
        #[command(subcommand)]
        action: Option<TetherAction>,
    },
    /// Refresh this session's prompt cache now, with one small request
    #[command(name = "/warm", bin_name = "/warm")]
    Warm {
        #[command(subcommand)]
        action: Option<WarmAction>,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum TetherAction {
    /// Show the settings, or change one for every window and for later sessions
    Set {
        #[command(subcommand)]
        change: Option<Change>,
    },
    /// Show where the plan has gone, and when it runs out
    Usage(UsageFlags),
    /// Check what would stop a call, with no request
    Doctor {
        /// Print the versions, the settings and the last requests, with no email address or path
        #[arg(long)]
        report: bool,
    },
}

#[derive(Debug, Subcommand)]
pub(crate) enum WarmAction {
    /// Probe while a session waits for you or for a tool, which uses allowance
    On,
    /// Never probe unasked
    Off,
    /// Show when the next probe is due
    Status,
}

/// Whether these words are one of the slash commands, with arguments that it takes.
pub fn is_command(words: &[&str]) -> bool {
    Slash::try_parse_from(words).is_ok()
}

impl Sidecar {
    pub(super) async fn command(
        &self,
        name: &str,
        line: &str,
        asker: Asker,
        outlet: &dyn Recipient,
    ) -> Result<()> {
        let text = match Slash::try_parse_from([name].into_iter().chain(line.split_whitespace())) {
            Ok(Slash::Accounts(args)) => return self.accounts(args, asker, outlet).await,
            Ok(Slash::Cli { action }) => return self.cli(action, &asker, outlet).await,
            Ok(Slash::Tether { action: None }) => self.provider.report(&asker.session),
            Ok(Slash::Tether { action: Some(TetherAction::Set { change }) }) => {
                self.set(change, outlet).await?.join("\n")
            }
            Ok(Slash::Tether { action: Some(TetherAction::Usage(question)) }) => {
                let text =
                    usage::answer(question, &self.roster_of(&asker), Some(asker.session)).await?;
                anstream::adapter::strip_str(text.trim_end()).to_string()
            }
            Ok(Slash::Tether { action: Some(TetherAction::Doctor { report }) }) => {
                self.doctor(report, asker).await?
            }
            Ok(Slash::Warm { action: None }) => self.provider.warm(&asker.session).await?,
            Ok(Slash::Warm { action: Some(action) }) => {
                let change = match action {
                    WarmAction::On => Some(Change::Warm { when: Some(WarmingMode::Both) }),
                    WarmAction::Off => Some(Change::Warm { when: None }),
                    WarmAction::Status => None,
                };
                let [_, _, setting, ..] = self.set(change, outlet).await?;
                format!("{setting}\nsession   {}", self.provider.warming(&asker.session))
            }
            Err(help) if !help.use_stderr() => help.to_string().trim_end().to_owned(),
            Err(error) => {
                return Err(Error::invalid(error.to_string().trim_start_matches("error: ").trim()));
            }
        };
        outlet.send(Instruction::Tell(text)).await;
        Ok(())
    }

    async fn cli(
        &self,
        action: Option<InstallAction>,
        asker: &Asker,
        outlet: &dyn Recipient,
    ) -> Result<()> {
        let is_status = matches!(action, None | Some(InstallAction::Status));
        let (mut report, dialog) = (String::new(), self.questions.dialog(outlet));
        tether_frontend::install::act(action, self.roster.claude().config(), &dialog, &mut report)
            .await?;
        dialog.tell(&report).await;
        if is_status {
            let newest = install::newest_published().await;
            let newest =
                newest.map_or_else(|error| format!("unknown: {error}"), |it| it.to_string());
            dialog.tell(&format!("Published  {newest}")).await;
        } else {
            // The command has worked, also if the new Claude Code will not list its models.
            self.refresh_models(asker, outlet).await.ok();
        }
        Ok(())
    }

    async fn doctor(&self, is_for_a_bug: bool, asker: Asker) -> Result<String> {
        let options = &self.budget.options;
        let options = PiSettings::stored(options).await?.onto(options);
        let backend = options.backend(options.config()?);
        let checks = tether_claude::doctor::examine(&self.roster_of(&asker), &*backend).await;
        if is_for_a_bug {
            let pi = facts(&options, asker.pi_version).await;
            return bug_report::write(&options, &checks, pi).await;
        }
        let mut text = String::new();
        text.print(&checks).map(|()| text)
    }

    /// Makes the change, if there is one, and describes the settings.
    async fn set(&self, change: Option<Change>, outlet: &dyn Recipient) -> Result<[String; 7]> {
        let options = &self.budget.options;
        if let Some(change) = change {
            PiSettings::change(options, change).await?;
        }
        if let Some(Change::Overage { .. }) = change {
            self.budget.forget_consent();
        }
        let settings = self.budget.apply().await?;
        let mut lines = settings.describe(options);
        if settings.onto(options).access.installation.backend != self.backend {
            outlet.send(Instruction::Restart {}).await;
        } else if self.budget.has_consent() {
            lines[0] += ", but allowed for this session";
        }
        Ok(lines)
    }
}
