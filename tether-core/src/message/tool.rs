//! The tools that a host offers.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::limits::{MAX_JSON_DEPTH, MAX_TOOLS};
use crate::{Error, Json, Result};

/// A tool that the model may call and the host runs.
///
/// ```
/// use serde_json::json;
/// use tether_core::Tool;
///
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
/// let with_tools = request.tools([Tool::new("read", "Reads a file.", schema)]);
/// assert_eq!(&*with_tools.setup().tools[0].name, "read");
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Json")]
#[non_exhaustive]
pub struct Tool {
    /// Any name. Replies use it, even where the model has to be given an alias.
    pub name: Arc<str>,
    /// What the model is told about it.
    pub description: Arc<str>,
    /// A JSON Schema of type `object`, with no `anyOf`, `oneOf` or `allOf` at its root.
    pub input_schema: Json,
}

impl Tool {
    /// A tool with this name, description and schema for its arguments.
    pub fn new(
        name: impl Into<Arc<str>>,
        description: impl Into<Arc<str>>,
        input_schema: impl Into<Json>,
    ) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            input_schema: input_schema.into(),
        }
    }

    fn fault(&self) -> Option<String> {
        let schema = &self.input_schema;
        if self.name.is_empty() {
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
        let name = json.str("name").ok_or_else(|| Error::invalid("a tool has no `name`"))?;
        if let Some(kind) = json.str("type").filter(|kind| *kind != "custom") {
            return Err(Error::invalid(format!(
                "tool {name:?} has the type {kind:?}; only the host's own tools can be offered"
            )));
        }
        let description =
            json.get("description").map_or(Some(""), Json::as_str).ok_or_else(|| {
                Error::invalid(format!("the description of tool {name:?} must be text"))
            })?;
        let schema = json.get("input_schema").cloned().unwrap_or_default();
        Ok(Self::new(name, description, schema))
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
        let repeated = (!names.insert(&tool.name)).then(|| "is offered twice".to_owned());
        if let Some(fault) = repeated.or_else(|| tool.fault()) {
            return Err(Error::invalid(format!("tool {:?} {fault}", tool.name)));
        }
    }
    Ok(())
}
