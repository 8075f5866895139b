//! What a child says on its standard error: the CLI's log, and anything else as its last words.

use crate::cli::rejection::{Rejection, log_entry};

/// How much is kept of the start of a line, and of the end of all that is no log.
const KEPT_BYTES: usize = 2048;

/// The log can quote a failed tool, so only the service's own words are kept of it.
#[derive(Debug, Default)]
pub(super) struct Stderr {
    line_start: Vec<u8>,
    line_end: Vec<u8>,
    last_words: Vec<u8>,
    pub(super) rejection: Option<Rejection>,
}

impl Stderr {
    pub(super) fn take(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line_start.extend(piece.iter().take(KEPT_BYTES - self.line_start.len()));
            keep_end(&mut self.line_end, piece);
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    pub(super) fn last_words(&mut self) -> String {
        self.end_line();
        String::from_utf8_lossy(self.last_words.trim_ascii()).into_owned()
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(&self.line_start);
        if log_entry(&line).is_none() {
            keep_end(&mut self.last_words, &self.line_end);
        } else if !matches!(self.rejection, Some(Rejection::Content(_))) {
            self.rejection = Rejection::logged(&line).or(self.rejection.take());
        }
        self.line_start.clear();
        self.line_end.clear();
    }
}

fn keep_end(kept: &mut Vec<u8>, more: &[u8]) {
    kept.extend_from_slice(more);
    kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
}

#[test]
fn the_log_shows_rejections_and_stays_out_of_the_last_words() {
    let log = |text: &str| format!("2026-01-01T00:00:00.000Z [ERROR] {text}\n");
    let mut stderr = Stderr::default();
    stderr.take(log(&format!("tool failed: {}", "PRIVATE ".repeat(1000))).as_bytes());
    stderr.take(log("API error (attempt 1/1): 429 slow down").as_bytes());
    assert_eq!(stderr.rejection, None);

    let rest = log("API error (attempt 1/1): 400 no effort here") + "out of memory";
    rest.as_bytes().chunks(7).for_each(|chunk| stderr.take(chunk));
    assert_eq!(stderr.rejection, Some(Rejection::Form { status: 400, subject: "the effort" }));
    assert_eq!(stderr.last_words(), "out of memory");
}
