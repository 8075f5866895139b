//! `tether accounts`: the user's logins.

use clap::{Subcommand, ValueEnum};
use tether_claude::accounts::{Removal, Roster, Statuses, TERMS_WARNING, threshold};
use tether_claude::login::Method;
use tether_claude::{Dialog, doctor};
use tether_core::Result;

use crate::advice::Advice;
use crate::console::{Console, Format, Sink};
use crate::options::Access;
use crate::terminal::interruptible;

const EXAMPLES: &str = "\
Examples:
  tether accounts add work --email ada@example.com
  tether accounts login work
  tether accounts switch work

`default` is the login that Claude Code already has.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_args(|arg| arg.global(true)))]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    access: Access,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Action {
    /// Show the accounts as they are stored
    #[command(visible_alias = "ls")]
    List,
    /// Add an account, which is pending until it is logged in
    Add {
        /// Up to 32 of a-z, 0-9, - and _
        name: String,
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
        setting: Option<Setting>,
    },
    /// Refuse calls once this much of a plan is used, in every host that sets no threshold itself
    Threshold {
        /// Such as 90% or 0.9, or off
        // The full path keeps clap from taking `None` for an absent argument.
        #[arg(value_parser = threshold::parse_or_off)]
        share: std::option::Option<f64>,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Setting {
    On,
    Off,
}

#[derive(Debug, clap::Args)]
pub(crate) struct MethodFlags {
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
    pub(crate) fn given(self) -> Option<Method> {
        let mut method = Method::default();
        (method.email, method.sso, method.console) = (self.email, self.sso, self.console);
        (method != Method::default()).then_some(method)
    }
}

pub(crate) async fn run(Args { action, format, access }: Args, advice: Advice) -> Result<()> {
    let action = action.unwrap_or(Action::List);
    interruptible(act(action, &access.roster(), &Console::new(), &mut format.with(advice))).await
}

pub(crate) async fn act(
    action: Action,
    roster: &Roster,
    dialog: &dyn Dialog,
    out: &mut impl Sink,
) -> Result<()> {
    match action {
        Action::List | Action::Failover { setting: None } => out.print(&roster.list().await?),
        Action::Add { name, method } => {
            out.print(&roster.add(&name, method.given().unwrap_or_default()).await?)
        }
        Action::Login { all: true, .. } => out.print(&roster.login_all(dialog).await?),
        Action::Login { name, method, .. } => {
            out.print(&roster.login(name.as_deref(), method.given(), dialog).await?)
        }
        Action::Status { name: None } => out.print(&roster.statuses().await?),
        Action::Status { name } => {
            out.print(&Statuses::from(roster.status(name.as_deref()).await?))
        }
        Action::Switch { name } => out.print(&roster.switch(&name).await?),
        Action::Failover { setting: Some(setting) } => {
            if setting == Setting::On {
                dialog.tell(TERMS_WARNING).await;
            }
            out.print(&roster.set_failover(setting == Setting::On).await?)
        }
        Action::Threshold { share } => out.print(&roster.set_threshold(share).await?),
        Action::Remove { name, revoke, purge, force } => {
            let mut how = Removal::default();
            (how.revoke, how.purge, how.force) = (revoke, purge, force);
            out.print(&roster.remove(&name, how, dialog).await?)
        }
        Action::Doctor => {
            let report = doctor::examine_accounts(roster).await;
            out.print(&report).and_then(|()| crate::doctor::passed(report.is_healthy()))
        }
    }
}
