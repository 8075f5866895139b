//! Files of JSON lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{Error, Json, Result, parse};

/// Its methods block.
#[derive(Debug)]
pub(crate) struct Lines {
    path: PathBuf,
    reader: BufReader<File>,
    /// The number of the line that was read last.
    pub(crate) number: usize,
}

impl Lines {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(cannot("read", path))?;
        Ok(Self { path: path.into(), reader: BufReader::new(file), number: 0 })
    }

    /// The next line with its end, if it has one.
    fn next_line(&mut self) -> Result<Option<Vec<u8>>> {
        let (mut line, mut reader) = (Vec::new(), (&mut self.reader).take(MAX_LINE_BYTES as u64));
        reader.read_until(b'\n', &mut line).map_err(cannot("read", &self.path))?;
        self.number += 1;
        if line.len() >= MAX_LINE_BYTES {
            return Err(self.fault(format!("it is longer than {} MiB", MAX_LINE_BYTES >> 20)));
        }
        Ok((!line.is_empty()).then_some(line))
    }

    /// The value on the next line that is not blank, in a file that a user has written.
    pub(crate) fn next_value(&mut self) -> Result<Option<Json>> {
        while let Some(line) = self.next_line()? {
            let text = str::from_utf8(&line).map_err(|_| self.fault("save the file as UTF-8"))?;
            let text = text.trim_start_matches('\u{feff}').trim();
            if !text.is_empty() {
                // The parser has seen one line, and so calls each the first.
                let fault =
                    |why: String| self.fault(why.replace(" at line 1 column", " at column"));
                return parse::document(text.as_bytes()).map(Some).map_err(fault);
            }
        }
        Ok(None)
    }

    /// The next whole line that is a `T`, in a file of tether's own. A damaged line costs only itself.
    pub(crate) fn next_sound<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        while let Some(line) = self.next_whole()? {
            if let Ok(value) = serde_json::from_slice(&line) {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// The next line, unless it is the rest of the file and has no end.
    pub(crate) fn next_whole(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(self.next_line()?.filter(|line| line.ends_with(b"\n")))
    }

    pub(crate) fn fault(&self, fault: impl std::fmt::Display) -> Error {
        Error::invalid(format!(
            "cannot use line {} of {}: {fault}",
            self.number,
            self.path.display()
        ))
    }
}

/// For `map_err`.
pub(crate) fn cannot(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::io(format_args!("{verb} {}", path.display()), error)
}

/// [`Lines::next_sound`], off the async runtime. After an error, or if this is dropped, there are no more lines.
pub(crate) async fn take_next<T: DeserializeOwned + Send + 'static>(
    slot: &mut Option<Lines>,
) -> Result<Option<T>> {
    let Some(mut lines) = slot.take() else { return Ok(None) };
    let (value, lines) = crate::unblock(move || Ok((lines.next_sound()?, lines))).await?;
    *slot = Some(lines);
    Ok(value)
}
