//! `tether usage`: where the plan has gone, and when it runs out.

mod chart;
mod sheet;
pub(crate) mod text;

use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Zoned;
use strum::VariantNames;
use tether_claude::Config;
use tether_claude::accounts::Roster;
use tether_core::{Error, ErrorKind, Result};
use tether_ledger::FILE_NAME;
use tether_ledger::usage::{By, UsageQuery, UsageReport};

use self::text::Page;
use crate::console::as_json;
use crate::ledger::since;
use crate::options::set;
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  tether usage                               The current five hours, and the week
  tether usage --by model --since yesterday
  tether usage --by day --since 30d --csv";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    question: Question,

    /// tether's own folder [default: the platform's data folder]
    #[arg(long, env = "TETHER_HOME", value_name = "DIR")]
    home: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Question {
    /// In place of the windows: from today, yesterday, a span (90m, 7d), or a local date or time (2026-12-01T18:30)
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| since::parse(text, &Zoned::now()))]
    since: Option<SystemTime>,

    /// What to split the requests by
    #[arg(long, default_value_t, value_name = "WHAT")]
    #[arg(value_parser = PossibleValuesParser::new(By::VARIANTS).try_map(|name| name.parse::<By>()))]
    by: By,

    /// Count only this account [default: all, with the windows of the selected one]
    #[arg(long, value_name = "NAME")]
    account: Option<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub(crate) async fn run(Args { question, home }: Args) -> Result<()> {
    let roster = Roster::new(set(Config::new(), home, Config::home));
    let text = {
        let _spinner = terminal::spinner("reading the ledger");
        answer(question, &roster).await?
    };
    terminal::written(anstream::stdout().write_all(text.as_bytes()))
}

/// The report, with a terminal's styles if it is for people.
pub(crate) async fn answer(question: Question, roster: &Roster) -> Result<String> {
    let path = roster.claude().config().home_dir()?.join(FILE_NAME);
    let overview = roster.list().await?;
    terminal::blocking(move || {
        let query = match &question.account {
            Some(account) => UsageQuery::new(account).exclusive(),
            None => UsageQuery::new(overview.selected),
        };
        let query = set(query.by(question.by), question.since, UsageQuery::since);
        let report = UsageReport::read(path, &query)?;
        let known = Vec::from_iter(overview.accounts.into_iter().map(|it| it.name));
        // An account that has been removed still has its rows.
        if !report.has_account && !known.contains(&report.account) {
            let (name, known) = (&report.account, known.join(", "));
            let message = format!("there is no account {name:?}; use one of: {known}");
            return Err(Error::new(ErrorKind::Config, message));
        }
        match question {
            Question { json: true, .. } => as_json(&report).map(|json| json + "\n"),
            Question { csv: true, .. } => sheet::write(&report),
            _ => Ok(Page(report).to_string()),
        }
    })
    .await
}
