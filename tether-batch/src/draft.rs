//! A batch before it is stored. All of this blocks, and keeps only a few bytes of each item in memory.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use tether_core::{Error, Result, private};

use crate::item::{ItemDigest, too_large};
use crate::lines::cannot;
use crate::{Item, MAX_BYTES, MAX_ITEMS, order};

/// Items that have been checked.
pub(crate) struct Draft {
    /// The file has no name, so a kill leaves nothing of it.
    spool: File,
    entries: Vec<Checked>,
    /// A digest that is the same for equal items, however their file was saved.
    pub(crate) digest: blake3::Hash,
}

struct Checked {
    custom_id: String,
    digest: ItemDigest,
    key: order::Key,
    start: u64,
    length: u64,
}

impl Draft {
    /// Unless it `is_strict`, it also takes an item whose call will be refused.
    pub(crate) fn new(
        folder: &Path,
        items: impl Iterator<Item = Result<Item>>,
        is_strict: bool,
    ) -> Result<Self> {
        let failed = cannot("write to", folder);
        private::create_dir(folder).map_err(&failed)?;
        let mut spool = BufWriter::new(tempfile::tempfile_in(folder).map_err(&failed)?);
        let (mut entries, mut hasher, mut start) = (Vec::new(), blake3::Hasher::new(), 0);
        let mut places = HashMap::new();
        for (index, item) in items.enumerate() {
            let item = item?;
            let (noun, place) = item.line.map_or(("item", index + 1), |line| ("line", line));
            let at = |fault: String| Error::invalid(format!("cannot use {noun} {place}: {fault}"));
            item.check_id().map_err(|error| at(error.to_string()))?;
            let key = match item.request() {
                Ok(request) => order::key(&request),
                Err(error) if is_strict => return Err(at(error.to_string())),
                Err(_) => order::Key::default(),
            };
            if let Some(first) = places.insert(item.custom_id.clone(), place) {
                return Err(at(format!("{noun} {first} has the id {:?} too", item.custom_id)));
            }
            let mut line = serde_json::to_vec(&item).map_err(|error| at(error.to_string()))?;
            line.push(b'\n');
            let length = line.len() as u64;
            if index >= MAX_ITEMS || start + length > MAX_BYTES {
                return Err(too_large());
            }
            spool.write_all(&line).map_err(&failed)?;
            hasher.update(&line);
            entries.push(Checked {
                digest: item.digest(),
                custom_id: item.custom_id,
                key,
                start,
                length,
            });
            start += length;
        }
        if entries.is_empty() {
            return Err(Error::invalid("the batch has no items"));
        }
        let spool = spool.into_inner().map_err(|error| failed(error.into_error()))?;
        Ok(Self { spool, entries, digest: hasher.finalize() })
    }

    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    /// The digest of each item, by its id.
    pub(crate) fn digests(&self) -> HashMap<&str, &ItemDigest> {
        self.entries.iter().map(|it| (&*it.custom_id, &it.digest)).collect()
    }

    /// Writes the items in the order in which they are to be sent.
    pub(crate) fn write(mut self, path: &Path) -> io::Result<()> {
        self.entries.sort_unstable_by_key(|entry| (entry.key, entry.start));
        let file = private::open(path, File::options().create(true).truncate(true).write(true))?;
        let mut file = BufWriter::new(file);
        for Checked { start, length, .. } in self.entries {
            self.spool.seek(SeekFrom::Start(start))?;
            io::copy(&mut (&self.spool).take(length), &mut file)?;
        }
        file.into_inner()?.sync_all()
    }
}
