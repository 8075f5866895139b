//! A reply as JSON: a message of the Messages API, and what tether knows beside it.

use std::sync::Arc;
use std::time::Duration;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use crate::message::event::KNOWN_FIELDS;
use crate::{Cause, Error, Json, Message, Notice, Reply, Result, Route, Stop, Usage};

const OWN_FIELD: &str = "tether";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Own {
    version: u32,
    route: Route,
    cause: Option<Cause>,
    account: Arc<str>,
    latency_ns: u64,
    context_window: Option<u64>,
    cost_usd: Option<f64>,
    notices: Vec<Notice>,
}

impl Serialize for Reply {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("id", &self.id)?;
        map.serialize_entry("type", "message")?;
        map.serialize_entry("role", &self.message.role)?;
        map.serialize_entry("model", &self.model)?;
        map.serialize_entry("content", &self.message.content)?;
        map.serialize_entry("stop_reason", &self.stop)?;
        map.serialize_entry("stop_sequence", &self.stop_sequence)?;
        map.serialize_entry("stop_details", &self.stop_details)?;
        map.serialize_entry("usage", &self.usage.with_extra(&self.usage_extra))?;
        self.extra.fields().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        let own = Own {
            version: FORMAT,
            route: self.route,
            cause: self.cause,
            account: self.account.clone(),
            latency_ns: self.latency.as_nanos().try_into().unwrap_or(u64::MAX),
            context_window: self.context_window,
            cost_usd: self.cost_usd,
            notices: self.notices.clone(),
        };
        map.serialize_entry(OWN_FIELD, &own)?;
        map.end()
    }
}

impl TryFrom<Json> for Reply {
    type Error = Error;

    fn try_from(json: Json) -> Result<Self> {
        if json[OWN_FIELD]["version"].as_u64() != Some(FORMAT.into()) {
            return Err(Error::invalid(format!("this is no reply of tether's format {FORMAT}")));
        }
        let own: Own = json[OWN_FIELD]
            .decode()
            .map_err(|error| Error::invalid(format!("`{OWN_FIELD}` is wrong: {error}")))?;
        let text = |key: &str| {
            let text = json[key].as_shared_str().cloned();
            text.ok_or_else(|| Error::invalid(format!("the reply has no `{key}`")))
        };
        Ok(Self {
            message: Message::try_from(json.clone())?,
            stop: Stop::from(&*text("stop_reason")?),
            stop_details: json["stop_details"].clone(),
            stop_sequence: text("stop_sequence").ok(),
            extra: json.without(&[&KNOWN_FIELDS[..], &[OWN_FIELD]].concat()),
            usage: json["usage"].clone().into(),
            usage_extra: Usage::extra_of(&json["usage"]),
            context_window: own.context_window,
            cost_usd: own.cost_usd,
            route: own.route,
            cause: own.cause,
            id: text("id")?,
            model: text("model")?,
            account: own.account,
            latency: Duration::from_nanos(own.latency_ns),
            notices: own.notices,
        })
    }
}
