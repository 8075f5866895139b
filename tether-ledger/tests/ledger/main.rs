//! The ledger, on real files and between real processes.
#![allow(clippy::unwrap_used)]

mod format;
mod losses;
mod rows;
mod sharing;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;
use tether_core::{Message, ProcessId, Record, Request, Tether};
use tether_ledger::row::{Entry, Row};
use tether_ledger::{FILE_NAME, Line, Reader, Summary};
use tether_testkit::MemoryBackend;

fn scratch() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join(FILE_NAME);
    (folder, path)
}

fn lines(path: &Path) -> Vec<Line> {
    Reader::open(path).unwrap().map(Result::unwrap).collect()
}

/// Every line, each of which must be a row.
fn rows(path: &Path) -> Vec<Row> {
    let row = |line| match line {
        Line::Row(row) => row,
        other => panic!("not a row: {other:?}"),
    };
    lines(path).into_iter().map(row).collect()
}

fn summary(path: &Path) -> Summary {
    Summary::read(Reader::open(path).unwrap(), None).unwrap()
}

/// A maker of request records that carry a number. Only core can construct the first.
async fn numbered_requests() -> impl Fn(u64) -> Record {
    let seen = Arc::new(Mutex::new(None));
    let keep = seen.clone();
    let observer = move |record: &Record| {
        if let Record::Request(request) = record {
            *keep.lock().unwrap() = Some(request.clone());
        }
    };
    let tether = Tether::builder(MemoryBackend::new()).observer(observer).build();
    tether.complete(Request::new("sonnet", [Message::user("Hello")])).await.unwrap();
    tether.shutdown().await;
    let request = seen.lock().unwrap().take().unwrap();
    move |number| {
        let mut request = request.clone();
        request.process = ProcessId(number);
        Record::Request(request)
    }
}

fn number(row: &Row) -> u64 {
    match &row.entry {
        Entry::Request(request) => request.process,
        other => panic!("not a request: {other:?}"),
    }
}
