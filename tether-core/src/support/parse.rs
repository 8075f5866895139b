//! JSON as other programs write it.

use serde::de::DeserializeOwned;

use crate::Json;
use crate::limits::MAX_JSON_VALUES;

/// Parses what a host has sent, within the limits. The error says what is wrong with it.
pub fn document(text: &[u8]) -> Result<Json, String> {
    if has_too_many_values(text) {
        return Err(format!("it holds more than {MAX_JSON_VALUES} values"));
    }
    mended(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text))
        .map_err(|error| error.to_string())
}

/// JavaScript writes half of a surrogate pair where it has cut a string. That becomes U+FFFD.
pub fn mended<T: DeserializeOwned>(text: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(text).or_else(|_| serde_json::from_slice(&without_lone_surrogates(text)))
}

fn without_lone_surrogates(line: &[u8]) -> Vec<u8> {
    let unit_at = |at: usize| {
        let digits = line.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut mended, mut at) = (line.to_vec(), 0);
    while let Some(&byte) = line.get(at) {
        at += match (unit_at(at), byte) {
            (Some(0xD800..0xDC00), _) if matches!(unit_at(at + 6), Some(0xDC00..0xE000)) => 12,
            (Some(0xD800..0xE000), _) => {
                mended[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            (_, b'\\') => 2,
            _ => 1,
        };
    }
    mended
}

/// Counts with no parse: each value but the first follows a comma or opens its array or object.
fn has_too_many_values(line: &[u8]) -> bool {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let starts_a_value = |byte: &&u8| {
        is_quoted ^= **byte == b'"' && !is_escaped;
        is_escaped = **byte == b'\\' && !is_escaped;
        !is_quoted && matches!(byte, b',' | b'[' | b'{')
    };
    line.len() > MAX_JSON_VALUES
        && line.iter().filter(starts_a_value).nth(MAX_JSON_VALUES).is_some()
}
