//! From the service's refusals to typed errors.

use std::time::SystemTime;

use tether_core::{Allowance, AllowanceStatus, Error, ErrorKind, Remedy, clock};

/// The CLI's word for a request that the plan had no room for.
pub(crate) const USAGE_LIMIT: &str = "usage_limit_reached";

/// What is known about a request that failed.
#[derive(Debug)]
#[non_exhaustive]
pub struct FailedRequest<'a> {
    /// The HTTP status, if the service answered.
    pub status: Option<u64>,
    /// The CLI's word for it, or the `type` of the API's error.
    pub category: Option<&'a str>,
    /// The CLI's or the service's message.
    pub text: &'a str,
    /// What the service last said about the account.
    pub allowance: Option<&'a Allowance>,
    /// The service's `x-should-retry`, if it is known.
    pub should_retry: Option<bool>,
}

impl<'a> FailedRequest<'a> {
    /// A failure of which no allowance is known.
    pub fn new(status: Option<u64>, category: Option<&'a str>, text: &'a str) -> Self {
        Self { status, category, text, allowance: None, should_retry: None }
    }

    /// The error, with the remedy for `account`.
    pub fn into_error(self, account: &str) -> Error {
        let text: String = self.text.chars().filter(|c| !c.is_control()).take(600).collect();
        let kind = self.kind(&text.to_lowercase());
        // The CLI's advice names commands of its own UI, which the user does not have here.
        let text =
            Vec::from_iter(text.split(" · ").filter(|part| !part.contains("run /"))).join(" · ");
        let reset = self.allowance.and_then(|allowance| allowance.resets_at);
        let reset = reset.filter(|_| kind == ErrorKind::UsageLimit);
        let advice = match kind {
            ErrorKind::SignedOut => {
                format!("account {account:?} is not logged in; log in to Claude Code")
            }
            ErrorKind::UsageLimit => {
                let when = reset.map(|reset| clock::in_words(reset, SystemTime::now()));
                let when = when.unwrap_or_else(|| "later".to_owned());
                format!("account {account:?} has used up its plan, which resets {when}")
            }
            ErrorKind::Overage => {
                "the service would only take this request on usage credits; nothing was billed"
                    .into()
            }
            ErrorKind::Forbidden => format!(
                "account {account:?} may not make this request; check its permissions and your region"
            ),
            ErrorKind::ContextOverflow => {
                "the history is too long for the model; shorten it".into()
            }
            ErrorKind::Overloaded => "the service is overloaded; try again shortly".into(),
            ErrorKind::RateLimited => "requests came too fast; try again shortly".into(),
            ErrorKind::InvalidRequest => "the service refused the request; correct it".into(),
            _ => "the request failed; try again".into(),
        };
        let remedy = (kind == ErrorKind::SignedOut).then(|| Remedy::log_in(account));
        let error =
            Error::new(kind, format!("{advice} ({text})")).with_reset(reset).with_remedy(remedy);
        // No retry mends the account, whatever the service says of the request.
        let is_the_accounts =
            matches!(kind, ErrorKind::SignedOut | ErrorKind::UsageLimit | ErrorKind::Overage);
        error
            .with_status(self.status.and_then(|status| u16::try_from(status).ok()))
            .with_should_retry(self.should_retry.filter(|_| !is_the_accounts))
    }

    fn kind(&self, text: &str) -> ErrorKind {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let is_used_up = self.allowance.is_some_and(|allowance| {
            allowance.status == AllowanceStatus::Rejected && !allowance.using_overage
        });
        let asks_for_credits = says(&["usage credits", "extra usage"]);
        // Wording only tells apart what shares a status or a reason.
        match (self.status, self.category.unwrap_or_default()) {
            (_, "credits_required") => ErrorKind::Overage,
            (_, USAGE_LIMIT) if !asks_for_credits => ErrorKind::UsageLimit,
            (Some(429), _) | (None, "rate_limit" | "rate_limit_error") => match is_used_up {
                true => ErrorKind::UsageLimit,
                false if asks_for_credits => ErrorKind::Overage,
                false => ErrorKind::RateLimited,
            },
            (Some(402), _) | (None | Some(400), "billing_error") if asks_for_credits => {
                ErrorKind::Overage
            }
            (Some(402), _) | (None | Some(400), "billing_error") => ErrorKind::UsageLimit,
            (Some(403), _) if says(&["revoked"]) => ErrorKind::SignedOut,
            (Some(403), _) | (_, "oauth_org_not_allowed" | "permission_error") => {
                ErrorKind::Forbidden
            }
            // Two processes collided over one login, and the other has renewed it.
            (None | Some(401), _) if says(&["failed to refresh oauth token: another"]) => {
                ErrorKind::Upstream
            }
            (Some(401), _) | (None, "authentication_failed" | "authentication_error") => {
                ErrorKind::SignedOut
            }
            (Some(413), _) => ErrorKind::ContextOverflow,
            (Some(529), _) | (_, "overloaded" | "overloaded_error") => ErrorKind::Overloaded,
            (None | Some(500..), _) if says(&["overloaded"]) => ErrorKind::Overloaded,
            (None | Some(400), _) if asks_for_credits => ErrorKind::Overage,
            (None | Some(400), _) if says(&["prompt is too long", "exceed context limit"]) => {
                ErrorKind::ContextOverflow
            }
            (None | Some(400), _)
                if says(&["organization has been disabled", "disabled organization"]) =>
            {
                ErrorKind::Forbidden
            }
            (Some(408 | 409), _) => ErrorKind::Upstream,
            (Some(400..500), _)
            | (None, "invalid_request" | "invalid_request_error" | "model_not_found") => {
                ErrorKind::InvalidRequest
            }
            _ => ErrorKind::Upstream,
        }
    }
}
