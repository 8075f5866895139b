//! `/claude-accounts`: the program's own subcommands, and what they mean for a session.

use clap::Subcommand;
use tether_claude::Dialog;
use tether_claude::accounts::Roster;
use tether_core::{Accounts, Error, Result, Tether};
use tether_frontend::accounts::{self, AccountAction};
use tether_frontend::layout::local;
use tether_frontend::report::Sink;

use super::{Asker, Sidecar};
use crate::instruction::{Instruction, Recipient};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// With `switch`: move only this window, and leave the default as it is
    #[arg(long, global = true)]
    session: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[command(flatten)]
    Shared(AccountAction),
    /// Lift this account's overage latch, since its plan has room again
    Reset,
}

const OTHERS_FOLLOW: &str = "Other windows follow from their next call, unless they have chosen an \
                             account. To move only this one, add `--session`.";

impl Sidecar {
    pub(super) async fn accounts(
        &self,
        args: Args,
        asker: Asker,
        outlet: &dyn Recipient,
    ) -> Result<()> {
        let is_removal =
            matches!(args.command, Some(Command::Shared(AccountAction::Remove { .. })));
        let (roster, dialog) = (self.roster_of(&asker), self.questions.dialog(outlet));
        let (mut report, before) = (String::new(), roster.list().await?.selected);
        let command = args.command.unwrap_or(Command::Shared(AccountAction::List));
        let outcome = act(command, args.session, &self.tether, roster, &dialog, &mut report).await;
        if !report.is_empty() {
            dialog.tell(&report).await;
        }
        let mut chosen = outcome?;
        if let Some(own) = asker.account.as_ref().filter(|_| is_removal)
            && let overview = self.roster.list().await?
            && overview.accounts.iter().all(|it| it.name != *own)
        {
            dialog.tell(&format!("This session now uses {:?}.", overview.default_account)).await;
            chosen = Some(overview.default_account);
        }
        if let Some(name) = chosen {
            if let Some(reset) = self.full_until(&name, &asker.model).await? {
                let then = match self.roster.list().await?.failover {
                    true => "the next call fails over to another account",
                    false => "calls meet its limit",
                };
                let text =
                    format!("{name:?} has no room until {}. Before then, {then}.", local(reset));
                outlet.send(Instruction::Warn(text)).await;
            }
            if before != name {
                self.provider.end(&asker.session).await;
            }
            outlet.send(Instruction::Account(name)).await;
        }
        Ok(())
    }
}

/// Gives the account that the user has chosen for this session, if any.
async fn act(
    command: Command,
    is_for_session: bool,
    tether: &Tether,
    roster: Roster,
    dialog: &dyn Dialog,
    report: &mut String,
) -> Result<Option<String>> {
    match command {
        Command::Shared(AccountAction::Switch { name }) => {
            if is_for_session {
                roster.select(Some(&name)).await?;
                *report = format!("This window now uses {name:?}. The default stays as it is.");
            } else {
                report.print(&roster.prefer(&*name).switch(&name).await?)?;
                *report += &format!("\n{OTHERS_FOLLOW}");
            }
            return Ok(Some(name));
        }
        _ if is_for_session => return Err(Error::invalid("`--session` goes only with `switch`")),
        Command::Shared(AccountAction::Add { name, method }) => {
            roster.add(&name, method.given().unwrap_or_default()).await?;
            dialog.tell(&format!("Account {name:?} is added.")).await;
            // A profile that was kept at a removal still has its login.
            let status = match roster.status(Some(&name)).await? {
                status if status.login.is_some() => status,
                _ => roster.login(Some(&name), None, dialog).await?,
            };
            report.print(&status)?;
        }
        Command::Shared(AccountAction::Status { name }) => {
            accounts::act(AccountAction::Status { name: name.clone() }, &roster, dialog, report)
                .await?;
            report.print(&roster.allowances(name.as_deref()).await?)?;
        }
        Command::Shared(action) => accounts::act(action, &roster, dialog, report).await?,
        Command::Reset => {
            let name = roster.select(None).await?.account.name;
            // Not through the roster, which knows nothing of a latch that this window has yet to save.
            tether.reset_allowance(Some(&name)).await?;
            report.print(&roster.allowances(Some(&name)).await?)?;
        }
    }
    Ok(None)
}
