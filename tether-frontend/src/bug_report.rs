//! What a bug report needs, with nothing private in it.
//!
//! No message of a check is repeated, since those name paths and email addresses.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use clap::{Args, Command};
use tether_claude::doctor;
use tether_core::Result;
use tether_ledger::row::{Entry, Row};
use tether_ledger::{FILE_NAME, Line, Reader};

use crate::options::Options;
use crate::terminal::blocking;

const LAST_ROWS: usize = 20;
const PI_TIME: Duration = Duration::from_secs(20);

/// What a report says of Pi.
#[derive(Debug)]
pub struct PiFacts {
    /// Pi's version, if this runs in it.
    pub version: Option<String>,
    /// What is set inside Pi, on one line.
    pub settings: String,
}

/// The report's text. `options` come from the variables and from Pi's settings.
pub async fn write(
    options: &Options,
    checks: &doctor::Report,
    PiFacts { version, settings }: PiFacts,
) -> Result<String> {
    let roster = options.access.roster();
    let claude = roster.claude().locate().await;
    let pi = match version {
        Some(version) => version,
        None => pi_on_path().await.unwrap_or("none on PATH".into()),
    };
    let accounts = roster.list().await.map_or("unreadable".into(), |it| {
        format!("{}, failover {}", it.accounts.len(), if it.failover { "on" } else { "off" })
    });
    let checks = checks.checks.iter().map(|check| format!("{} {}", check.topic, check.verdict));
    let home = roster.claude().config().home_dir()?;
    let facts = [
        ("tether", env!("CARGO_PKG_VERSION").to_owned()),
        (
            "Claude Code",
            claude.map_or_else(|error| error.kind().to_string(), |cli| cli.version.to_string()),
        ),
        ("Pi", pi),
        ("System", system()),
        ("Backend", format!("{:?}", options.access.installation.backend).to_lowercase()),
        ("Variables", variables()),
        ("In Pi", settings),
        ("Accounts", accounts),
        ("Checks", Vec::from_iter(checks).join(", ")),
    ];
    let rows =
        blocking(move || last_rows(&home)).await.unwrap_or_else(|error| error.kind().to_string());
    let facts = String::from_iter(facts.map(|(name, value)| format!("{name:13}{value}\n")));
    Ok(format!("{facts}\nThe last rows of the ledger:\n{rows}"))
}

async fn pi_on_path() -> Option<String> {
    let mut pi = tokio::process::Command::new(which::which("pi").ok()?);
    let output = pi.arg("--version").stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(PI_TIME, output).await.ok()?.ok()?;
    let version = String::from_utf8_lossy(&output.stdout).trim().parse::<tether_claude::Version>();
    Some(version.map_or("it gives no version".into(), |it| it.to_string()))
}

fn system() -> String {
    let system = format!("{} {}", std::env::consts::OS, std::env::consts::ARCH);
    #[cfg(unix)]
    let system = format!("{system} {}", rustix::system::uname().release().to_string_lossy());
    system
}

/// Each option that a variable sets. Of a path or a name it says only that it is set.
fn variables() -> String {
    let options = Options::augment_args(Command::new(""));
    let set = options.get_arguments().filter_map(|option| {
        let (name, kind) = (option.get_env()?, option.get_value_parser().type_id());
        let value = std::env::var(name).ok().filter(|value| !value.is_empty())?;
        let is_private = kind == std::any::TypeId::of::<PathBuf>() || option.get_id() == "account";
        Some(format!("{}={}", name.display(), if is_private { "(set)" } else { &value }))
    });
    Some(Vec::from_iter(set).join(" ")).filter(|it| !it.is_empty()).unwrap_or("none".into())
}

fn last_rows(home: &Path) -> Result<String> {
    let mut rows = VecDeque::new();
    for line in Reader::open(home.join(FILE_NAME))? {
        if let Line::Row(row) = line? {
            rows.drain(..rows.len().saturating_sub(LAST_ROWS - 1));
            rows.push_back(row);
        }
    }
    let mut names = Vec::new();
    let lines = rows
        .into_iter()
        .map(|row| serde_json::to_string(&anonymous(row, &mut names)).unwrap_or_default());
    Ok(Vec::from_iter(lines).join("\n"))
}

/// The row with a number in place of each name that the user has chosen.
fn anonymous(mut row: Row, known: &mut Vec<String>) -> Row {
    let names = match &mut row.entry {
        Entry::Request(it) => {
            vec![Some(&mut it.account), it.conversation.as_mut(), it.project.as_mut()]
        }
        Entry::Probe(it) => {
            vec![Some(&mut it.account), it.conversation.as_mut(), it.project.as_mut()]
        }
        Entry::Launch(it) => vec![Some(&mut it.account)],
        Entry::RateLimit(it) => vec![Some(&mut it.account)],
        _ => Vec::new(),
    };
    for name in names.into_iter().flatten() {
        let place = known.iter().position(|it| it == name).unwrap_or(known.len());
        known.extend((place == known.len()).then(|| name.clone()));
        *name = format!("name {}", place + 1);
    }
    row
}
