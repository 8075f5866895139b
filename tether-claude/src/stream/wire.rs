//! Every frame of stream-json that tether sends or reads.
//!
//! Newer CLIs add frames and fields freely. So an unknown frame is [`Frame::Unknown`], an unknown
//! field is passed over, and a [`Lenient`] field of another type counts as missing.

use std::ops::Deref;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use tether_core::model::Family;
use tether_core::{Allowance, AllowanceStatus, Effort, Json, Message, Usage, Window, clock};
use uuid::Uuid;

use crate::import::transcript::EarlierReply;
use crate::request::caching::{self, Switches};

/// A line that tether writes.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Outgoing {
    /// Starts a turn. With no content the CLI makes its request from what it holds.
    User {
        message: Message,
        parent_tool_use_id: (),
        /// Keeps `/clear` and `@file` text.
        client_composed: bool,
        uuid: Uuid,
        /// With `false` the CLI only adds the message, and gives a result for that.
        #[serde(rename = "shouldQuery", skip_serializing_if = "Option::is_none")]
        should_query: Option<bool>,
    },
    /// Adds an earlier reply. Nothing answers it.
    Assistant {
        message: EarlierReply,
        parent_tool_use_id: (),
        uuid: Uuid,
    },
    ControlRequest {
        request_id: String,
        request: Control,
    },
    ControlResponse {
        response: Response<McpResponse>,
    },
}

/// What tether asks of the CLI. None of it makes a model request.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "subtype", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(crate) enum Control {
    Initialize {
        #[serde(flatten)]
        host: Option<Host>,
    },
    GetSettings,
    GetBinaryVersion,
    /// Asks what the CLI holds. With `summary` it counts by itself, and asks no service.
    GetContextUsage {
        detail: &'static str,
    },
    /// Asks what the requests so far have cost. Unlike [`Self::GetUsage`], this asks no service.
    GetSessionCost,
    /// Asks the service how much of the plan is used.
    GetUsage {
        #[serde(rename = "skip_behaviors")]
        skip_behaviors: bool,
    },
    /// Ends the turn, and its request.
    Interrupt,
    /// Removes a user message and all that follows it.
    RewindConversation {
        #[serde(rename = "target_message_uuid")]
        target: Uuid,
        /// The CLI refuses if it holds a later user message than this.
        #[serde(rename = "last_seen_user_message_uuid")]
        last_seen: Uuid,
    },
    ApplyFlagSettings {
        settings: FlagSettings,
    },
}

/// The host's prompt, and the server of its tools.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Host {
    pub(crate) sdk_mcp_servers: Vec<&'static str>,
    pub(crate) system_prompt: [Arc<str>; 1],
    pub(crate) system_prompt_snapshot: bool,
}

/// A setting that a live CLI takes.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum FlagSettings {
    /// `None` goes back to the model's default.
    EffortLevel(Option<Effort>),
    Env(Variable),
}

/// The names of the variables that tether changes in a running CLI; see [`Variable`].
pub(crate) const LIVE: [&str; 8] = {
    let [disable, force_short, lifetime, end_lifetime] = caching::SWITCHES;
    [
        "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE",
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS",
        "CLAUDE_CODE_EXTRA_BODY",
        "CLAUDE_CODE_SKIP_PROMPT_HISTORY",
        disable,
        force_short,
        lifetime,
        end_lifetime,
    ]
};

