//! The frames that a host writes.

use schemars::JsonSchema;
use std::collections::BTreeMap;

use tether_core::{CachePolicy, Error, Json, Request, Result};
use tether_frontend::options::{Options, set};

use super::schema;

pub(super) const OPS: [&str; 10] = [
    "turn",
    "cancel",
    "prewarm",
    "count_tokens",
    "allowance",
    "warm",
    "warming",
    "hello",
    "models",
    "http",
];

/// Work that ends in one `done` or `error`.
#[derive(Debug, JsonSchema)]
#[schemars(tag = "op", rename_all = "snake_case")]
pub(super) enum Op {
    Turn(CallFrame),
    Prewarm(CallFrame),
    CountTokens(CallFrame),
    Allowance { account: Option<String> },
    Warm { conversation: String },
    Warming,
    Hello,
    Models { account: Option<String> },
    Http(HttpRequest),
}

/// What an SDK would have sent to the API. Its key is no part of it.
#[derive(Debug, JsonSchema)]
#[schemars(inline)]
pub(super) struct HttpRequest {
    pub(super) method: String,
    pub(super) path: String,
    pub(super) betas: Option<String>,
    pub(super) user_agent: Option<String>,
    /// Only those whose names start with `tether-` are read.
    pub(super) headers: Option<BTreeMap<String, String>>,
    pub(super) report_waits: Option<bool>,
    #[schemars(with = "Option<serde_json::Value>")]
    pub(super) body: Json,
}

/// A request, and what a body of the Messages API cannot say.
#[derive(Debug, JsonSchema)]
#[schemars(inline)]
pub(super) struct CallFrame {
    #[schemars(schema_with = "schema::request")]
    request: Request,
    conversation: Option<String>,
    account: Option<String>,
    label: Option<String>,
    one_off: Option<bool>,
    cache_policy: Option<CachePolicy>,
    working_dir: Option<String>,
}

impl TryFrom<&Json> for Op {
    type Error = Error;

    fn try_from(frame: &Json) -> Result<Self> {
        match frame.str("op") {
            Some("turn") => CallFrame::from_frame(frame).map(Self::Turn),
            Some("prewarm") => CallFrame::from_frame(frame).map(Self::Prewarm),
            Some("count_tokens") => CallFrame::from_frame(frame).map(Self::CountTokens),
            Some("allowance") => Ok(Self::Allowance { account: text(frame, "account")? }),
            Some("warm") => match text(frame, "conversation")? {
                Some(conversation) => Ok(Self::Warm { conversation }),
                None => Err(Error::invalid("`warm` needs the `conversation` of an earlier turn")),
            },
            Some("warming") => Ok(Self::Warming),
            Some("hello") => Ok(Self::Hello),
            Some("models") => Ok(Self::Models { account: text(frame, "account")? }),
            Some("http") => Ok(Self::Http(HttpRequest {
                method: text(frame, "method")?.unwrap_or_default(),
                path: text(frame, "path")?.unwrap_or_default(),
                betas: text(frame, "betas")?,
                user_agent: text(frame, "user_agent")?,
                headers: field(frame, "headers", "an object of strings", strings)?,
                report_waits: field(frame, "report_waits", "true or false", Json::as_bool)?,
                body: frame["body"].clone(),
            })),
            _ => Err(Error::invalid(format!("`op` must be one of: {}", OPS.join(", ")))),
        }
    }
}

impl CallFrame {
    fn from_frame(frame: &Json) -> Result<Self> {
        let body = frame.get("request").filter(|body| body.is_object());
        let body = body.ok_or_else(|| Error::invalid("`request` must be a Messages API body"))?;
        Ok(Self {
            request: Request::try_from(body.clone())?,
            conversation: text(frame, "conversation")?,
            account: text(frame, "account")?,
            label: text(frame, "label")?,
            one_off: field(frame, "one_off", "true or false", Json::as_bool)?,
            cache_policy: text(frame, "cache_policy")?.map(|name| name.parse()).transpose()?,
            working_dir: text(frame, "working_dir")?,
        })
    }

    pub(super) fn into_request(self, options: &Options) -> Request {
        let request = set(self.request, self.conversation, Request::conversation);
        let request = set(request, self.working_dir, Request::working_dir);
        let request = set(request, self.label, Request::label);
        let request = set(request, self.cache_policy, Request::cache_policy);
        let request = if self.one_off == Some(true) { request.one_off() } else { request };
        options.complete(request, self.account.as_deref())
    }
}

fn text(frame: &Json, key: &str) -> Result<Option<String>> {
    Ok(field(frame, key, "a string", Json::as_str)?.map(str::to_owned))
}

fn strings(object: &Json) -> Option<BTreeMap<String, String>> {
    let pair = |(name, value): (&str, &Json)| Some((name.to_owned(), value.as_str()?.to_owned()));
    object.is_object().then(|| object.fields().map(pair).collect())?
}

fn field<'a, T>(
    frame: &'a Json,
    key: &str,
    expected: &str,
    read: impl FnOnce(&'a Json) -> Option<T>,
) -> Result<Option<T>> {
    let wrong = || Error::invalid(format!("`{key}` must be {expected}"));
    frame.get(key).map(|value| read(value).ok_or_else(wrong)).transpose()
}
