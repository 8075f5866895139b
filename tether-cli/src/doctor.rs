//! `tether doctor`: what would stop a call, and whether the prompt cache survives an import.

use std::fmt;
use std::io::{self, Write};

use serde::Serialize;
use tether_claude::doctor::{self, CacheReport};
use tether_core::{Remedy, Result};
use tether_frontend::advice::Advice;
use tether_frontend::bug_report;
use tether_frontend::options::Options;
use tether_frontend::report::{Report, Sink, passed};
use tether_frontend::terminal::{Inert, blocking, interruptible, written};

use crate::console::{Console, Format};

const EXAMPLES: &str = "\
Examples:
  tether doctor                  Check everything, with no request
  tether doctor --backend sdk    Also check Node and the Agent SDK
  tether doctor --report         Print what a bug report needs
  tether doctor --live           Also measure the prompt cache on your login";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Also measure the prompt cache, with 9 small requests on your login; asks first
    #[arg(long)]
    live: bool,
    /// Print the versions, the settings and the last requests, with no email address or path
    #[arg(long, conflicts_with_all = ["live", "json"])]
    report: bool,
    /// Do not ask first
    #[arg(long, requires = "live")]
    yes: bool,
    /// The model for --live
    #[arg(long, env = "TETHER_MODEL", default_value = "sonnet")]
    model: String,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    pi: tether_pi::PiFolder,
    #[command(flatten)]
    options: Options,
}

#[derive(Serialize)]
struct Findings {
    version: &'static str,
    #[serde(flatten)]
    report: doctor::Report,
    live: Option<CacheReport>,
}

impl Report for Findings {
    fn remedies(&self) -> Vec<Remedy> {
        self.live.iter().flat_map(CacheReport::remedies).collect()
    }
}

/// The checks are shown before the question, so this is only what follows them.
impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.live.iter().try_for_each(|live| write!(f, "\n{live}"))
    }
}

pub(crate) async fn run(
    Args { live, report: is_for_a_bug, yes, model, format, pi, options }: Args,
    advice: Advice,
) -> Result<()> {
    let (roster, backend) = (options.access.roster(), options.backend(options.config()?));
    let mut report = interruptible(async { Ok(doctor::examine(&roster, &*backend).await) }).await?;
    report.checks.extend(blocking(move || pi.examine()).await);
    if is_for_a_bug {
        let pi = tether_pi::facts(&options, None).await;
        let text = interruptible(bug_report::write(&options, &report, pi)).await?;
        return written(writeln!(io::stdout(), "{}", Inert(&text)));
    }
    let mut printer = format.with(advice);
    if !format.json {
        printer.print(&report)?;
    }
    let mut measured = Ok(None);
    if live && report.is_healthy() {
        measured = measure(&options, &model, &Console::new().always_yes(yes)).await.map(Some);
    }
    let findings = Findings {
        version: env!("CARGO_PKG_VERSION"),
        report,
        live: measured.as_ref().ok().cloned().flatten(),
    };
    if format.json || findings.live.is_some() {
        printer.print(&findings)?;
    }
    passed(findings.report.is_healthy() && measured?.is_none_or(|live| live.cache_kept))
}

async fn measure(options: &Options, model: &str, console: &Console) -> Result<CacheReport> {
    let tether = options.tether().await?;
    let measured = interruptible(doctor::measure_cache(&tether, model, console)).await;
    tether.shutdown().await;
    measured
}
