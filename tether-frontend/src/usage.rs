//! The report on usage, as text, JSON or CSV.

mod chart;
mod names;
mod sheet;
mod text;

use std::time::SystemTime;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Zoned;
use strum::VariantNames;
use tether_claude::accounts::Roster;
use tether_core::{Error, ErrorKind, Result};
use tether_ledger::FILE_NAME;
use tether_ledger::usage::{By, UsageQuery, UsageReport};

use self::text::Page;
use crate::options::set;
use crate::report::as_json;
use crate::{since, terminal};

/// What `tether usage` takes, and `/tether usage` in Pi.
#[derive(Debug, clap::Args)]
pub struct UsageFlags {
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

/// The report, with a terminal's styles if it is for people. It marks the conversation whose key is `current`.
pub async fn answer(flags: UsageFlags, roster: &Roster, current: Option<String>) -> Result<String> {
    let path = roster.claude().config().home_dir()?.join(FILE_NAME);
    let overview = roster.list().await?;
    terminal::blocking(move || {
        let query = match &flags.account {
            Some(account) => UsageQuery::new(account).exclusive(),
            None => UsageQuery::new(overview.selected),
        };
        let query = set(query.by(flags.by), flags.since, UsageQuery::since);
        let report = UsageReport::read(path, &query)?;
        let known = Vec::from_iter(overview.accounts.into_iter().map(|it| it.name));
        // An account that has been removed still has its rows.
        if !report.has_account && !known.contains(&report.account) {
            let (name, known) = (&report.account, known.join(", "));
            let message = format!("there is no account {name:?}; use one of: {known}");
            return Err(Error::new(ErrorKind::Config, message));
        }
        match flags {
            UsageFlags { json: true, .. } => as_json(&report).map(|json| json + "\n"),
            UsageFlags { csv: true, .. } => sheet::write(&report),
            _ => Ok(Page { report, current: current.as_deref() }.to_string()),
        }
    })
    .await
}
