//! The service's side of a subscriber's account: the login, the plan, flags and policy.

use serde_json::{Map, Value, json};
use tether_core::clock;

use super::model::{Family, Model};
use super::{Gate, Recorded, Response};

/// The part of a 4.6 model's window that a plan includes.
const INCLUDED_TOKENS: u64 = 200_000;
const A_DAY: u64 = 86_400;
pub(super) const TOKEN_PATH: &str = "/v1/oauth/token";

/// A subscriber's plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Plan {
    /// Fable runs on credits.
    Pro,
    /// No model needs credits.
    #[default]
    Max,
    /// As [`Plan::Max`], and the CLI asks for the organisation's managed settings.
    Team,
}

/// What the service holds about the account.
#[derive(Debug, Default)]
pub(super) struct Subscription {
    pub(super) plan: Plan,
    pub(super) flags: Map<String, Value>,
    pub(super) managed_settings: Option<Value>,
    /// Each renewal replaces both tokens.
    pub(super) renewals: usize,
    pub(super) renewal_gate: Option<Gate>,
    /// Whether the five-hour window is used up, so that requests go on usage credits.
    pub(super) used_up_until: Option<u64>,
}

impl Subscription {
    pub(super) fn access_token(&self) -> String {
        format!("placeholder-access-{}", self.renewals)
    }

    pub(super) fn refresh_token(&self) -> String {
        format!("placeholder-refresh-{}", self.renewals)
    }

    /// The status and the body for a route of the account, if `path` is one.
    pub(super) fn serve(&mut self, path: &str, body: &Value) -> Option<(u16, Value)> {
        Some(match path {
            TOKEN_PATH if body["refresh_token"] == self.refresh_token() => {
                self.renewals += 1;
                let tokens = json!({
                    "access_token": self.access_token(),
                    "refresh_token": self.refresh_token(),
                    "expires_in": A_DAY,
                    "scope": "user:inference user:profile",
                });
                (200, tokens)
            }
            TOKEN_PATH => (400, json!({"error": "invalid_grant"})),
            "/api/oauth/usage" => {
                let reset = self.used_up_until.and_then(clock::from_unix);
                let reset = reset.map(|reset| humantime::format_rfc3339(reset).to_string());
                let window = json!({"utilization": if reset.is_some() { 100 } else { 10 }, "resets_at": reset});
                let credits = json!({"is_enabled": true, "monthly_limit": null, "used_credits": 0, "utilization": null});
                (200, json!({"five_hour": window, "extra_usage": credits}))
            }
            "/api/claude_code/settings" => {
                let settings = self.managed_settings.as_ref()?;
                let checksum = blake3::hash(settings.to_string().as_bytes()).to_string();
                (200, json!({"uuid": "managed", "checksum": checksum, "settings": settings}))
            }
            _ if path.starts_with("/api/eval/") => {
                let feature = |value| json!({"value": value, "defaultValue": value});
                let flags = self.flags.iter().map(|(name, value)| (name.clone(), feature(value)));
                (200, json!({"features": flags.collect::<Map<_, _>>()}))
            }
            _ => return None,
        })
    }

    /// The refusal of a request of this many tokens, if the account may not make it.
    pub(super) fn refusal(&self, request: &Recorded, tokens: u64) -> Option<Response> {
        if request.header("x-api-key").is_some() {
            return None;
        }
        if request.header("authorization") != Some(&format!("Bearer {}", self.access_token())) {
            return Some(Response::error(401, "authentication_error", "Invalid bearer token"));
        }
        let message = "Usage credits are required for long context requests.";
        (Model::of(request.model()).version == (4, 6) && tokens > INCLUDED_TOKENS)
            .then(|| Response::error(429, "rate_limit_error", message))
    }

    /// Adds the headers that say so, if `response` is billed to credits.
    pub(super) fn bill(&self, request: &Recorded, response: Response) -> Response {
        let now = clock::to_unix(std::time::SystemTime::now());
        if let Some(reset) = self.used_up_until {
            return response.overage(reset);
        }
        if self.plan != Plan::Pro || Model::of(request.model()).family != Family::Fable {
            return response;
        }
        let reset = now + 5 * A_DAY;
        response
            .allowance("status", "rejected")
            .allowance("representative-claim", "seven_day_overage_included")
            .allowance("reset", reset)
            .allowance("overage-status", "allowed")
            .allowance("overage-in-use", true)
    }
}
