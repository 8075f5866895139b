//! JSON lines, as Claude Code and hosts write them.

use std::io;

use serde::de::DeserializeOwned;
use tether_core::Json;
use tether_core::limits::MAX_LINE_BYTES;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

const CHUNK: usize = 64 << 10;

/// Reads lines that end in LF, and in nothing else: JSON text may hold U+2028 and the like.
#[derive(Debug)]
pub struct Lines<R> {
    reader: BufReader<R>,
    line: Vec<u8>,
    limit: usize,
    skipping: bool,
}

/// What [`Lines::next`] found.
#[derive(Debug, PartialEq, Eq)]
#[expect(clippy::exhaustive_enums, reason = "a line is within the limit or past it")]
pub enum Line {
    /// A line, without its LF.
    Whole(Vec<u8>),
    /// A line has passed the limit. The rest of it will be skipped.
    TooLong,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    /// Reads lines of at most [`MAX_LINE_BYTES`].
    pub fn new(reader: R) -> Self {
        Self::with_limit(reader, MAX_LINE_BYTES)
    }

    /// Reads lines of at most `limit` bytes.
    pub fn with_limit(reader: R, limit: usize) -> Self {
        let reader = BufReader::with_capacity(CHUNK, reader);
        Self { reader, line: Vec::new(), limit, skipping: false }
    }

    /// The next line, or `None` at the end. It is safe to use in `select!`.
    pub async fn next(&mut self) -> io::Result<Option<Line>> {
        loop {
            let room = (self.limit + 1).saturating_sub(self.line.len());
            (&mut self.reader).take(room as u64).read_until(b'\n', &mut self.line).await?;
            let mut line = std::mem::take(&mut self.line);
            if line.is_empty() {
                return Ok(None);
            }
            line.pop_if(|byte| *byte == b'\n');
            let too_long = line.len() > self.limit;
            match (std::mem::replace(&mut self.skipping, too_long), too_long) {
                (true, _) => {}
                (false, true) => return Ok(Some(Line::TooLong)),
                (false, false) => return Ok(Some(Line::Whole(line))),
            }
        }
    }
}

/// Parses a line. JavaScript writes half of a surrogate pair where it has cut a string; that
/// becomes U+FFFD.
pub fn parse(line: &[u8]) -> serde_json::Result<Json> {
    parse_as(line)
}

/// [`parse`], to any type.
pub(crate) fn parse_as<T: DeserializeOwned>(line: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(line).or_else(|_| serde_json::from_slice(&without_lone_surrogates(line)))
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
