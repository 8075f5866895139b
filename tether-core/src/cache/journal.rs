//! A file of facts to which the hosts of one home add. All of this blocks.
//!
//! A record has 32 bytes: a name, the time as a little-endian number, and the value. The first record
//! only says when the file was begun. A file that is full or old becomes `NAME.old`, in place of the
//! one before it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;

use super::facts::{Fact, Moment, Name};
use crate::private;

const RECORD: usize = 32;
const HEADING: Name = Name(*b"tether journal 1");
/// A host holds the lock for one write.
const LOCK_TIME: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Journal {
    path: PathBuf,
    /// How many records one file takes, and for how long.
    capacity: usize,
    span: Duration,
    /// The first record of the file that [`news`](Self::news) has last read, and how many it has read.
    cursor: Mutex<([u8; RECORD], usize)>,
}

impl Journal {
    pub(super) fn new(path: PathBuf, capacity: usize, span: Duration) -> Self {
        Self { path, capacity, span, cursor: Mutex::default() }
    }

    pub(super) fn add(&self, facts: &[(Name, Fact)], now: Moment) -> io::Result<()> {
        if facts.is_empty() {
            return Ok(());
        }
        let _lock = private::lock_within(&self.path, LOCK_TIME)?;
        let open =
            || private::open(&self.path, File::options().create(true).read(true).write(true));
        let mut file = open()?;
        let mut records = file.metadata()?.len() / RECORD as u64;
        let is_current = |heading: &[u8; RECORD]| {
            let (name, fact) = decode(heading);
            name == HEADING && now.since(fact.at) < self.span && records < self.capacity as u64
        };
        if records > 0 && !is_current(&heading(&mut file)?) {
            drop(file);
            fs::rename(&self.path, self.old_path())?;
            (file, records) = (open()?, 0);
        }
        let heading = (records == 0).then_some((HEADING, Fact { at: now, value: [0; 8] }));
        let bytes: Vec<_> = heading.iter().chain(facts).flat_map(encode).collect();
        // This overwrites what a full disk has left of a record.
        file.seek(SeekFrom::Start(records * RECORD as u64))?;
        file.write_all(&bytes)
    }

    /// The facts that have been added since the last time, from the oldest.
    pub(super) fn news(&self) -> Vec<(Name, Fact)> {
        let (known, read) = &mut *self.cursor.lock();
        let Ok(mut file) = File::open(&self.path) else { return Vec::new() };
        let Ok(heading) = heading(&mut file) else { return Vec::new() };
        let mut facts = Vec::new();
        if std::mem::replace(known, heading) != heading {
            (facts, *read) = (self.whole(&self.old_path()), 1);
        }
        let new = self.read(&mut file, *read).unwrap_or_default();
        *read += new.len();
        facts.extend(new);
        facts
    }

    /// All facts, from the oldest.
    pub(super) fn all(&self) -> impl Iterator<Item = (Name, Fact)> {
        // The newer file is read first, so that nothing is missed if it becomes the older meanwhile.
        let newer = self.whole(&self.path);
        self.whole(&self.old_path()).into_iter().chain(newer)
    }

    fn whole(&self, path: &Path) -> Vec<(Name, Fact)> {
        File::open(path).and_then(|mut file| self.read(&mut file, 1)).unwrap_or_default()
    }

    /// The records after the first so many. One addition can take a file past its capacity.
    fn read(&self, file: &mut File, skipped: usize) -> io::Result<Vec<(Name, Fact)>> {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start((skipped * RECORD) as u64))?;
        file.take((2 * self.capacity * RECORD) as u64).read_to_end(&mut bytes)?;
        Ok(bytes.as_chunks().0.iter().map(decode).collect())
    }

    fn old_path(&self) -> PathBuf {
        self.path.with_added_extension("old")
    }
}

fn heading(file: &mut File) -> io::Result<[u8; RECORD]> {
    let mut record = [0; RECORD];
    file.read_exact(&mut record).map(|()| record)
}

fn encode((name, fact): &(Name, Fact)) -> impl Iterator<Item = u8> + use<> {
    name.0.into_iter().chain(fact.at.0.to_le_bytes()).chain(fact.value)
}

fn decode(record: &[u8; RECORD]) -> (Name, Fact) {
    let word = |start: usize| std::array::from_fn(|at| record[start + at]);
    let fact = Fact { at: Moment(u64::from_le_bytes(word(16))), value: word(24) };
    (Name(std::array::from_fn(|at| record[at])), fact)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_hours(24);

    fn facts(numbers: std::ops::Range<u8>) -> Vec<(Name, Fact)> {
        numbers.map(|it| (Name([it; 16]), Fact { at: Moment(1), value: [it; 8] })).collect()
    }

    fn two_hosts(home: &tempfile::TempDir) -> [Journal; 2] {
        [(); 2].map(|()| Journal::new(home.path().join("facts"), 8, DAY))
    }

    #[test]
    fn a_host_reads_each_fact_of_another_once() {
        let home = tempfile::tempdir().unwrap();
        let [writer, reader] = two_hosts(&home);
        assert_eq!(reader.news(), []);
        for numbers in [0..2, 2..5] {
            writer.add(&facts(numbers.clone()), Moment(0)).unwrap();
            assert_eq!(reader.news(), facts(numbers));
        }
        assert_eq!(reader.news(), []);
    }

    #[test]
    fn a_full_or_old_file_gives_way_and_takes_the_one_before_it_along() {
        let home = tempfile::tempdir().unwrap();
        let [journal, _] = two_hosts(&home);
        journal.add(&facts(0..7), Moment(0)).unwrap();
        journal.add(&facts(7..9), Moment(1)).unwrap();
        assert_eq!(journal.news(), facts(0..9));
        journal.add(&facts(9..10), Moment(25 * 3_600_000)).unwrap();
        assert_eq!(Vec::from_iter(journal.all()), facts(7..10));
    }

    #[test]
    fn a_torn_record_costs_only_itself() {
        let home = tempfile::tempdir().unwrap();
        let [writer, reader] = two_hosts(&home);
        writer.add(&facts(0..2), Moment(0)).unwrap();
        let file = File::options().write(true).open(&writer.path).unwrap();
        file.set_len(3 * RECORD as u64 - 5).unwrap();
        assert_eq!(reader.news(), facts(0..1));
        writer.add(&facts(2..3), Moment(0)).unwrap();
        assert_eq!(reader.news(), facts(2..3));
    }
}
