//! The tools that a host offers.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::schema;
use crate::limits::{MAX_JSON_DEPTH, MAX_TOOLS};
use crate::{Error, IntoText, Json, Notice, NoticeKind, Result};

/// The fields of a host's own tool that are sent beside its name, description and schema.
pub(crate) const EXTRA_FIELDS: [&str; 5] =
    ["strict", "defer_loading", "input_examples", "allowed_callers", "eager_input_streaming"];

/// A tool that the model may call. It (de)serialises as in the Messages API.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Json")]
#[non_exhaustive]
pub struct Tool {
    /// Any name. Replies use it, even where the model has to be given an alias.
    pub name: Arc<str>,
    /// What the model is told about it.
    pub description: Arc<str>,
    /// A JSON Schema of type `object`, with no `anyOf`, `oneOf` or `allOf` at its root.
    pub input_schema: Json,
    /// Its other fields, such as `strict`, or `null`. One of Anthropic's has its `type` here, and
    /// neither description nor schema.
    pub extra: Json,
}

impl Tool {
    /// Roughly the length of its definition.
    pub(crate) fn size(&self) -> usize {
        self.name.len() + self.description.len() + self.input_schema.size()
    }

    /// A tool with this name, description and schema for its arguments.
    pub fn new(
        name: impl IntoText,
        description: impl IntoText,
        input_schema: impl Into<Json>,
    ) -> Self {
        Self {
            name: name.into_text(),
            description: description.into_text(),
            input_schema: input_schema.into(),
            extra: Json::default(),
        }
    }

    /// One of Anthropic's tools, by its versioned type and its name, such as `web_search_20260209`
    /// and `web_search`. A plan may refuse or bill those that the service runs, and tether cannot tell.
    pub fn anthropic(kind: &str, name: &str) -> Self {
        Self::new(name, "", Json::NULL).with("type", kind)
    }

    /// Gives it another name.
    #[must_use]
    pub fn named(self, name: impl IntoText) -> Self {
        Self { name: name.into_text(), ..self }
    }

    /// Has the service guarantee that arguments follow the schema. That closes each object of the
    /// schema, and moves what cannot be guaranteed, such as a `minimum`, into its description.
    #[must_use]
    pub fn strict(self) -> Self {
        Self { input_schema: schema::tighten(&self.input_schema), ..self }.with("strict", true)
    }

    /// Keeps it from the model until a tool search finds it, or a system message adds it.
    #[must_use]
    pub fn deferred(self) -> Self {
        self.with("defer_loading", true)
    }

    /// Shows the model some valid arguments.
    #[must_use]
    pub fn examples(self, inputs: impl IntoIterator<Item = impl Into<Json>>) -> Self {
        self.with("input_examples", Json::from_iter(inputs))
    }

    /// Sets any other field of its definition, such as `max_uses`. `null` removes it.
    #[must_use]
    pub fn with(self, field: &str, value: impl Into<Json>) -> Self {
        Self { extra: self.extra.with(field, value).without(&[]), ..self }
    }

    /// The versioned type, if it is one of Anthropic's tools.
    pub fn kind(&self) -> Option<&str> {
        self.extra.str("type")
    }

    /// Whether it is [deferred](Self::deferred).
    fn is_deferred(&self) -> bool {
        self.extra["defer_loading"].as_bool() == Some(true)
    }

    /// Its entry in the `tools` of a Messages API body.
    pub fn definition(&self) -> Json {
        let own = [
            ("name", self.name.clone().into()),
            ("description", self.description.clone().into()),
            ("input_schema", self.input_schema.clone()),
        ];
        // A toolset has no name.
        let count = if self.kind().is_some() { usize::from(!self.name.is_empty()) } else { 3 };
        let extra = self.extra.fields().map(|(key, value)| (key, value.clone()));
        Json::object(own.into_iter().take(count).chain(extra))
    }

    fn fault(&self) -> Option<String> {
        let schema = &self.input_schema;
        if self.extra.is_deeper_than(MAX_JSON_DEPTH) {
            Some(format!("has a field more than {MAX_JSON_DEPTH} levels deep; flatten it"))
        } else if self.kind().is_some() {
            None
        } else if self.name.is_empty() {
            Some("has no name".into())
        } else if let Some(word) =
            ["anyOf", "oneOf", "allOf"].iter().find(|w| schema.get(w).is_some())
        {
            Some(format!("has `{word}` at the root of its schema; move it into a property"))
        } else if schema.str("type") != Some("object") {
            Some(r#"needs a schema with "type": "object""#.into())
        } else if schema.is_deeper_than(MAX_JSON_DEPTH) {
            Some(format!("has a schema more than {MAX_JSON_DEPTH} levels deep; flatten it"))
        } else {
            None
        }
    }
}

impl TryFrom<Json> for Tool {
    type Error = Error;

    fn try_from(json: Json) -> Result<Self> {
        if json.str("type").is_some_and(|kind| kind != "custom") {
            let tool = Self::new(json.str("name").unwrap_or_default(), "", Json::NULL);
            return Ok(Self { extra: json.without(&["name", "cache_control"]), ..tool });
        }
        let name = json.str("name").ok_or_else(|| Error::invalid("a tool has no `name`"))?;
        let description =
            json.get("description").map_or(Some(""), Json::as_str).ok_or_else(|| {
                Error::invalid(format!("the description of tool {name:?} must be text"))
            })?;
        let schema = json.get("input_schema").cloned().unwrap_or_default();
        // Claude Code streams arguments unless it is told not to.
        let is_default =
            |key, value: &Json| value.as_bool() == Some(key == "eager_input_streaming");
        let set = json
            .fields()
            .filter(|(key, value)| EXTRA_FIELDS.contains(key) && !is_default(*key, value));
        Ok(set.fold(Self::new(name, description, schema), |tool, (key, it)| {
            tool.with(key, it.clone())
        }))
    }
}

impl Serialize for Tool {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.definition().serialize(serializer)
    }
}

/// Refuses, by name, a tool that the model could not be given as it is.
pub(crate) fn check(tools: &[Tool]) -> Result<()> {
    if tools.len() > MAX_TOOLS {
        let count = tools.len();
        return Err(Error::invalid(format!(
            "{count} tools are too many; offer at most {MAX_TOOLS}"
        )));
    }
    let mut names = HashSet::new();
    for tool in tools {
        let repeated = !tool.name.is_empty() && !names.insert(&tool.name);
        if let Some(fault) = repeated.then(|| "is offered twice".into()).or_else(|| tool.fault()) {
            return Err(Error::invalid(format!("tool {:?} {fault}", tool.name)));
        }
    }
    Ok(())
}

/// Removes each field for which any model would refuse the request, with a notice.
pub(crate) fn relax(tools: &mut [Tool]) -> Vec<Notice> {
    let mut messages = Vec::new();
    if !tools.is_empty() && tools.iter().all(Tool::is_deferred) {
        tools.iter_mut().for_each(|tool| *tool = tool.clone().with("defer_loading", Json::NULL));
        messages.push("`defer_loading` has no effect: at least one tool has to be loaded.".into());
    }
    for tool in tools.iter_mut().filter(|tool| tool.extra["strict"].as_bool() == Some(true)) {
        if let Some(fault) = schema::unenforceable(&tool.input_schema) {
            messages.push(format!("`strict` has no effect on tool {:?}: {fault}.", tool.name));
            *tool = tool.clone().with("strict", Json::NULL);
        }
    }
    messages
        .into_iter()
        .map(|message: String| Notice::new(NoticeKind::OptionIgnored, message))
        .collect()
}
