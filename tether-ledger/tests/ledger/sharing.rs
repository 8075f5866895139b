use std::collections::HashMap;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use tether_core::{Observer, private};
use tether_ledger::row::Row;
use tether_ledger::{Ledger, Reader};
use tokio::runtime::Builder;

use crate::{number, numbered_requests, rows, scratch};

const WRITERS: usize = 4;
const ROWS_EACH: u64 = 150;
/// Four files of this size hold all those rows, and three do not.
const MAX_BYTES: u64 = 62_000;

/// Makes a run of the test below one of its writers.
const WRITE_TO: &str = "TETHER_TEST_WRITE_TO";

async fn write(ledger: Ledger, numbers: std::ops::Range<u64>) {
    let request = numbered_requests().await;
    for number in numbers {
        ledger.observe(&request(number));
        ledger.flush().await;
    }
    assert_eq!(ledger.dropped(), 0);
}

/// The number of rows of each run, which must have come in order and without a gap.
fn counts(rows: &[Row]) -> Vec<u64> {
    let mut counts = HashMap::new();
    for row in rows {
        let count = counts.entry(&row.run).or_insert(0);
        assert_eq!(number(row), *count);
        *count += 1;
    }
    counts.into_values().collect()
}

fn sizes(path: &Path) -> Vec<u64> {
    let files = fs::read_dir(path.parent().unwrap()).unwrap().map(|file| file.unwrap().path());
    let ledgers = files.filter(|file| file.extension().unwrap() != "lock");
    ledgers.map(|file| file.metadata().unwrap().len()).collect()
}

#[tokio::test]
async fn processes_share_and_rotate_a_ledger_while_it_is_read() {
    if let Some(path) = env::var_os(WRITE_TO) {
        return write(Ledger::new(path).project("/app").rotate_at(MAX_BYTES), 0..ROWS_EACH).await;
    }
    let (_folder, path) = scratch();
    let start = |_| {
        let mut writer = Command::new(env::current_exe().unwrap());
        writer.arg("processes_share_and_rotate").env(WRITE_TO, &path);
        writer.stdout(Stdio::null()).spawn().unwrap()
    };
    let mut writers: Vec<Child> = (0..WRITERS).map(start).collect();
    while writers.iter_mut().any(|writer| writer.try_wait().unwrap().is_none()) {
        counts(&rows(&path));
    }

    assert!(writers.iter_mut().all(|writer| writer.wait().unwrap().success()));
    assert_eq!(counts(&rows(&path)), [ROWS_EACH; WRITERS]);
    let sizes = sizes(&path);
    assert!(sizes.len() == 4 && sizes.iter().all(|size| *size <= MAX_BYTES), "{sizes:?}");
}

#[tokio::test]
async fn the_oldest_rows_go_but_not_from_under_a_reader() {
    let (_folder, path) = scratch();
    let ledger = Ledger::new(&path).rotate_at(1);
    write(ledger.clone(), 0..3).await;
    let (before, reader) = (crate::lines(&path), Reader::open(&path).unwrap());
    write(ledger, 3..10).await;

    assert_eq!(reader.map(Result::unwrap).collect::<Vec<_>>(), before);
    assert_eq!(rows(&path).iter().map(number).collect::<Vec<_>>(), [6, 7, 8, 9]);
    assert_eq!(sizes(&path).len(), 4);
}

#[tokio::test]
async fn a_user_may_delete_any_file_at_any_time() {
    let (folder, path) = scratch();
    let ledger = Ledger::new(&path).rotate_at(1);
    write(ledger.clone(), 0..3).await;
    fs::remove_file(path.with_added_extension("1")).unwrap();
    write(ledger.clone(), 3..4).await;
    assert_eq!(rows(&path).iter().map(number).collect::<Vec<_>>(), [0, 2, 3]);

    fs::remove_dir_all(&folder).unwrap();
    write(ledger, 4..5).await;
    assert_eq!(rows(&path).iter().map(number).collect::<Vec<_>>(), [4]);
}

#[cfg(unix)]
#[tokio::test]
async fn the_target_of_a_link_keeps_its_mode() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use tether_core::{Message, Request, Tether};
    use tether_testkit::MemoryBackend;

    let (folder, path) = scratch();
    let target = folder.path().join("shared.jsonl");
    std::fs::File::create(&target)
        .unwrap()
        .set_permissions(PermissionsExt::from_mode(0o640))
        .unwrap();
    symlink(&target, &path).unwrap();
    let tether = Tether::builder(MemoryBackend::new()).observer(Ledger::new(&path)).build();
    tether.complete(Request::new("sonnet", [Message::user("Hi.")])).await.unwrap();
    tether.shutdown().await;
    let file = target.metadata().unwrap();
    assert_eq!((file.permissions().mode() & 0o777, file.len() > 0), (0o640, true));
}

#[test]
fn a_runtime_ends_only_after_its_rows_though_another_thread_has_started_the_writer() {
    let ((_folder, path), runtime) =
        (scratch(), Builder::new_current_thread().enable_all().build());
    let (ledger, runtime) = (Ledger::new(&path), runtime.unwrap());
    let (request, lock) = (runtime.block_on(numbered_requests()), private::lock(&path).unwrap());
    ledger.observe(&request(0));
    runtime.block_on(async { ledger.observe(&request(1)) });
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(50));
        drop(lock);
    });
    drop(runtime);
    assert_eq!(counts(&rows(&path)), [2]);
}
