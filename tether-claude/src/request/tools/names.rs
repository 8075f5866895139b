//! The names of tools, which the API and the CLI restrict.

use std::borrow::Cow;

use tether_core::backend::Digest;

use crate::cli::Mode;

pub(super) const MAX_NAME_CHARS: usize = 64;

/// The CLI drops a tool of this name without a word.
const RESERVED: [&str; 1] = ["ToolSearch"];

/// The name that the model knows a tool by. It depends on nothing else, so it is the same in
/// every process, also for a tool that is only in the history.
pub fn alias(name: &str, mode: Mode) -> Cow<'_, str> {
    let prefix = mode.tool_prefix();
    let room = MAX_NAME_CHARS - prefix.len();
    let plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if (1..=room).contains(&name.len()) && name.chars().all(plain) && !RESERVED.contains(&name) {
        return if prefix.is_empty() { name.into() } else { format!("{prefix}{name}").into() };
    }
    let stem: String =
        name.chars().take(room - 16).map(|c| if plain(c) { c } else { '_' }).collect();
    format!("{prefix}{stem}_{:.8}", Digest::of([name.as_bytes()])).into()
}
