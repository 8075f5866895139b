//! What the UI appends to its transcript, which is where its notes are. Reading blocks.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use tether_claude::process::lines;
use tether_core::Json;
use tether_core::limits::MAX_LINE_BYTES;

pub(crate) struct Tail {
    file: File,
    unfinished: Vec<u8>,
}

impl Tail {
    /// Starts after what the transcript holds now.
    pub(crate) fn open(transcript: &Path) -> io::Result<Self> {
        let mut file = File::open(transcript)?;
        file.seek(io::SeekFrom::End(0))?;
        Ok(Self { file, unfinished: Vec::new() })
    }

    /// The new entries. Any that cannot be read cost only the prompt cache.
    pub(crate) fn read(&mut self) -> Vec<Json> {
        if self.unfinished.len() > MAX_LINE_BYTES {
            self.unfinished.clear();
        }
        let _ = (&self.file).take(MAX_LINE_BYTES as u64).read_to_end(&mut self.unfinished);
        let end = self.unfinished.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        let finished = self.unfinished[..end].split(|byte| *byte == b'\n');
        let entries = finished.filter_map(|line| lines::parse(line).ok());
        let entries: Vec<_> = entries.filter(|entry| !is_our_trace(entry)).collect();
        self.unfinished.drain(..end);
        entries
    }
}

/// Our hooks and our prompt leave attachments that the model never sees.
fn is_our_trace(entry: &Json) -> bool {
    let kind = entry.get("attachment").and_then(|attachment| attachment.str("type"));
    entry.get("rendered").is_none()
        && kind.is_some_and(|kind| kind.starts_with("hook_") || kind == "command_permissions")
}
