//! `tether ledger`.

use std::cmp::Reverse;
use std::fmt::{self, Display};
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use comfy_table::CellAlignment::{Left, Right};
use comfy_table::Table;
use comfy_table::presets::NOTHING;
use indicatif::HumanCount;
use tether_claude::Config;
use tether_core::{Result, clock};
use tether_ledger::{FILE_NAME, Reader, Summary, Tally};

use crate::options::set;
use crate::terminal::{self, ACCENT, BOLD, DIM, Inert, WARNING};

const EXAMPLES: &str = "\
Examples:
  tether ledger
  tether ledger --since 24h
  tether ledger --since 2026-12-01 --json";

const COLUMNS: [&str; 7] =
    ["", "requests", "from cache", "cache read", "cache write", "uncached", "output"];

/// RFC 3339 cannot spell a time from the year 10000 on.
const LAST_SECOND: u64 = 253_402_300_799;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Leave out what is older than a span (90m, 7d), or a UTC date or time (2026-12-01 18:30)
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| since(text, SystemTime::now()))]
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
        Report { summary, path, since }.to_string()
    };
    terminal::written(anstream::stdout().write_all(text.as_bytes()))
}

fn since(text: &str, now: SystemTime) -> Result<SystemTime, &'static str> {
    let text = text.trim();
    if let Ok(span) = humantime::parse_duration(text) {
        return Ok(now.checked_sub(span).unwrap_or(UNIX_EPOCH));
    }
    let text = text.trim_end_matches('Z');
    let time = |rest| humantime::parse_rfc3339_weak(&format!("{text}{rest}")).ok();
    ["", ":00", " 00:00:00"].into_iter().find_map(time).ok_or(
        "give a span such as 90m or 7d, or a UTC date or time such as 2026-12-01 or \"2026-12-01 18:30\"",
    )
}

struct Report {
    summary: Summary,
    path: PathBuf,
    since: Option<SystemTime>,
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { requests, probes, .. } = &self.summary;
        if requests.count + probes.count == 0 {
            let since = self.since.map(|since| format!(" since {}", utc(clock::to_unix(since))));
            let path = self.path.to_string_lossy();
            writeln!(f, "No requests{} in {}", since.unwrap_or_default(), Inert(&path))?;
        } else {
            self.headline(f)?;
            self.table(f)?;
        }
        self.caveats(f)
    }
}

impl Report {
    fn headline(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { requests, launches, timeline, .. } = &self.summary;
        let counts = [("Requests", requests.count), ("Failed", requests.failed)];
        for (name, count) in counts.into_iter().chain([("Launches", *launches)]) {
            write!(f, "{name} {BOLD}{}{BOLD:#} · ", HumanCount(count))?;
        }
        writeln!(f, "Input from cache {BOLD}{}{BOLD:#}\n", share(requests))?;
        let Some(&peak) = timeline.counts.iter().max() else { return Ok(()) };
        let step = humantime::format_duration(Duration::from_millis(timeline.step_ms));
        let (start, peak) = (utc(timeline.start_ms / 1000), HumanCount(peak));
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

        let mut table = Table::new();
        table.load_preset(NOTHING).add_rows(rows);
        for column in table.column_iter_mut() {
            let (padding, alignment) = if column.index == 0 { (0, Left) } else { (2, Right) };
            column.set_padding((padding, 0)).set_cell_alignment(alignment);
        }
        for (number, line) in table.lines().enumerate() {
            let style = if number == 0 { DIM } else { anstyle::Style::new() };
            writeln!(f, "{style}{line}{style:#}")?;
        }
        Ok(())
    }

    fn caveats(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Summary { dropped_rows, unknown_rows, torn_lines, .. } = self.summary;
        let caveats = [
            ("rows that could not be written", dropped_rows),
            ("rows from a later tether", unknown_rows),
            ("lines that are not a whole JSON row in UTF-8", torn_lines),
        ];
        caveats.into_iter().filter(|(_, count)| *count > 0).try_for_each(|(what, count)| {
            writeln!(f, "{WARNING}Not counted, {what}: {}{WARNING:#}", HumanCount(count))
        })
    }
}

fn cells(name: &str, tally: &Tally) -> [String; COLUMNS.len()] {
    let Tally { count, tokens, .. } = *tally;
    let [count, read, written, input, output] =
        [count, tokens.cache_read, tokens.cache_write(), tokens.input, tokens.output]
            .map(|number| HumanCount(number).to_string());
    [name.escape_default().to_string(), count, share(tally), read, written, input, output]
}

/// Rounded down, so that 100% means all.
fn share(tally: &Tally) -> String {
    let percent = |share: f64| format!("{:.1}%", (share * 1000.0).floor() / 10.0);
    tally.tokens.cache_share().map_or("-".to_owned(), percent)
}

fn utc(seconds: u64) -> String {
    let time = UNIX_EPOCH + Duration::from_secs(seconds.min(LAST_SECOND));
    format!("{:.16} UTC", humantime::format_rfc3339_seconds(time).to_string().replace('T', " "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn since_is_a_span_a_date_or_a_time() {
        let now = humantime::parse_rfc3339("2026-12-25T12:00:00Z").unwrap();
        for (text, meant) in [
            ("90m", "2026-12-25 10:30 UTC"),
            (" 7 days ", "2026-12-18 12:00 UTC"),
            ("5000y", "1970-01-01 00:00 UTC"),
            ("2026-12-01", "2026-12-01 00:00 UTC"),
            ("2026-12-01 18:30", "2026-12-01 18:30 UTC"),
            ("2026-12-01T18:30:15Z", "2026-12-01 18:30 UTC"),
        ] {
            assert_eq!(utc(clock::to_unix(since(text, now).unwrap())), meant, "{text}");
        }
        for text in ["", "7", "01/02/2026", "2026-13-01", "2026-12-01T18:30:00+02:00", "éééééééééé"]
        {
            assert!(since(text, now).is_err(), "{text}");
        }
    }
}
