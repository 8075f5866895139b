//! What a running batch shows on standard error. Without a terminal that is only the remarks.

use std::io::{self, Write};
use std::sync::Once;
use std::time::SystemTime;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use parking_lot::Mutex;
use tether_batch::{Progress, Resumed, Status};
use tether_core::told::Told;
use tether_core::{Allowance, Notice, clock};
use tether_frontend::advice::Advice;
use tether_frontend::layout;
use tether_frontend::terminal::Inert;

pub(super) struct Screen {
    bar: ProgressBar,
    told: Told,
    elsewhere: Once,
    status: Mutex<Status>,
    /// How much of each window of the plan is used.
    plan: Mutex<Vec<String>>,
    /// The wait that goes with the next status.
    wait: Mutex<Option<String>>,
    /// How many items had ended before this run. They say nothing of its speed.
    ended_before: usize,
}

impl Screen {
    pub(super) fn new(status: &Status) -> Self {
        let style = ProgressStyle::with_template("{bar:16.cyan/dim} {pos}/{len} {wide_msg}");
        let bar = ProgressBar::new(status.items as u64)
            .with_style(
                style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("━╸─"),
            )
            .with_position(status.counts.sum() as u64)
            .with_finish(ProgressFinish::AndClear);
        bar.reset_eta();
        let (told, plan, ended_before) = (Told::default(), Mutex::default(), status.counts.sum());
        Self {
            bar,
            told,
            elsewhere: Once::new(),
            status: status.clone().into(),
            plan,
            wait: Mutex::default(),
            ended_before,
        }
    }

    /// Says what will be sent, and who pays if that is not the account that is `named`.
    pub(super) fn announce(&self, Resumed { status, repeated, .. }: &Resumed, named: Option<&str>) {
        let (kept, items) = (status.counts.sum(), status.items);
        let again = Some(format!(", {repeated} of them again")).filter(|_| *repeated > 0);
        let sending = format!(
            "Sending {} of {items} items{}.",
            items.saturating_sub(kept),
            again.unwrap_or_default()
        );
        self.say(&match kept {
            _ if kept >= items && status.counts.errored > 0 => {
                "Every item has its result, so nothing is sent. To send the failed ones again, pass `--retry-failed`.".into()
            }
            _ if kept >= items => "Every item has its result, so nothing is sent. To send them again, pass `--fresh`.".into(),
            0 => format!("{sending} Each is an ordinary call, with no discount."),
            _ => format!("{sending} The others keep their stored results."),
        });
        if let Some(account) =
            status.account.as_deref().filter(|it| kept < items && named != Some(it))
        {
            self.say(&format!("This batch runs on account {account:?}. To change that, stop it and pass `--account`."));
        }
    }

    pub(super) fn show(&self, progress: Progress<'_>, advice: &Advice) {
        match progress {
            Progress::Notice(notice) => {
                // The words of one wait differ from minute to minute.
                let key = notice.until.map_or_else(|| notice.message.clone(), layout::local);
                if self.told.is_news(&key) {
                    self.say(&advice.add_to(layout::notice(notice), &notice.remedy));
                }
            }
            Progress::Elsewhere(status) => {
                self.elsewhere.call_once(|| {
                    self.say("Another program is running this batch, so this one follows it.")
                });
                self.show_status(status);
            }
            Progress::Status(status) => self.show_status(status),
            Progress::Waiting(notice) => {
                self.bar.reset_eta();
                *self.wait.lock() = Some(wait(notice));
            }
            _ => {}
        }
    }

    pub(super) fn show_status(&self, status: &Status) {
        self.status.lock().clone_from(status);
        self.bar.set_position(status.counts.sum() as u64);
        let (now, has_pace) = (SystemTime::now(), status.counts.sum() > self.ended_before);
        let end = now.checked_add(self.bar.eta()).filter(|end| has_pace && *end > now);
        let wait = self.wait.lock().take();
        self.draw(wait.or(end.map(|end| format!("done {}", clock::in_words(end, now)))));
    }

    pub(super) fn show_plan(&self, allowance: Option<&Allowance>) {
        *self.plan.lock() =
            allowance.into_iter().flat_map(|it| layout::windows(it, SystemTime::now())).collect();
    }

    /// The most telling comes first, since a narrow terminal cuts the end off.
    fn draw(&self, outlook: Option<String>) {
        let (status, plan) = (self.status.lock(), self.plan.lock());
        let parts =
            mishaps(&status).chain(outlook).chain(plan.iter().cloned()).chain([tokens(&status)]);
        self.bar.set_message(parts.map(|part| format!("· {part} ")).collect::<String>());
    }

    pub(super) fn clear(&self) {
        self.bar.finish_and_clear();
    }

    pub(super) fn sum_up(&self, are_results_written: bool) {
        let status = self.status.lock().clone();
        let mishaps = Vec::from_iter(mishaps(&status)).join(", ");
        let mishaps = if mishaps.is_empty() { mishaps } else { format!(" ({mishaps})") };
        let (succeeded, items) = (status.counts.succeeded, status.items);
        self.say(&format!(
            "{succeeded} of {items} items have succeeded{mishaps}: {}.",
            tokens(&status)
        ));
        if let left @ 1.. = items.saturating_sub(status.counts.sum()) {
            let place = if are_results_written { "written" } else { "stored" };
            self.say(&format!(
                "The results so far are {place}. Run this again to send the other {left}."
            ));
        }
    }

    fn say(&self, text: &str) {
        self.bar.suspend(|| writeln!(io::stderr(), "{}", Inert(text)).ok());
    }
}

/// Such as `waits until 15:40 (a usage limit is reached)`. A wait's notice opens with its reason.
fn wait(notice: &Notice) -> String {
    let reason = notice.message.split('.').next().unwrap_or_default().to_lowercase();
    format!("waits until {} ({reason})", notice.until.map(layout::local).unwrap_or_default())
}

fn mishaps(status: &Status) -> impl Iterator<Item = String> + use<> {
    let Status { counts, cut, .. } = *status;
    let all = [
        (counts.errored, "failed"),
        (cut, "cut short"),
        (counts.canceled, "cancelled"),
        (counts.expired, "expired"),
    ];
    all.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}"))
}

fn tokens(Status { usage, .. }: &Status) -> String {
    let (input, output) = (HumanCount(usage.total_input()), HumanCount(usage.output));
    let share = usage.cache_share().unwrap_or_default() * 100.0;
    format!("{input} tokens in ({share:.0}% from the cache), {output} out")
}
