//! The frames that a host writes.

use tether_core::{Error, Json, Request, Result};

use crate::options::set;

pub(super) const OPS: [&str; 9] =
    ["turn", "cancel", "prewarm", "allowance", "warm", "warming", "hello", "models", "http"];

/// Work that ends in one `done` or `error`.
#[derive(Debug)]
pub(super) enum Op {
    Turn(Call),
    Prewarm(Call),
    Allowance { account: Option<String> },
    Warm { conversation: String },
    Warming,
    Hello,
    Models { account: Option<String> },
    Http(HttpRequest),
}

/// What an SDK would have sent to the API. Its key is no part of it.
#[derive(Debug)]
pub(super) struct HttpRequest {
    pub(super) method: String,
    pub(super) path: String,
    pub(super) betas: Option<String>,
    pub(super) user_agent: String,
    pub(super) body: Json,
}

/// A request, and the account that its frame names.
#[derive(Debug)]
pub(super) struct Call {
    pub(super) request: Request,
    pub(super) account: Option<String>,
}

impl TryFrom<&Json> for Op {
    type Error = Error;

    fn try_from(frame: &Json) -> Result<Self> {
        match frame.str("op") {
            Some("turn") => Call::from_frame(frame).map(Self::Turn),
            Some("prewarm") => Call::from_frame(frame).map(Self::Prewarm),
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
                user_agent: text(frame, "user_agent")?.unwrap_or_default(),
                body: frame["body"].clone(),
            })),
            _ => Err(Error::invalid(format!("`op` must be one of: {}", OPS.join(", ")))),
        }
    }
}

impl Call {
    fn from_frame(frame: &Json) -> Result<Self> {
        let body = frame.get("request").filter(|body| body.is_object());
        let body = body.ok_or_else(|| Error::invalid("`request` must be a Messages API body"))?;
        let request = Request::try_from(body.clone())?;
        let request = set(request, text(frame, "conversation")?, Request::conversation);
        let request = set(request, text(frame, "working_dir")?, Request::working_dir);
        let request = if flag(frame, "one_off")? { request.one_off() } else { request };
        Ok(Self { request, account: text(frame, "account")? })
    }
}

fn text(frame: &Json, key: &str) -> Result<Option<String>> {
    Ok(field(frame, key, "a string", Json::as_str)?.map(str::to_owned))
}

fn flag(frame: &Json, key: &str) -> Result<bool> {
    Ok(field(frame, key, "true or false", Json::as_bool)?.unwrap_or_default())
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
