//! A request from a Messages API body.

use std::str::FromStr;

use super::{Request, ThinkingMode, unsent};
use crate::{Block, Error, Json, Result};

impl TryFrom<Json> for Request {
    type Error = Error;

    fn try_from(body: Json) -> Result<Self> {
        unsent::refuse_essential(&body)?;
        let model =
            body.str("model").ok_or_else(|| Error::invalid("the request has no `model`"))?;
        let mut request = Self::new(model, []).system(system(&body)?);
        request.messages = list(&body, "messages")?;
        request.notices = unsent::notices(&body);

        let setup = &mut request.setup;
        setup.tools = list(&body, "tools")?;
        setup.max_tokens = count(&body, "max_tokens")?;
        if let Some(thinking) = body.get("thinking") {
            setup.thinking = Some(thinking_mode(thinking)?);
            setup.thinking_display = word(thinking, "display")?;
        }
        if let Some(output) = body.get("output_config") {
            setup.effort = word(output, "effort")?;
        }
        Ok(request)
    }
}

fn system(body: &Json) -> Result<String> {
    let blocks = Block::list(body.get("system")).map_err(|error| at("system", &error))?;
    let texts: Option<Vec<_>> = blocks.iter().map(Block::as_text).collect();
    Ok(texts.ok_or_else(|| Error::invalid("`system` can only hold text"))?.join("\n\n"))
}

fn thinking_mode(thinking: &Json) -> Result<ThinkingMode> {
    match (thinking.str("type"), count(thinking, "budget_tokens")?) {
        (Some("disabled"), _) => Ok(ThinkingMode::Off),
        (Some("adaptive"), _) => Ok(ThinkingMode::Adaptive),
        (Some("enabled"), Some(tokens)) => Ok(ThinkingMode::Budget(tokens)),
        _ => Err(Error::invalid(
            "`thinking.type` must be `disabled`, `adaptive`, or `enabled` with `budget_tokens`",
        )),
    }
}

fn list<T: TryFrom<Json, Error = Error>>(body: &Json, key: &str) -> Result<Vec<T>> {
    let Some(value) = body.get(key) else { return Ok(Vec::new()) };
    let items =
        value.as_array().ok_or_else(|| Error::invalid(format!("`{key}` must be a list")))?;
    let read = |(index, item): (usize, &Json)| {
        T::try_from(item.clone()).map_err(|error| at(&format!("{key}[{index}]"), &error))
    };
    items.iter().enumerate().map(read).collect()
}

fn count(object: &Json, key: &str) -> Result<Option<u32>> {
    let read = |value: &Json| {
        let count = value.as_u64().and_then(|count| count.try_into().ok());
        count.ok_or_else(|| Error::invalid(format!("`{key}` must be a whole number of tokens")))
    };
    object.get(key).map(read).transpose()
}

fn word<T: FromStr<Err = Error>>(object: &Json, key: &str) -> Result<Option<T>> {
    let read = |value: &Json| value.as_str().unwrap_or_default().parse();
    object.get(key).map(read).transpose().map_err(|error| at(key, &error))
}

fn at(place: &str, error: &Error) -> Error {
    Error::invalid(format!("`{place}`: {error}"))
}
