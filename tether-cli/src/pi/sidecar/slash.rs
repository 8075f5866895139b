//! Pi's slash commands. Those that the program has too are parsed and run by its own code.

use clap::Parser;
use tether_claude::Dialog;
use tether_core::{Error, Result};
use tether_pi::{Frame, Outlet, with_remedies};

use super::{Asker, Sidecar};
use crate::console::Sink;
use crate::remedy::Report;
use crate::{accounts, cli};

#[derive(Debug, Parser)]
#[command(no_binary_name = true)]
enum Slash {
    /// Manage your logins
    #[command(name = "/claude-accounts", bin_name = "/claude-accounts")]
    Accounts {
        #[command(subcommand)]
        action: Option<accounts::Action>,
    },
    /// Install Claude Code for tether, or roll that back
    #[command(name = "/claude-cli", bin_name = "/claude-cli")]
    Cli {
        #[command(subcommand)]
        action: Option<cli::Action>,
    },
    /// Show the last route, the cache share and why Claude Code was launched
    #[command(name = "/tether", bin_name = "/tether")]
    Report,
    /// Refresh this session's prompt cache now, with one small request
    #[command(name = "/warm", bin_name = "/warm")]
    Warm,
}

/// Gathers the text of a report, for Pi to show.
impl Sink for String {
    fn print(&mut self, report: &impl Report) -> Result<()> {
        self.push_str(&with_remedies(report, &report.remedies()));
        Ok(())
    }
}

impl Sidecar {
    pub(super) async fn command(
        &self,
        name: &str,
        line: &str,
        asker: Asker,
        outlet: &dyn Outlet,
    ) -> Result<()> {
        let name = format!("/{name}");
        let words = [name.as_str()].into_iter().chain(line.split_whitespace());
        let dialog = self.questions.dialog(outlet);
        match Slash::try_parse_from(words) {
            Ok(Slash::Accounts { action }) => {
                let action = action.unwrap_or(accounts::Action::List);
                return self.accounts(action, asker, outlet).await;
            }
            Ok(Slash::Cli { action }) => {
                let mut report = String::new();
                cli::act(action, self.roster.claude().config(), &dialog, &mut report).await?;
                dialog.tell(&report).await;
                // The command has worked, also if the new Claude Code will not list its models.
                self.refresh_models(&asker, outlet).await.ok();
            }
            Ok(Slash::Report) => dialog.tell(&self.provider.report(&asker.session)).await,
            Ok(Slash::Warm) => dialog.tell(&self.provider.warm(&asker.session).await?).await,
            Err(help) if !help.use_stderr() => dialog.tell(help.to_string().trim_end()).await,
            Err(error) => {
                return Err(Error::invalid(error.to_string().trim_start_matches("error: ").trim()));
            }
        }
        Ok(())
    }

    async fn accounts(
        &self,
        action: accounts::Action,
        mut asker: Asker,
        outlet: &dyn Outlet,
    ) -> Result<()> {
        let (is_switch, is_removal) = match &action {
            accounts::Action::Switch { name } => {
                asker.account = Some(name.clone());
                (true, false)
            }
            accounts::Action::Remove { name, .. } => (false, asker.account.as_ref() == Some(name)),
            _ => (false, false),
        };
        let (roster, dialog) = (self.roster_of(&asker), self.questions.dialog(outlet));
        let mut report = String::new();
        let outcome = accounts::act(action, &roster, &dialog, &mut report).await;
        dialog.tell(&report).await;
        outcome?;

        if is_removal {
            let name = roster.list().await?.default_account;
            dialog.tell(&format!("This session now uses {name:?}.")).await;
            asker.account = Some(name);
        }
        if let Some(name) = asker.account.clone().filter(|_| is_switch || is_removal) {
            outlet.send(Frame::Account(name)).await;
        }
        self.provider.show_status(asker.account.as_deref(), outlet).await;
        Ok(())
    }
}
