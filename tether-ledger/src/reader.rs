//! Reading a ledger line by line.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Take};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::from_str;
use tether_core::{Error, Result};

use crate::files;
use crate::row::{Entry, Row, VERSION};

/// Far more than any row. A crash can leave a long run of zeros.
const MAX_LINE_BYTES: usize = 64 << 10;

/// What a line of the ledger holds.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
#[expect(clippy::large_enum_variant, reason = "nearly every line is a row")]
pub enum Line {
    /// A row.
    Row(Row),
    /// The JSON of a row whose type or version is of a later release.
    Unknown(String),
    /// No row, such as what a crash has left of one.
    Torn,
}

/// The lines of a ledger and its rotated files, oldest first, in constant memory.
///
/// It sees the ledger as it was when it was opened, and never holds up a writer after that. It
/// blocks, so keep it off an async runtime. It ends after an error.
#[derive(Debug)]
pub struct Reader {
    path: PathBuf,
    files: VecDeque<BufReader<Take<File>>>,
    buffer: Vec<u8>,
}

impl Reader {
    /// Opens the ledger at `path`. One that does not exist yet is empty.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let files = files::snapshot(path).map_err(|error| unreadable(path, error))?;
        let files = files.into_iter().map(|file| BufReader::with_capacity(MAX_LINE_BYTES, file));
        Ok(Self { path: path.to_owned(), files: files.collect(), buffer: Vec::new() })
    }

    fn read(&mut self) -> io::Result<Option<Line>> {
        while let Some(file) = self.files.front_mut() {
            self.buffer.clear();
            if file.take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut self.buffer)? == 0 {
                self.files.pop_front();
                continue;
            }
            if self.buffer.len() == MAX_LINE_BYTES && !self.buffer.ends_with(b"\n") {
                return file.skip_until(b'\n').map(|_| Some(Line::Torn));
            }
            match str::from_utf8(&self.buffer).map(|text| text.trim_start_matches('\u{feff}')) {
                Ok(text) if text.trim().is_empty() => {}
                Ok(text) => return Ok(Some(parse(text.trim()).unwrap_or(Line::Torn))),
                Err(_) => return Ok(Some(Line::Torn)),
            }
        }
        Ok(None)
    }
}

impl Iterator for Reader {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        let line = self.read().inspect_err(|_| self.files.clear());
        line.map_err(|error| unreadable(&self.path, error)).transpose()
    }
}

fn unreadable(path: &Path, error: io::Error) -> Error {
    Error::io(format!("read {}", path.display()), error)
}

/// A row of any version has `v` and `type`.
#[derive(Deserialize)]
struct Head<'a> {
    v: u64,
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    time_ms: Option<u64>,
    run: Option<String>,
}

/// A row as it was written starts with the four fields of its head, so no part is read twice.
fn parse(text: &str) -> Option<Line> {
    let as_written = text.match_indices(',').nth(3).and_then(|(comma, _)| {
        let parts = [&text[..comma], "}{", &text[comma + 1..]].concat();
        let (head, rest) = parts.split_at(comma + 1);
        parse_by(head, rest)
    });
    as_written.filter(|line| matches!(line, Line::Row(_))).or_else(|| parse_by(text, text))
}

/// Reads the head apart, since serde's tagged enums would copy every field into a tree first.
fn parse_by(head: &str, text: &str) -> Option<Line> {
    let Head { v, kind, time_ms, run } = from_str(head).ok()?;
    let entry = match (v, &*kind) {
        (VERSION, "launch") => from_str(text).map(Entry::Launch),
        (VERSION, "request") => from_str(text).map(Entry::Request),
        (VERSION, "result") => from_str(text).map(Entry::Result),
        (VERSION, "rate_limit") => from_str(text).map(Entry::RateLimit),
        (VERSION, "probe") => from_str(text).map(Entry::Probe),
        (VERSION, "retire") => from_str(text).map(Entry::Retire),
        (VERSION, "exit") => from_str(text).map(Entry::Exit),
        (VERSION, "dropped") => from_str(text).map(Entry::Dropped),
        _ => return Some(Line::Unknown(text.to_owned())),
    };
    Some(Line::Row(Row { v, time_ms: time_ms?, run: run?, entry: entry.ok()? }))
}
