//! The results of a batch, as the one process that runs it adds to them. All of this blocks.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::time::{Duration, Instant, SystemTime};

use tether_core::{Result, private};

use crate::batch::{REQUESTS, RESULTS};
use crate::lines::{Lines, cannot};
use crate::{Batch, ItemResult, Outcome, Status};

/// The runner holds a lock on this file, which the system releases even after a kill.
const OWNER: &str = "owner.lock";
/// How far the stored status may be behind. The results are what counts.
const STATUS_TIME: Duration = Duration::from_millis(250);

pub(crate) struct Journal {
    pub(crate) status: Status,
    batch: Batch,
    results: File,
    /// When the status was last stored, and whether it is still the same.
    stored_at: Instant,
    is_stored: bool,
    _owner: File,
}

impl Journal {
    /// The journal and the ids that have a result, unless another process runs the batch.
    pub(crate) fn claim(batch: &Batch) -> Result<Option<(Self, HashSet<String>)>> {
        let (lock, path) = (batch.file(OWNER), batch.file(RESULTS));
        let owner = private::open(&lock, File::options().create(true).write(true))
            .map_err(cannot("write", &lock))?;
        match owner.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked.map_err(|error| cannot("lock", &lock)(error.into()))?,
        }
        let results = private::open(&path, File::options().create(true).append(true))
            .map_err(cannot("write", &path))?;
        let mut status = Status {
            counts: Default::default(),
            usage: Default::default(),
            ..batch.read_status()?
        };
        let (mut lines, mut ended, mut length) = (Lines::open(&path)?, HashSet::new(), 0);
        // A kill can have cut the last line short.
        while let Some(line) = lines.next_line()?.filter(|line| line.ends_with(b"\n")) {
            let ItemResult { custom_id, result } =
                serde_json::from_slice(&line).map_err(|it| lines.fault(it))?;
            status.count(&result);
            ended.insert(custom_id);
            length += line.len() as u64;
        }
        // Windows cuts no file that is open for appending.
        File::options()
            .write(true)
            .open(&path)
            .and_then(|it| it.set_len(length))
            .map_err(cannot("write", &path))?;
        let batch = batch.clone();
        Ok(Some((
            Self {
                status,
                batch,
                results,
                stored_at: Instant::now(),
                is_stored: false,
                _owner: owner,
            },
            ended,
        )))
    }

    pub(crate) fn add(&mut self, result: &ItemResult) -> Result<()> {
        let write = |mut file: &File| {
            let mut line = serde_json::to_vec(result)?;
            line.push(b'\n');
            file.write_all(&line)?;
            // Only a reply is paid for, and worth the wait for the disk.
            if matches!(result.result, Outcome::Succeeded { .. }) {
                file.sync_data()
            } else {
                Ok(())
            }
        };
        write(&self.results).map_err(cannot("write", &self.batch.file(RESULTS)))?;
        self.status.count(&result.result);
        self.is_stored = false;
        self.store_status()
    }

    /// Stores a status that has changed, unless that has just been done.
    pub(crate) fn store_status(&mut self) -> Result<()> {
        if !self.is_stored && self.stored_at.elapsed() >= STATUS_TIME {
            self.batch.write_status(&self.status)?;
            (self.stored_at, self.is_stored) = (Instant::now(), true);
        }
        Ok(())
    }

    /// Ends the batch, once every item has its result.
    pub(crate) fn end(&mut self) -> Result<()> {
        self.results.sync_data().map_err(cannot("write", &self.batch.file(RESULTS)))?;
        self.status.ended_at.get_or_insert_with(SystemTime::now);
        self.batch.write_status(&self.status)?;
        fs::remove_file(self.batch.file(REQUESTS)).ok();
        Ok(())
    }
}
