//! JSON lines, as Claude Code and hosts write them.

use std::io;

use tether_core::Json;
use tether_core::limits::MAX_LINE_BYTES;
pub(crate) use tether_core::parse::mended as parse_as;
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