/// A variable keeps its value until it is set again.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) enum Variable {
    #[serde(rename = "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE")]
    Brake(&'static str),
    /// The context window, as far as the CLI is concerned. No request shows it.
    #[serde(rename = "CLAUDE_CODE_MAX_CONTEXT_TOKENS")]
    Window(&'static str),
    #[serde(rename = "CLAUDE_CODE_EXTRA_BODY")]
    Body(String),
    /// While it is `1`, the CLI neither saves the user's images nor tells the model where.
    #[serde(rename = "CLAUDE_CODE_SKIP_PROMPT_HISTORY")]
    SkipHistory(&'static str),
    #[serde(untagged)]
    Caching(Switches),
}

/// The answer to a control request, in either direction.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(crate) enum Response<T> {
    Success { request_id: Json, response: Option<T> },
    Error { request_id: Json, error: Option<String> },
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct McpResponse {
    pub(crate) mcp_response: Json,
}

/// A line that the CLI writes.
#[derive(Debug, Clone, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Frame {
    System(System),
    /// An event of the Messages API.
    StreamEvent {
        event: Json,
    },
    /// The CLI's own copy of blocks of the reply, or its word for why the turn is failing.
    Assistant {
        message: Json,
        error: Lenient<String>,
        /// A closer word for it, such as `usage_limit_reached`.
        api_error: Lenient<String>,
        request_id: Lenient<String>,
    },
    /// User content as the model will get it.
    User {
        message: Message,
    },
    Result(Box<TurnResult>),
    RateLimitEvent {
        rate_limit_info: Box<Lenient<RateLimit>>,
    },
    /// New entries of the transcript.
    TranscriptMirror {
        entries: Vec<Json>,
    },
    ControlRequest {
        request_id: Json,
        request: CliRequest,
    },
    ControlResponse {
        response: Response<Json>,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(crate) enum System {
    /// A turn begins, with these tools.
    Init {
        tools: Vec<String>,
    },
    Status {
        status: Status,
    },
    ThinkingTokens,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    /// The CLI is about to make a request, unless the brake stops it.
    Requesting,
    #[serde(other)]
    Unknown,
}

/// What the CLI asks of tether.
#[derive(Debug, Clone, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(crate) enum CliRequest {
    McpMessage {
        message: Json,
    },
    #[serde(other)]
    Unknown,
}

/// The end of a turn.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct TurnResult {
    pub(crate) subtype: Lenient<String>,
    pub(crate) terminal_reason: Lenient<String>,
    pub(crate) is_error: Lenient<bool>,
    pub(crate) api_error_status: Lenient<u64>,
    result: Lenient<String>,
    errors: Option<Json>,
    pub(crate) usage: Lenient<Usage>,
    pub(crate) total_cost_usd: Lenient<f64>,
}

impl TurnResult {
    /// Whether the brake has ended the turn, so that no request was made.
    pub(crate) fn is_braked(&self) -> bool {
        self.terminal_reason.as_deref() == Some("blocking_limit")
    }

    /// The CLI's words for what went wrong.
    pub(crate) fn text(&self) -> String {
        let errors = || self.errors.as_ref().map(Json::to_string);
        self.result.0.clone().or_else(errors).unwrap_or_default()
    }
}

/// How the account stands, as the CLI has read it from the service's headers.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RateLimit {
    status: Lenient<AllowanceStatus>,
    rate_limit_type: Lenient<String>,
    utilization: Lenient<f64>,
    resets_at: Lenient<u64>,
    is_using_overage: Lenient<bool>,
    overage_in_use: Lenient<bool>,
    overage_status: Lenient<AllowanceStatus>,
    /// Why a request was refused, such as `credits_required`.
    pub(crate) error_code: Lenient<String>,
    /// A [`RateWindow`] under each window's name.
    #[serde(default)]
    unified_windows: Json,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RateWindow {
    utilization: Lenient<f64>,
    resets_at: Lenient<u64>,
}

impl RateLimit {
    pub(crate) fn is_readable(&self) -> bool {
        self.status.is_some()
    }

    /// `None` if the service said nothing: the CLI then makes a status up from the HTTP status.
    pub(crate) fn allowance(&self, was_served: bool) -> Option<Allowance> {
        let window = |(name, window): (&str, &Json)| {
            let RateWindow { utilization, resets_at } = window.decode().ok()?;
            Some(Window::new(name, *utilization, resets_at.and_then(clock::from_unix)))
        };
        let mut allowance = Allowance::new(self.status.unwrap_or(AllowanceStatus::Warning));
        allowance.window = self.rate_limit_type.0.clone();
        allowance.resets_at = self.resets_at.and_then(clock::from_unix);
        allowance.using_overage =
            [*self.is_using_overage, *self.overage_in_use].contains(&Some(true));
        allowance.windows = self.unified_windows.fields().filter_map(window).collect();
        let deciding =
            allowance.windows.iter().find(|w| Some(&w.name) == allowance.window.as_ref());
        allowance.utilization = self.utilization.or(deciding.and_then(|window| window.utilization));

        allowance.infer_overage(*self.overage_status, was_served);

        let is_known = allowance.window.is_some() || allowance.resets_at.is_some();
        (is_known || allowance.using_overage || !allowance.windows.is_empty()).then_some(allowance)
    }
}

/// The answer to [`Control::GetSessionCost`]: a table for people, which opens with the sum.
#[derive(Debug, Deserialize)]
pub(crate) struct SessionCost {
    text: String,
}

impl SessionCost {
    /// It is rounded to a hundredth of a cent, and above half a dollar to a cent.
    pub(crate) fn usd(&self) -> Option<f64> {
        let (_, sum) = self.text.lines().next()?.split_once('$')?;
        sum.split(|c: char| !c.is_ascii_digit() && c != '.').next()?.parse().ok()
    }
}

/// The answer to [`Control::GetUsage`]. Without a subscription it has no limits.
#[derive(Debug, Deserialize)]
pub(crate) struct PlanUsage {
    rate_limits: PlanLimits,
}

#[derive(Debug, Deserialize)]
struct PlanLimits {
    five_hour: Lenient<PlanWindow>,
    seven_day: Lenient<PlanWindow>,
    seven_day_opus: Lenient<PlanWindow>,
    seven_day_sonnet: Lenient<PlanWindow>,
    model_scoped: Lenient<Vec<PlanWindow>>,
    extra_usage: Lenient<Credits>,
}

#[derive(Debug, Deserialize)]
struct PlanWindow {
    display_name: Lenient<String>,
    /// From 0 to 100.
    utilization: Lenient<f64>,
    /// In RFC 3339, and UTC.
    resets_at: Lenient<String>,
}

#[derive(Debug, Deserialize)]
struct Credits {
    is_enabled: bool,
}

impl PlanUsage {
    /// The report that a request on `model` would get now.
    pub(crate) fn allowance(&self, model: &str) -> Option<Allowance> {
        let limits = &self.rate_limits;
        let mut scoped = limits.model_scoped.iter().flatten();
        let fable = scoped
            .find(|it| it.display_name.as_deref().and_then(Family::of) == Some(Family::Fable));
        let named = [
            ("five_hour", limits.five_hour.as_ref()),
            ("seven_day", limits.seven_day.as_ref()),
            ("seven_day_opus", limits.seven_day_opus.as_ref()),
            ("seven_day_sonnet", limits.seven_day_sonnet.as_ref()),
            ("seven_day_overage_included", fable),
        ];
        let applies =
            |window| Family::of_window(window).is_none_or(|it| Some(it) == Family::of(model));
        let windows =
            named.into_iter().filter(|(name, _)| applies(name)).filter_map(|(name, window)| {
                let reset =
                    window?.resets_at.as_deref().map(|time| time.trim_end_matches("+00:00"));
                let reset = reset.and_then(|time| humantime::parse_rfc3339_weak(time).ok());
                Some(Window::new(name, window?.utilization.map(|percent| percent / 100.0), reset))
            });
        let mut allowance = Allowance::new(AllowanceStatus::Allowed);
        allowance.windows = windows.collect();
        if let Some(full) = allowance.windows.iter().find(|window| window.utilization >= Some(1.0))
        {
            (allowance.window, allowance.utilization, allowance.resets_at) =
                (Some(full.name.clone()), full.utilization, full.resets_at);
            allowance.status = AllowanceStatus::Rejected;
            allowance.using_overage =
                limits.extra_usage.as_ref().is_none_or(|credits| credits.is_enabled);
        }
        (!allowance.windows.is_empty()).then_some(allowance)
    }
}

/// The answer to [`Control::GetContextUsage`].
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ContextUsage {
    /// The window that the CLI gives the model.
    pub(crate) raw_max_tokens: Lenient<u64>,
    message_breakdown: Json,
}

impl ContextUsage {
    pub(crate) fn holds_attachment(&self, kind: &str) -> bool {
        let held = self.message_breakdown["attachmentsByType"].as_array().unwrap_or_default();
        held.iter().any(|attachment| attachment.str("name") == Some(kind))
    }
}

/// The answer to [`Control::GetSettings`].
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct CliSettings {
    pub(crate) applied: Applied,
    /// All settings that the CLI has taken.
    pub(crate) effective: Json,
    pub(crate) sources: Vec<SettingsSource>,
    /// Whether a policy has come from the service. An older CLI does not say.
    pub(crate) served_settings_state: Lenient<String>,
}

/// What the next request would have.
#[derive(Debug, Clone, Default, Deserialize)]
pub(crate) struct Applied {
    pub(crate) model: Lenient<String>,
    pub(crate) effort: Lenient<String>,
}

#[derive(Debug, Clone, Deserialize)]
pub(crate) struct SettingsSource {
    pub(crate) source: Lenient<String>,
    #[serde(default)]
    pub(crate) settings: Json,
}

/// A field that is `None` unless it holds a `T`.
#[derive(Debug, Clone, Default)]
pub(crate) struct Lenient<T>(Option<T>);

impl<T> Deref for Lenient<T> {
    type Target = Option<T>;

    fn deref(&self) -> &Option<T> {
        &self.0
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self(Option::<Json>::deserialize(from)?.and_then(|json| json.decode().ok())))
    }
}

#[cfg(test)]
mod tests;
