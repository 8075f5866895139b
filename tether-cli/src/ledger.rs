//! `tether ledger`.

use std::cmp::Reverse;
use std::fmt::{self, Display};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use indicatif::HumanCount;
use jiff::{Timestamp, Zoned};
use tether_claude::Config;
use tether_core::{Result, clock};
use tether_frontend::layout::{self, share};
use tether_frontend::options::set;
use tether_frontend::since;
use tether_frontend::terminal::{self, ACCENT, BOLD, DIM, Inert};
use tether_ledger::{FILE_NAME, Reader, Summary, Tally};

const EXAMPLES: &str = "\
Examples:
  tether ledger
  tether ledger --since 24h
  tether ledger --since 2026-12-01 --json";

const COLUMNS: [&str; 7] =
    ["", "requests", "from cache", "cache read", "cache write", "uncached", "output"];

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Leave out what is older than a span (90m, 7d), today, yesterday, or a local date or time (2026-12-01T18:30)
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| since::parse(text, &Zoned::now()))]
    since: Option<SystemTime>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// tether's own folder [default: the platform's data folder]
    #[arg(long, env = "TETHER_HOME", value_name = "DIR")]
    home: Option<PathBuf>,
}

pub(crate) async fn run(Args { since, json, home }: Args) -> Result<()> {
    let path = set(Config::new(), home, Config::home).home_dir()?.join(FILE_NAME);
    let source = path.clone();
    let summary = {
        let _spinner = terminal::spinner("reading the ledger");
        terminal::blocking(move || Summary::read(Reader::open(source)?, since)).await?
    };
    let text = if json {
        let mut object = serde_json::json!(summary);
        object["cache_share"] = summary.requests.tokens.cache_share().into();
        format!("{object:#}\n")
    } else {
        LedgerPage { summary, path, since }.to_string()
    };
    terminal::written(anstream::stdout().write_all(text.as_bytes()))
}

struct LedgerPage {
    summary: Summary,
    path: PathBuf,
    since: Option<SystemTime>,
}

impl Display for LedgerPage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { requests, probes, .. } = &self.summary;
        if requests.count + probes.count == 0 {
            let since = self.since.map(|since| format!(" since {}", local(clock::to_unix(since))));
            let path = self.path.to_string_lossy();
            writeln!(f, "No requests{} in {}", since.unwrap_or_default(), Inert(&path))?;
        } else {
            self.headline(f)?;
            self.table(f)?;
        }
        layout::caveats(f, &self.summary)
    }
}

impl LedgerPage {
    fn headline(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { requests, launches, timeline, .. } = &self.summary;
        let counts = [("Requests", requests.count), ("Failed", requests.failed)];
        for (name, count) in counts.into_iter().chain([("Launches", *launches)]) {
            write!(f, "{name} {BOLD}{}{BOLD:#} · ", HumanCount(count))?;
        }
        writeln!(f, "Input from cache {BOLD}{}{BOLD:#}\n", share(requests.tokens))?;
        let Some(&peak) = timeline.counts.iter().max() else { return Ok(()) };
        let step = humantime::format_duration(Duration::from_millis(timeline.step_ms));
        let (start, peak) = (local(timeline.start_ms / 1000), HumanCount(peak));
        writeln!(f, "{ACCENT}{}{ACCENT:#}", timeline.sparkline())?;
        writeln!(f, "{DIM}requests per {step} from {start}, at most {peak}{DIM:#}\n")
    }

    fn table(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { routes, imports, probes, .. } = &self.summary;
        let mut costliest: Vec<_> = imports.iter().collect();
        costliest.sort_by_key(|(_, tally)| Reverse(tally.tokens.unread()));
        let mut rows = vec![COLUMNS.map(str::to_owned)];
        for (route, tally) in routes {
            rows.push(cells(route, tally));
            let causes = costliest.iter().filter(|_| route == "import");
            rows.extend(causes.map(|(cause, tally)| cells(&format!("  {cause}"), tally)));
        }
        rows.extend((probes.count > 0).then(|| cells("probes", probes)));

        layout::table(f, rows, &[0])
    }
}

fn cells(name: &str, tally: &Tally) -> [String; COLUMNS.len()] {
    let Tally { count, tokens, .. } = *tally;
    let [count, read, written, input, output] =
        [count, tokens.cache_read, tokens.cache_write(), tokens.input, tokens.output]
            .map(|number| HumanCount(number).to_string());
    [layout::name(name), count, share(tokens), read, written, input, output]
}

fn local(seconds: u64) -> String {
    let time = i64::try_from(seconds).ok().and_then(|it| Timestamp::from_second(it).ok());
    let time = time.unwrap_or(Timestamp::MAX).to_zoned(jiff::tz::TimeZone::system());
    time.strftime("%Y-%m-%d %H:%M %Z").to_string()
}
