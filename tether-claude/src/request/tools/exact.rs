//! The list of tools as the API is to get it, for when the CLI's own would differ.
//!
//! From what MCP gives it the CLI sends a name, a description and a schema, and alters some of those.
//! For anything more, tether replaces the list in the request. A plain tool has the same entry and the
//! same place in either list, so a conversation keeps its cache when it first needs this one.

use tether_core::{Json, Tool};

use super::names::{MAX_NAME_CHARS, alias};
use crate::cli::Mode;

/// Whether the CLI would send `tool` as it is, unless it is [normalised](is_normalised).
pub(super) fn passes(tool: &Tool) -> bool {
    tool.extra.is_null() && !has_odd_property(&tool.input_schema)
}

pub(super) fn list(tools: &[Tool], mode: Mode) -> Json {
    let mut definitions: Vec<_> = tools.iter().map(|tool| definition(tool, mode)).collect();
    definitions.sort_by_cached_key(|tool| collation_key(tool.str("name").unwrap_or_default()));
    Json::array(definitions)
}

/// The entry for `tool`, under the name that the model knows it by.
pub(crate) fn definition(tool: &Tool, mode: Mode) -> Json {
    const STREAMING: &str = "eager_input_streaming";
    let definition = tool.definition();
    if tool.kind().is_some() {
        return definition;
    }
    let streams = definition[STREAMING].as_bool().unwrap_or(true);
    definition.with("name", &*alias(&tool.name, mode)).with(STREAMING, streams)
}

/// The CLI's order: `_`, `-`, digits and letters, and only then lower case before upper.
fn collation_key(name: &str) -> (Vec<u8>, Vec<bool>) {
    let rank = |byte: u8| if byte == b'_' { 0 } else { byte.to_ascii_lowercase() };
    (name.bytes().map(rank).collect(), name.bytes().map(|it| it.is_ascii_uppercase()).collect())
}

/// The CLI drops a tool with such a property at the root of its schema.
pub(super) fn has_odd_property(schema: &Json) -> bool {
    let is_plain = |name: &str| {
        (1..=MAX_NAME_CHARS).contains(&name.len())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    schema["properties"].fields().any(|(name, _)| !is_plain(name))
}

/// The CLI applies Unicode NFKC to a tool, and drops invisible characters.
pub(super) fn is_normalised(tool: &Tool) -> bool {
    is_normalised_away(&tool.description) || is_normalised_away(&tool.input_schema.to_string())
}

fn is_normalised_away(text: &str) -> bool {
    let is_invisible = |c| {
        matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{e000}'..='\u{f8ff}' | '\u{feff}' | '\u{e0000}'..)
    };
    !text.is_ascii() && (!unicode_normalization::is_nfkc(text) || text.contains(is_invisible))
}
