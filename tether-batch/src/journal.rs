//! The results of a batch, as the one process that runs it adds to them. All of this blocks.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::time::{Duration, Instant, SystemTime};

use tether_core::{Result, private};

use crate::batch::{REQUESTS, RESULTS};
use crate::item::StoredResult;
use crate::lines::{Lines, cannot};
use crate::{Batch, Outcome, Status};

/// How far the stored status may be behind. The results are what counts.
const STATUS_TIME: Duration = Duration::from_millis(250);
/// So many bytes of spaces follow the results, and results are written over them. A full disk thus shows
/// before an item is sent, and the replies that are under way can still be stored.
const ROOM: u64 = 512 << 10;

pub(crate) struct Journal {
    pub(crate) status: Status,
    batch: Batch,
    results: File,
    /// Where the results end, and where the room behind them does.
    length: u64,
    room_end: u64,
    /// When the status was last stored, and whether it is still the same.
    stored_at: Instant,
    is_stored: bool,
    _owner: File,
}

impl Journal {
    /// The journal and the ids that have a result, unless another process runs the batch.
    pub(crate) fn claim(batch: &Batch) -> Result<Option<(Self, HashSet<String>)>> {
        let Some(owner) = batch.own()? else { return Ok(None) };
        let path = batch.file(RESULTS);
        let results = private::open(&path, File::options().create(true).write(true));
        let results = results.map_err(cannot("write", &path))?;
        let mut status = batch.read_status()?.uncounted();
        status.account = batch.account.clone().or(status.account);
        let (mut lines, mut ended, mut length) = (Lines::open(&path)?, HashSet::new(), 0);
        // A kill can have cut the last line short. The item of a damaged line is sent again.
        while let Some(line) = lines.next_whole()? {
            length += line.len() as u64;
            if let Ok(result) = serde_json::from_slice::<StoredResult>(&line)
                && ended.insert(result.custom_id().to_owned())
            {
                status.count(result.outcome());
            }
        }
        results.set_len(length).map_err(cannot("write", &path))?;
        let (batch, stored_at) = (batch.clone(), Instant::now());
        let journal = Self {
            status,
            batch,
            results,
            length,
            room_end: length,
            stored_at,
            is_stored: false,
            _owner: owner,
        };
        Ok(Some((journal, ended)))
    }

    /// Makes sure that the next replies can be stored.
    pub(crate) fn make_room(&mut self) -> Result<()> {
        if self.room_end < self.length + ROOM / 2 {
            let start = self.room_end.max(self.length);
            self.write_at(start, &vec![b' '; ROOM as usize]).map_err(self.cannot_write())?;
            self.room_end = start + ROOM;
        }
        Ok(())
    }

    pub(crate) fn add(&mut self, result: &StoredResult) -> Result<()> {
        let line = result.to_line().map_err(self.cannot_write())?;
        self.write_at(self.length, &line).map_err(self.cannot_write())?;
        self.length += line.len() as u64;
        self.status.count(result.outcome());
        self.is_stored = false;
        // Only a reply is paid for, and worth the wait for the disk.
        if matches!(result.outcome(), Outcome::Succeeded { .. }) {
            self.results.sync_data().map_err(self.cannot_write())?;
        }
        self.make_room()?;
        self.store_status_in_time()
    }

    /// Stores a status that has changed, unless that has just been done.
    pub(crate) fn store_status_in_time(&mut self) -> Result<()> {
        if !self.is_stored && self.stored_at.elapsed() >= STATUS_TIME {
            self.batch.write_status(&self.status)?;
            (self.stored_at, self.is_stored) = (Instant::now(), true);
        }
        Ok(())
    }

    /// Leaves the batch to its next runner.
    pub(crate) fn close(&mut self) -> Result<()> {
        let closed = self.results.set_len(self.length).and_then(|()| self.results.sync_data());
        closed.map_err(self.cannot_write())?;
        self.batch.write_status(&self.status)
    }

    /// Ends the batch, once every item that could be read has its result.
    pub(crate) fn end(&mut self) -> Result<()> {
        self.status.counts.errored += self.status.items.saturating_sub(self.status.counts.sum());
        self.status.ended_at.get_or_insert_with(SystemTime::now);
        self.close()?;
        fs::remove_file(self.batch.file(REQUESTS)).ok();
        Ok(())
    }

    fn write_at(&self, start: u64, bytes: &[u8]) -> io::Result<()> {
        let mut file = &self.results;
        file.seek(SeekFrom::Start(start)).and_then(|_| file.write_all(bytes))
    }

    fn cannot_write(&self) -> impl Fn(io::Error) -> tether_core::Error + use<> {
        let path = self.batch.file(RESULTS);
        move |error| cannot("write", &path)(error)
    }
}
