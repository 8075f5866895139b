//! A request from a Messages API body, and back.

use std::str::FromStr;

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{Options, Request, ThinkingMode, unsent};
use crate::message::marker::{self, Markers};
use crate::{Block, CacheLifetime, Error, Json, Result, Tool};

impl TryFrom<Json> for Request {
    type Error = Error;

    fn try_from(body: Json) -> Result<Self> {
        unsent::refuse_thread(&body)?;
        let model =
            body.str("model").ok_or_else(|| Error::invalid("the request has no `model`"))?;
        let (prompt, mut markers) = system(&body)?;
        for tool in body["tools"].as_array().unwrap_or_default() {
            markers.tools = markers.tools.max(CacheLifetime::marked_on(tool)?);
        }
        markers.end = CacheLifetime::marked_on(&body)?;
        let mut request = Self { markers, ..Self::new(model, []).system(prompt) };
        request.messages = list(&body, "messages")?;
        request.notices = unsent::notices(&body);

        let setup = &mut request.setup;
        setup.tools = list(&body, "tools")?;
        setup.max_tokens = count(&body, "max_tokens")?;
        if let Some(thinking) = body.get("thinking") {
            let is_only_tuned = thinking.get("type").is_none()
                && thinking.get("display").or(thinking.get("block_binding")).is_some();
            setup.thinking = (!is_only_tuned).then(|| thinking_mode(thinking)).transpose()?;
            setup.thinking_display = word(thinking, "display")?;
        }
        if let Some(output) = body.get("output_config") {
            setup.effort = word(output, "effort")?;
        }
        for name in Options::names() {
            let value = name.split('.').fold(&body, |object, key| &object[key]);
            let older =
                (name == "output_config.format").then(|| body.get("output_format")).flatten();
            request =
                request.option(name, older.filter(|_| value.is_null()).unwrap_or(value).clone());
        }
        let betas = body["betas"].as_array().unwrap_or(std::slice::from_ref(&body["betas"]));
        Ok(request.betas(betas.iter().filter_map(Json::as_str)))
    }
}

impl Serialize for Request {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let setup = &self.setup;
        let listed = |items: Vec<Json>| (!items.is_empty()).then(|| Json::array(items));
        let display = setup.thinking_display.map(|display| display.as_str());
        let thinking = setup.thinking.map(Json::from).or(display.map(|_| Json::NULL));
        let effort = setup.effort.map(|effort| Json::NULL.with("effort", effort.as_str()));
        let Markers { tools: tools_marker, prompt, end, .. } = self.markers;
        let system = match prompt {
            Some(marker) => Json::array([Json::NULL
                .with("type", "text")
                .with("text", setup.system.clone())
                .with(marker::FIELD, marker)]),
            None => setup.system.clone().into(),
        };
        let mut tools: Vec<_> = setup.tools.iter().map(Tool::definition).collect();
        tools
            .last_mut()
            .into_iter()
            .for_each(|last| *last = last.with(marker::FIELD, tools_marker));
        let body = Json::NULL
            .with("model", setup.model.clone())
            .with("max_tokens", setup.max_tokens)
            .with("system", (!setup.system.is_empty()).then_some(system))
            .with("tools", listed(tools))
            .with(marker::FIELD, end)
            .with("thinking", thinking.map(|thinking| thinking.with("display", display)))
            .with("output_config", effort)
            .with("betas", listed(setup.betas.iter().cloned().map(Json::from).collect()));

        let mut map = serializer.serialize_map(None)?;
        for (key, value) in setup.options.onto(body).fields() {
            map.serialize_entry(key, value)?;
        }
        map.serialize_entry("messages", &self.messages)?;
        map.end()
    }
}

/// The `thinking` of a Messages API body.
impl From<ThinkingMode> for Json {
    fn from(mode: ThinkingMode) -> Self {
        let (kind, budget) = match mode {
            ThinkingMode::Off => ("disabled", None),
            ThinkingMode::Adaptive => ("adaptive", None),
            ThinkingMode::Budget(tokens) => ("enabled", Some(tokens)),
            ThinkingMode::BetweenTools => ("between_tools", None),
        };
        Self::NULL.with("type", kind).with("budget_tokens", budget)
    }
}

/// Claude Code takes a prompt as one text, so its blocks are joined.
fn system(body: &Json) -> Result<(String, Markers)> {
    let (mut prompt, mut markers) = (String::new(), Markers::default());
    let blocks = Block::list(body.get("system")).map_err(|error| at("system", &error))?;
    for (index, block) in blocks.iter().enumerate() {
        if index > 0 {
            markers.prompt_seams.push(prompt.len());
            prompt += "\n\n";
        }
        prompt += block.as_text().ok_or_else(|| Error::invalid("`system` can only hold text"))?;
        markers.prompt = markers.prompt.max(block.cache_marker());
    }
    Ok((prompt, markers))
}

fn thinking_mode(thinking: &Json) -> Result<ThinkingMode> {
    match (thinking.str("type"), count(thinking, "budget_tokens")?) {
        (Some("disabled"), _) => Ok(ThinkingMode::Off),
        (Some("adaptive"), _) => Ok(ThinkingMode::Adaptive),
        (Some("between_tools"), _) => Ok(ThinkingMode::BetweenTools),
        (Some("enabled"), Some(tokens)) => Ok(ThinkingMode::Budget(tokens)),
        _ => Err(Error::invalid(
            "`thinking.type` must be `disabled`, `adaptive`, `between_tools`, or `enabled` with `budget_tokens`",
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
