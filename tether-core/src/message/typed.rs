//! Tools, arguments and output as Rust types.
//!
//! The API wants an object at the root of a schema. Any other type, such as an enum or a list, is
//! therefore the one field of an object, and is taken out of that again when it is parsed.

#[cfg(feature = "schemars")]
mod derived;

use serde::de::DeserializeOwned;

use crate::{Error, ErrorKind, Json, Reply, Result, Stop, ToolCall};

const WRAPPED: &str = "_value";

impl ToolCall {
    /// Reads the arguments. The error's message suits an [error result](Self::outcome), after which the
    /// model will try again.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        if self.is_malformed() {
            return Err(invalid("the arguments are not a JSON object".into()));
        }
        unwrap(&self.input).map_err(|error| invalid(format!("the arguments are wrong: {error}")))
    }
}

impl Reply {
    /// Reads the text of a reply to a request with an [output format](crate::Request::output_format).
    /// The error holds the reply as its [partial](Error::partial) one.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let read = || unwrap(&self.message.text().parse()?);
        let outcome = match &self.stop {
            Stop::EndTurn => {
                read().map_err(|error| format!("the reply has the wrong form: {error}"))
            }
            Stop::MaxTokens => Err("the reply was cut at the output cap; raise that".into()),
            stop => Err(format!("the reply holds no output, since it stopped for `{stop}`")),
        };
        outcome.map_err(|message| invalid(message).with_partial(Some(self.message.clone())))
    }
}

fn unwrap<T: DeserializeOwned>(json: &Json) -> serde_json::Result<T> {
    let mut fields = json.fields();
    match (fields.next(), fields.next()) {
        (Some((WRAPPED, value)), None) => value.decode(),
        // A unit struct reads only `null`.
        (None, _) if json.is_object() => {
            json.decode().or_else(|error| Json::NULL.decode().map_err(|_| error))
        }
        _ => json.decode(),
    }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidOutput, message)
}
