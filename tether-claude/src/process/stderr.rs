//! What a child says on its standard error: the CLI's log, and anything else as its last words.

/// How much is kept of the start of a line, and of the end of all that is no log.
const KEPT_BYTES: usize = 2048;
const FAILED_REQUEST: &str = "API error (attempt ";

/// A request that the service has found fault with. The CLI then changes it and tries again, and
/// keeps the change for its later requests. Only its log shows that.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Rejection {
    pub(crate) status: u16,
    /// What the CLI leaves out or changes, as far as the service's words tell.
    pub(crate) subject: &'static str,
}

/// The log can quote a failed tool, so none of its text is kept.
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
        match log_entry(&String::from_utf8_lossy(&self.line_start)) {
            Some(entry) => self.rejection = rejection(entry).or(self.rejection),
            None => keep_end(&mut self.last_words, &self.line_end),
        }
        self.line_start.clear();
        self.line_end.clear();
    }
}

fn keep_end(kept: &mut Vec<u8>, more: &[u8]) {
    kept.extend_from_slice(more);
    kept.drain(..kept.len().saturating_sub(KEPT_BYTES));
}

/// The text of a line such as `2026-01-01T00:00:00.000Z [ERROR] text`.
fn log_entry(line: &str) -> Option<&str> {
    let (time, rest) = line.split_once(" [")?;
    humantime::parse_rfc3339(time).ok()?;
    Some(rest.split_once("] ")?.1)
}

fn rejection(entry: &str) -> Option<Rejection> {
    let (_, answer) = entry.strip_prefix(FAILED_REQUEST)?.split_once("): ")?;
    let status = answer.get(..3)?.parse().ok()?;
    // The others are about the login or the moment, and change no request.
    let is_about_the_request = matches!(status, 400 | 404..=407 | 410..=428);
    let subjects = [
        ("effort", "the effort"),
        ("thinking", "the thinking of earlier replies"),
        ("image", "an image"),
        ("system", "the role of its system messages"),
    ];
    let named = subjects.into_iter().find(|(word, _)| answer.contains(word));
    let other = if status == 404 { "streaming" } else { "some of its beta features" };
    is_about_the_request.then(|| Rejection { status, subject: named.map_or(other, |(_, it)| it) })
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
    assert_eq!(stderr.rejection, Some(Rejection { status: 400, subject: "the effort" }));
    assert_eq!(stderr.last_words(), "out of memory");
}
