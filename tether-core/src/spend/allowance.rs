//! How much of its plan an account has left.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::clock;

named! {
    /// Whether the plan covers requests.
    pub enum AllowanceStatus {
        /// It does.
        Allowed,
        /// It does, but a window is nearly used up.
        #[serde(rename = "allowed_warning")]
        #[strum(serialize = "allowed_warning")]
        Warning,
        /// A window is used up.
        Rejected,
    }
}

/// What the service last said about an account. What it did not say is `None`, never zero.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Allowance {
    /// Whether the plan covers requests.
    pub status: AllowanceStatus,
    /// The name of the window that decides the status, such as `five_hour`.
    pub window: Option<String>,
    /// How much of that window is used, where 1 is all.
    pub utilization: Option<f64>,
    /// When that window starts again.
    #[serde(default, with = "clock::unix")]
    #[cfg_attr(feature = "schemars", schemars(with = "Option<u64>"))]
    pub resets_at: Option<SystemTime>,
    /// Whether requests are being billed beyond the plan.
    pub using_overage: bool,
    /// Every window that was reported.
    #[serde(default)]
    pub windows: Vec<Window>,
    /// When this was reported.
    #[serde(default, with = "clock::unix")]
    #[cfg_attr(feature = "schemars", schemars(with = "Option<u64>"))]
    pub observed_at: Option<SystemTime>,
    /// When the request left that it came with. Reports are ordered by this, since a backend may learn
    /// of one only after a slow reply. Core fills it in.
    #[serde(default, rename = "requested_at_ms", with = "clock::unix_millis")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schemars", schemars(with = "Option<u64>"))]
    pub requested_at: Option<SystemTime>,
    /// The model of the request that it came with, if the backend has said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

/// One period over which a plan limits usage.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Window {
    /// Its name, such as `five_hour` or `seven_day`.
    pub name: String,
    /// How much of it is used, where 1 is all.
    pub utilization: Option<f64>,
    /// When it starts again.
    #[serde(default, with = "clock::unix")]
    #[cfg_attr(feature = "schemars", schemars(with = "Option<u64>"))]
    pub resets_at: Option<SystemTime>,
}

impl Window {
    /// A window as it was reported.
    pub fn new(name: &str, utilization: Option<f64>, resets_at: Option<SystemTime>) -> Self {
        Self { name: name.to_owned(), utilization, resets_at }
    }
}

impl Allowance {
    /// A report made just now, of which only the status is known.
    pub fn new(status: AllowanceStatus) -> Self {
        Self {
            status,
            window: None,
            utilization: None,
            resets_at: None,
            using_overage: false,
            windows: Vec::new(),
            observed_at: Some(SystemTime::now()),
            requested_at: None,
            model: None,
        }
    }

    /// Sets [`using_overage`](Self::using_overage) if anything else in the report shows it.
    /// `credits` is the service's `overage-status`, and `was_served` whether the request got a reply.
    pub fn infer_overage(&mut self, credits: Option<AllowanceStatus>, was_served: bool) {
        let is_past_plan =
            self.status == AllowanceStatus::Rejected || self.window.as_deref() == Some("overage");
        let has_credits =
            credits.map_or(was_served, |credits| credits != AllowanceStatus::Rejected);
        self.using_overage |= is_past_plan && has_credits;
    }

    /// How old the report is. The service only reports with a reply.
    pub fn age(&self) -> Option<Duration> {
        self.observed_at?.elapsed().ok()
    }

    /// The report as the `anthropic-ratelimit-unified-*` headers that the service sends it in.
    pub fn headers(&self) -> Vec<(String, String)> {
        let mut headers = Vec::new();
        let mut add = |name: &str, value: Option<String>| {
            headers
                .extend(value.map(|value| (format!("anthropic-ratelimit-unified-{name}"), value)));
        };
        let unix = |time: Option<SystemTime>| time.map(|time| clock::to_unix(time).to_string());
        add("status", Some(self.status.to_string()));
        add("representative-claim", self.window.clone());
        add("reset", unix(self.resets_at));
        add("overage-status", self.using_overage.then(|| "allowed".to_owned()));
        for Window { name, utilization, resets_at } in self.all_windows() {
            let short = name
                .replace("five_hour", "5h")
                .replace("seven_day_overage_included", "7d_oi")
                .replace("seven_day", "7d");
            add(&format!("{short}-utilization"), utilization.map(|used| used.to_string()));
            add(&format!("{short}-reset"), unix(resets_at));
        }
        headers
    }

    /// [`Self::windows`], and the deciding window if it is not among them.
    pub fn all_windows(&self) -> impl Iterator<Item = Window> {
        let name = self.window.as_deref();
        let unlisted = name.filter(|name| self.windows.iter().all(|window| window.name != *name));
        let deciding = unlisted.map(|name| Window::new(name, self.utilization, self.resets_at));
        self.windows.iter().cloned().chain(deciding)
    }

    /// Until when the report holds: `reset`, or else for as long as the shortest window lasts.
    pub(crate) fn holds_until(&self, reset: Option<SystemTime>) -> Option<SystemTime> {
        reset.or_else(|| self.observed_at?.checked_add(Duration::from_secs(5 * 60 * 60)))
    }
}
