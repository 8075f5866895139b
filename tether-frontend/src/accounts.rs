//! What a user can do to their accounts.

use clap::{Subcommand, ValueEnum};
use tether_claude::accounts::{Removal, Roster, Statuses, TERMS_WARNING, threshold};
use tether_claude::login::Method;
use tether_claude::{Dialog, doctor};
use tether_core::Result;

use crate::report::{Sink, passed};

/// A subcommand of `tether accounts`, and of `/claude-accounts` in Pi.
#[derive(Debug, Subcommand)]
pub enum AccountAction {
    /// Show the accounts as they are stored
    #[command(visible_alias = "ls")]
    List,
    /// Add an account, which is pending until it is logged in
    Add {
        /// Up to 32 of a-z, 0-9, - and _
        name: String,
        /// How to log in.
        #[command(flatten)]
        method: MethodFlags,
    },
    /// Run Claude Code's login for an account
    Login {
        /// The account [default: the selected one]
        name: Option<String>,
        /// Log in to each added account that has no login
        #[arg(long, conflicts_with_all = ["name", "MethodFlags"])]
        all: bool,
        /// How to log in.
        #[command(flatten)]
        method: MethodFlags,
    },
    /// Ask Claude Code who is logged in
    Status {
        /// The account [default: all of them]
        name: Option<String>,
    },
    /// Make an account the default, from the next turn on
    Switch {
        /// The account
        name: String,
    },
    /// Let a call at a limit move to another of your subscriptions
    Failover {
        /// [default: show how it stands]
        setting: Option<OnOff>,
    },
    /// Refuse calls once this much of a plan is used, in every host that sets no threshold itself
    Threshold {
        /// Such as 90% or 0.9, or off
        #[arg(value_parser = threshold::parse)]
        share: threshold::Threshold,
    },
    /// Remove an account; its profile and login stay, unless you say otherwise
    Remove {
        /// The account
        name: String,
        /// Log it out first
        #[arg(long)]
        revoke: bool,
        /// Delete its profile, and forget its latched overage
        #[arg(long)]
        purge: bool,
        /// Ask no question
        #[arg(long)]
        force: bool,
    },
    /// Check every account's login and profile
    Doctor,
}

/// The value of a switch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum OnOff {
    /// Turn it on
    On,
    /// Turn it off
    Off,
}

/// The flags of Claude Code's own login.
#[derive(Debug, clap::Args)]
pub struct MethodFlags {
    /// Fill in this address on the login page
    #[arg(long, value_name = "ADDRESS")]
    email: Option<String>,
    /// Log in through your organization's single sign-on
    #[arg(long)]
    sso: bool,
    /// Log in to the Anthropic Console, which bills every token
    #[arg(long)]
    console: bool,
}

impl MethodFlags {
    /// `None` if no flag was given.
    pub fn given(self) -> Option<Method> {
        let mut method = Method::default();
        (method.email, method.sso, method.console) = (self.email, self.sso, self.console);
        (method != Method::default()).then_some(method)
    }
}

/// Carries out `action`, and prints its report.
pub async fn act(
    action: AccountAction,
    roster: &Roster,
    dialog: &dyn Dialog,
    out: &mut impl Sink,
) -> Result<()> {
    match action {
        AccountAction::List | AccountAction::Failover { setting: None } => {
            out.print(&roster.list().await?)
        }
        AccountAction::Add { name, method } => {
            out.print(&roster.add(&name, method.given().unwrap_or_default()).await?)
        }
        AccountAction::Login { all: true, .. } => out.print(&roster.login_all(dialog).await?),
        AccountAction::Login { name, method, .. } => {
            out.print(&roster.login(name.as_deref(), method.given(), dialog).await?)
        }
        AccountAction::Status { name: None } => out.print(&roster.statuses().await?),
        AccountAction::Status { name } => {
            out.print(&Statuses::from(roster.status(name.as_deref()).await?))
        }
        AccountAction::Switch { name } => out.print(&roster.switch(&name).await?),
        AccountAction::Failover { setting: Some(setting) } => {
            if setting == OnOff::On {
                dialog.tell(TERMS_WARNING).await;
            }
            out.print(&roster.set_failover(setting == OnOff::On).await?)
        }
        AccountAction::Threshold { share } => out.print(&roster.set_threshold(share).await?),
        AccountAction::Remove { name, revoke, purge, force } => {
            let mut how = Removal::default();
            (how.revoke, how.purge, how.force) = (revoke, purge, force);
            out.print(&roster.remove(&name, how, dialog).await?)
        }
        AccountAction::Doctor => {
            let report = doctor::examine_accounts(roster).await;
            out.print(&report).and_then(|()| passed(report.is_healthy()))
        }
    }
}
