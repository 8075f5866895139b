//! The report for people.

use std::fmt::{self, Display};
use std::path::Path;

use indicatif::HumanCount;
use tether_core::{Account, Usage};
use tether_ledger::usage::{By, Group, Loss, Period, Spent, UsageReport, WindowUse};

use super::chart;
use crate::layout::{self, count, dollars, moment, name, share};
use crate::terminal::{BOLD, DIM, WARNING};

const LISTED_GROUPS: usize = 8;
const LISTED_LOSSES: usize = 5;

/// The report as a terminal shows it.
pub(super) struct Page(pub(super) UsageReport);

impl Display for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for period in &self.0.periods {
            self.heading(f, period)?;
            chart::write(f, period, &self.0.now)?;
            self.groups(f, period)?;
            writeln!(f)?;
        }
        self.family_weeks(f)?;
        self.0.periods.last().map_or(Ok(()), |longest| self.cache(f, longest))?;
        writeln!(
            f,
            "{DIM}Costs are list prices, which a plan is not billed. Other programs use the plan too, such as"
        )?;
        writeln!(
            f,
            "Claude Code itself and claude.ai: the percentages include them, and the tables do not.{DIM:#}"
        )?;
        if self.0.future_requests > 0 {
            let count = HumanCount(self.0.future_requests);
            writeln!(f, "{WARNING}Not counted, requests dated in the future: {count}{WARNING:#}")?;
        }
        layout::caveats(f, &self.0.summary)
    }
}

impl Page {
    fn heading(&self, f: &mut fmt::Formatter<'_>, period: &Period) -> fmt::Result {
        let at = |time| moment(time, &self.0.now);
        let window = if period.curve.window == "five_hour" { "five hours" } else { "week" };
        match (period.name, &period.window) {
            ("since", _) => write!(f, "{BOLD}Since {}{BOLD:#}", at(period.since))?,
            (_, Some(_)) => write!(f, "{BOLD}The current {window}{BOLD:#}")?,
            (_, None) => write!(f, "{BOLD}The last {window}{BOLD:#}")?,
        }
        let Some(WindowUse { used, resets_at, hourly_rate, full_at, .. }) = period.window else {
            return writeln!(f);
        };
        let of = if period.name == "since" {
            format!(" of the current {window}")
        } else {
            String::new()
        };
        write!(f, " · {:.0}%{of} used", used * 100.0)?;
        if self.0.account != Account::DEFAULT_NAME {
            write!(f, " on {}", name(&self.0.account))?;
        }
        write!(f, " · resets at {}", at(resets_at))?;
        match (full_at, hourly_rate.filter(|_| used < 1.0)) {
            (Some(time), _) => {
                writeln!(f, " · {WARNING}at this rate, full at {}{WARNING:#}", at(time))
            }
            (None, Some(_)) => writeln!(f, " · at this rate, it lasts"),
            (None, None) => writeln!(f),
        }
    }

    fn family_weeks(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (family, WindowUse { used, resets_at, .. }) in &self.0.family_weeks {
            let style = if *used >= 1.0 { WARNING } else { BOLD };
            let (percent, reset) = (used * 100.0, moment(*resets_at, &self.0.now));
            writeln!(
                f,
                "{style}The week of {family} models · {percent:.0}% used{style:#} · resets at {reset}"
            )?;
        }
        if self.0.family_weeks.is_empty() { Ok(()) } else { writeln!(f) }
    }

    fn groups(&self, f: &mut fmt::Formatter<'_>, Period { breakdown, .. }: &Period) -> fmt::Result {
        let Group { calls, probes, .. } = breakdown.all;
        if calls.requests + probes.requests == 0 {
            return writeln!(f, "No requests through tether.");
        }
        let mut groups = breakdown.groups();
        groups.retain(|group| !group.calls.is_empty());
        let rest = groups.split_off(if breakdown.is_by_time() {
            groups.len()
        } else {
            groups.len().min(LISTED_GROUPS)
        });
        let title = self.0.by.to_string();
        let mut rows =
            vec![[&*title, "requests", "input", "from cache", "output", "cost"].map(str::to_owned)];
        rows.extend(groups.iter().map(|group| cells(self.label(group), group.calls)));
        if !rest.is_empty() {
            let mut spent = Spent::default();
            rest.iter().for_each(|group| spent += group.calls);
            rows.push(cells(format!("{} more", HumanCount(rest.len() as u64)), spent));
        }
        rows.extend((groups.len() > 1).then(|| cells("all calls".into(), calls)));
        rows.extend((probes.requests > 0).then(|| cells("probes".into(), probes)));
        layout::table(f, rows, &[0])?;
        match breakdown.unpriced {
            0 => Ok(()),
            count => writeln!(
                f,
                "{WARNING}Requests on a model with no list price: {}{WARNING:#}",
                HumanCount(count)
            ),
        }
    }

    fn label(&self, group: &Group) -> String {
        match self.0.by {
            By::Conversation => conversation(&group.name, group.project.as_deref()),
            _ => name(&group.name),
        }
    }

    fn cache(
        &self,
        f: &mut fmt::Formatter<'_>,
        Period { breakdown, losses, since, .. }: &Period,
    ) -> fmt::Result {
        if breakdown.all.calls.requests == 0 {
            return Ok(());
        }
        let (verb, end) =
            if breakdown.saved < 0.0 { ("cost", " more than it saved") } else { ("saved", "") };
        let (amount, since) = (dollars(breakdown.saved.abs()), moment(*since, &self.0.now));
        writeln!(f, "{BOLD}The cache has {verb} {amount}{end}{BOLD:#} since {since}")?;
        let row =
            |Loss { time, conversation: key, project, tokens, cost_usd, cause, .. }: &Loss| {
                let whose = conversation(key.as_deref().unwrap_or_default(), project.as_deref());
                [moment(*time, &self.0.now), whose, count(*tokens), dollars(*cost_usd), name(cause)]
            };
        if !losses.is_empty() {
            let header = ["lost at", "conversation", "tokens", "cost", "cause"].map(str::to_owned);
            layout::table(
                f,
                [header].into_iter().chain(losses.iter().take(LISTED_LOSSES).map(row)),
                &[0, 1, 4],
            )?;
        }
        writeln!(f)
    }
}

fn cells(label: String, Spent { requests, tokens, cost, .. }: Spent) -> [String; 6] {
    let input = count(Usage::from(tokens).total_input());
    [
        label,
        HumanCount(requests).to_string(),
        input,
        share(tokens),
        count(tokens.output),
        dollars(cost),
    ]
}

/// Its project's folder, and enough of its key to find it by. A UUID's start is a time, so its end is kept.
fn conversation(key: &str, project: Option<&str>) -> String {
    const SHOWN: usize = 12;
    let folder = project.and_then(|path| Path::new(path).file_name()?.to_str());
    let cut = key.ceil_char_boundary(if key.len() > 2 * SHOWN { key.len() - SHOWN } else { 0 });
    let key = format!("{}{}", if cut > 0 { "…" } else { "" }, &key[cut..]);
    name(&folder.map_or(key.clone(), |folder| format!("{folder} {key}")))
}
