//! The report for people.

use std::fmt::{self, Display};

use indicatif::HumanCount;
use tether_core::{Account, Usage};
use tether_ledger::usage::{By, Group, Loss, Period, Spent, UsageReport, WindowUse};

use super::{chart, names};
use crate::layout::{self, count, dollars, moment, name, share};
use crate::terminal::{BOLD, DIM, WARNING};

const LISTED_GROUPS: usize = 8;
const LISTED_MEMBERS: usize = 3;
const LISTED_LOSSES: usize = 5;

/// The report as a terminal shows it.
pub(super) struct Page<'a> {
    pub(super) report: UsageReport,
    /// The key of the conversation from which the user has asked.
    pub(super) current: Option<&'a str>,
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for period in &self.report.periods {
            self.heading(f, period)?;
            chart::write(f, period, &self.report.now)?;
            self.groups(f, period)?;
            writeln!(f)?;
        }
        self.family_weeks(f)?;
        self.report.periods.last().map_or(Ok(()), |longest| self.cache(f, longest))?;
        writeln!(
            f,
            "{DIM}Costs are list prices, which a plan is not billed. Other programs use the plan too, such as"
        )?;
        writeln!(
            f,
            "Claude Code itself and claude.ai: the percentages include them, and the tables do not.{DIM:#}"
        )?;
        if self.report.future_requests > 0 {
            let count = HumanCount(self.report.future_requests);
            writeln!(f, "{WARNING}Not counted, requests dated in the future: {count}{WARNING:#}")?;
        }
        layout::caveats(f, &self.report.summary)
    }
}

impl Page<'_> {
    fn heading(&self, f: &mut fmt::Formatter<'_>, period: &Period) -> fmt::Result {
        let at = |time| moment(time, &self.report.now);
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
        if self.report.account != Account::DEFAULT_NAME {
            write!(f, " on {}", name(&self.report.account))?;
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
        for (family, WindowUse { used, resets_at, .. }) in &self.report.family_weeks {
            let style = if *used >= 1.0 { WARNING } else { BOLD };
            let (percent, reset) = (used * 100.0, moment(*resets_at, &self.report.now));
            writeln!(
                f,
                "{style}The week of {family} models · {percent:.0}% used{style:#} · resets at {reset}"
            )?;
        }
        if self.report.family_weeks.is_empty() { Ok(()) } else { writeln!(f) }
    }

    fn groups(&self, f: &mut fmt::Formatter<'_>, Period { breakdown, .. }: &Period) -> fmt::Result {
        let Group { calls, probes, .. } = breakdown.all;
        if calls.requests + probes.requests == 0 {
            return writeln!(f, "No requests through tether.");
        }
        let families = names::families(breakdown);
        let listed = if breakdown.is_by_time() { families.len() } else { LISTED_GROUPS };
        let title = self.report.by.to_string();
        let mut rows =
            vec![[&*title, "requests", "input", "from cache", "output", "cost"].map(str::to_owned)];
        let mut rest = Vec::new();
        for (rank, (head, members)) in families.into_iter().enumerate() {
            if rank >= listed && self.current != Some(&head.name) {
                rest.extend([head].into_iter().chain(members));
                continue;
            }
            rows.push(cells(self.label(head), head.calls));
            let (shown, hidden) = members.split_at(members.len().min(LISTED_MEMBERS));
            rows.extend(shown.iter().map(|it| cells(format!("└ {}", self.label(it)), it.calls)));
            rows.extend(more("└ ", hidden));
        }
        rows.extend(more("", &rest));
        rows.extend((rows.len() > 2).then(|| cells("all calls".into(), calls)));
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
        let mark = if self.current == Some(&group.name) { " (this one)" } else { "" };
        names::of(group, &self.report.now) + mark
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
        let (amount, since) = (dollars(breakdown.saved.abs()), moment(*since, &self.report.now));
        writeln!(f, "{BOLD}The cache has {verb} {amount}{end}{BOLD:#} since {since}")?;
        let row = |loss @ Loss { time, tokens, cost_usd, cause, .. }: &Loss| {
            let group = loss.group.as_deref().filter(|_| self.report.by == By::Conversation);
            let group = group.and_then(|name| breakdown.group(name));
            let whose = group.map_or_else(|| names::of_loser(loss), |it| self.label(it));
            [
                moment(*time, &self.report.now),
                whose,
                count(*tokens),
                dollars(*cost_usd),
                name(cause),
            ]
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

/// One row for the `groups` that get none of their own.
fn more(indent: &str, groups: &[&Group]) -> Option<[String; 6]> {
    let mut spent = Spent::default();
    groups.iter().for_each(|group| spent += group.calls);
    (!groups.is_empty())
        .then(|| cells(format!("{indent}{} more", HumanCount(groups.len() as u64)), spent))
}
