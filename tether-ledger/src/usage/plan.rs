//! The plan's windows over time, as the service has reported them.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use tether_core::{Result, clock};

use super::{as_local, as_local_or_null, at};
use crate::Line;
use crate::row::{Entry, Row};

/// What the service has said of one window.
#[derive(Clone, Copy)]
pub(super) struct Reading<'a> {
    window: &'a str,
    point: Point,
}

#[derive(Debug, Clone, Copy)]
struct Point {
    time: Timestamp,
    used: f64,
    resets_at: Timestamp,
}

/// The readings in a row that concern `account`.
pub(super) fn reports<'a>(row: &'a Row, account: &'a str) -> impl Iterator<Item = Reading<'a>> {
    let report = if let Entry::RateLimit(report) = &row.entry { Some(report) } else { None };
    report.into_iter().filter(move |report| report.account == account).flat_map(|report| {
        // A refusal need not say how much is used.
        let used = report.utilization.or((report.status == "rejected").then_some(1.0));
        let deciding = report.window.as_deref().map(|name| (name, used, report.resets_at));
        let others = report
            .other_windows
            .iter()
            .map(|it| (&*it.name, it.utilization, it.resets_at.map(clock::to_unix)));
        // A slow reply's report is written late, but is as old as its request.
        let time = at(report.requested_ms.unwrap_or(row.time_ms));
        deciding.into_iter().chain(others).filter_map(move |(window, used, reset)| {
            let resets_at = at(reset?.saturating_mul(1000));
            Some(Reading { window, point: Point { time, used: used?, resets_at } })
        })
    })
}

/// How a window stands that has yet to reset.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct WindowUse {
    /// The share that is used, where 1 is all.
    pub used: f64,
    /// When the service said so.
    #[serde(serialize_with = "as_local")]
    pub reported_at: Timestamp,
    /// When the window ends.
    #[serde(serialize_with = "as_local")]
    pub resets_at: Timestamp,
    /// How much more is used each hour, if the recent reports show that.
    pub hourly_rate: Option<f64>,
    /// When it is full at that rate, if that is before the reset.
    #[serde(serialize_with = "as_local_or_null")]
    pub full_at: Option<Timestamp>,
}

/// How each of these windows stands, each given with its length.
pub(super) fn standings<const N: usize>(
    lines: impl Iterator<Item = Result<Line>>,
    account: &str,
    windows: [(&str, SignedDuration); N],
    now: Timestamp,
) -> Result<[Option<WindowUse>; N]> {
    // The first recent reading and the last of all, of the window that is open now.
    let mut ends: [(Option<Point>, Option<Point>); N] = [(None, None); N];
    for line in lines {
        let Line::Row(row) = line? else { continue };
        for Reading { window, point } in reports(&row, account) {
            let Some(index) = windows.iter().position(|(name, _)| *name == window) else {
                continue;
            };
            let ((first, last), length) = (&mut ends[index], windows[index].1);
            if point.resets_at <= now
                || point.time > now
                || last.is_some_and(|it| it.time > point.time)
            {
                continue;
            }
            // A fall means that the window was reset early.
            first.take_if(|it| it.used > point.used);
            *first = first.or(Some(point).filter(|_| now.duration_since(point.time) <= length / 5));
            *last = Some(point);
        }
    }
    Ok(std::array::from_fn(|index| {
        let ((first, last), length) = (ends[index], windows[index].1);
        let Point { time, used, resets_at } = last?;
        let first =
            first.filter(|it| time.duration_since(it.time) >= length / 60 && it.used < used);
        // Up to now, so that a pause slows the rate.
        let hourly_rate =
            first.map(|it| (used - it.used) / (now.duration_since(it.time).as_secs_f64() / 3600.0));
        let left = hourly_rate
            .and_then(|rate| SignedDuration::try_from_secs_f64((1.0 - used) / rate * 3600.0).ok());
        let full_at = left
            .and_then(|left| now.checked_add(left).ok())
            .filter(|it| used < 1.0 && *it < resets_at);
        Some(WindowUse { used, reported_at: time, resets_at, hourly_rate, full_at })
    }))
}

/// How much of one window was used in each of [`Self::STEPS`] equal steps.
#[derive(Debug, Clone)]
pub struct Curve {
    /// The service's name for the window: `five_hour` or `seven_day`.
    pub window: &'static str,
    /// The time that the steps cover.
    pub span: Range<Timestamp>,
    /// The last reading before the span, and the highest in each step.
    before: Option<Point>,
    steps: [Option<Point>; Curve::STEPS],
}

impl Curve {
    /// How many levels it has.
    pub const STEPS: usize = 60;

    pub(super) fn new(window: &'static str, span: Range<Timestamp>) -> Self {
        Self { window, span, before: None, steps: [None; Self::STEPS] }
    }

    pub(super) fn add(&mut self, Reading { window, point }: &Reading<'_>) {
        if *window != self.window {
            return;
        }
        if point.time < self.span.start {
            self.before = self.before.filter(|it| it.time > point.time).or(Some(*point));
        } else if point.time < self.span.end {
            let share = point.time.duration_since(self.span.start).div_duration_f64(self.length());
            let step =
                &mut self.steps[((share * Self::STEPS as f64) as usize).min(Self::STEPS - 1)];
            *step = step
                .filter(|it| it.used > point.used && it.resets_at >= point.resets_at)
                .or(Some(*point));
        }
    }

    /// When each step begins, and what was last known by its end. The service reports only a change.
    pub fn levels(&self) -> impl Iterator<Item = (Timestamp, Option<f64>)> {
        (0..).zip(self.steps).scan(self.before, |known, (index, step)| {
            let start = self.span.start + self.length() / Self::STEPS as i32 * index;
            *known = step.or(known.filter(|it| start < it.resets_at));
            Some((start, known.map(|it| it.used)))
        })
    }

    fn length(&self) -> SignedDuration {
        self.span.end.duration_since(self.span.start)
    }
}
