//! Batches on the backend that runs in memory. The program's tests kill one, and fill a window.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tempfile::TempDir;
use tether_batch::{
    Again, Batch, Batches, Counts, Item, MAX_BYTES, MAX_ITEMS, Outcome, Runner, read_items,
};
use tether_core::{Error, ErrorKind, Message, Request, Tether};
use tether_testkit::{Answer, MemoryBackend};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
const FIXTURE_ID: &str = "msgbatch_0123456789abcdef0123456789abcdef";

struct Rig {
    folder: TempDir,
    backend: MemoryBackend,
    batches: Batches,
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            batches: Batches::new(folder.path().join("batches")),
            backend: MemoryBackend::new(),
            folder,
        }
    }

    fn runner(&self) -> Runner {
        Runner::new(Tether::new(self.backend.clone()))
    }

    async fn numbered(&self, items: usize) -> Batch {
        self.batches.create((0..items).map(|it| item(it, &[&it.to_string()]))).await.unwrap()
    }

    async fn read_file(&self, text: impl AsRef<[u8]>) -> tether_core::Result<Batch> {
        let path = self.folder.path().join("items.jsonl");
        fs::write(&path, text).unwrap();
        self.batches.create_or_resume(read_items(&path)).await
    }

    /// The stored batch of format 1, as if it had been made so many days ago.
    fn fixture(&self, days: u64) -> PathBuf {
        let folder = self.folder.path().join("batches").join(FIXTURE_ID);
        fs::create_dir_all(&folder).unwrap();
        for file in fs::read_dir(FIXTURE).unwrap().flatten() {
            fs::copy(file.path(), folder.join(file.file_name())).unwrap();
        }
        let mut status: Value =
            fs::read_to_string(folder.join("batch.json")).unwrap().parse().unwrap();
        let then = SystemTime::now() - Duration::from_hours(24 * days);
        status["created_at"]["secs_since_epoch"] = tether_core::clock::to_unix(then).into();
        fs::write(folder.join("batch.json"), status.to_string()).unwrap();
        folder
    }
}

fn item(id: usize, blocks: &[&str]) -> tether_core::Result<Item> {
    let message =
        blocks[1..].iter().fold(Message::user(blocks[0]), |message, it| message.with(*it));
    Item::new(id.to_string(), &Request::new("sonnet", [message]))
}

fn failure(kind: ErrorKind) -> Answer {
    Answer::error(Error::new(kind, "No."))
}

fn line(id: &str) -> String {
    let params = r#"{"model":"sonnet","messages":[{"role":"user","content":"é"}]}"#;
    format!(r#"{{"custom_id":"{id}","params":{params}}}"#)
}

/// Each result as its id and its type.
async fn outcomes(batch: &Batch) -> Vec<String> {
    let (mut results, mut all) = (batch.results().await.unwrap(), Vec::new());
    while let Some(it) = results.next().await.unwrap() {
        assert_eq!(it.message().is_some(), matches!(it.result, Outcome::Succeeded { .. }));
        all.push(format!("{} {}", it.custom_id, json!(it.result)["type"].as_str().unwrap()));
    }
    all
}

#[tokio::test]
async fn items_that_share_a_prefix_follow_each_other() {
    let rig = Rig::new();
    let items = (0..12).map(|it| item(it, &["Rules", ["A", "B", "C"][it % 3], &it.to_string()]));
    let batch = rig.batches.create(items).await.unwrap();
    rig.runner().parallel(1).run(&batch, |_| {}).await.unwrap();
    let document =
        |outcome: &String| outcome.split(' ').next().unwrap().parse::<usize>().unwrap() % 3;
    let mut documents: Vec<_> = outcomes(&batch).await.iter().map(document).collect();
    documents.dedup();
    assert_eq!(documents.len(), 3);
}

#[tokio::test]
async fn two_hosts_send_each_item_once() {
    let rig = Rig::new();
    let (batch, [one, other]) = (rig.numbered(40).await, [rig.runner(), rig.runner()]);
    let (first, second) =
        tokio::try_join!(one.run(&batch, |_| {}), other.run(&batch, |_| {})).unwrap();
    assert_eq!((first.counts.succeeded, &first), (40, &second));
    assert_eq!((rig.backend.requests().len(), outcomes(&batch).await.len()), (40, 40));
}

#[tokio::test]
async fn a_failure_costs_its_item_unless_every_item_would_have_it() {
    let rig = Rig::new();
    let (batch, runner) = (rig.numbered(4).await, rig.runner().parallel(1));
    let broken = Answer::text("Half").then_fail(Error::new(ErrorKind::Upstream, "It broke off."));
    rig.backend.script([
        failure(ErrorKind::Overloaded),
        Answer::text("ok"),
        failure(ErrorKind::InvalidRequest),
        broken,
        failure(ErrorKind::SignedOut),
    ]);
    assert_eq!(runner.run(&batch, |_| {}).await.unwrap_err().kind(), ErrorKind::SignedOut);
    runner.run(&batch, |_| {}).await.unwrap();
    assert_eq!(outcomes(&batch).await, ["0 succeeded", "1 errored", "2 errored", "3 succeeded"]);
    assert_eq!(rig.backend.requests().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_is_not_an_items_own_fails_none() {
    for kind in
        [ErrorKind::Forbidden, ErrorKind::Overloaded, ErrorKind::Timeout, ErrorKind::Upstream]
    {
        let rig = Rig::new();
        let (batch, runner) = (rig.numbered(3).await, rig.runner().parallel(1));
        let tries = match kind {
            ErrorKind::Forbidden => 1,
            ErrorKind::Overloaded => 60,
            ErrorKind::Timeout => 3,
            _ => 3 * 60,
        };
        rig.backend.script((0..tries).map(|_| failure(kind)));
        assert_eq!(runner.run(&batch, |_| {}).await.unwrap_err().kind(), kind);
        assert_eq!(batch.status().await.unwrap().counts.sum(), 0);
        assert_eq!(runner.run(&batch, |_| {}).await.unwrap().counts.succeeded, 3);
    }
}

#[tokio::test(start_paused = true)]
async fn an_item_that_always_stalls_blocks_no_other_and_not_the_end() {
    for stalling in ["0", "2"] {
        let rig = Rig::new();
        let (batch, runner) = (rig.numbered(3).await, rig.runner().parallel(1));
        rig.backend.respond_with(move |request| match request.messages[0].text() == stalling {
            true => failure(ErrorKind::Timeout),
            false => Answer::text("ok"),
        });
        runner.run(&batch, |_| {}).await.ok();
        let counts = runner.run(&batch, |_| {}).await.unwrap().counts;
        assert_eq!((counts.succeeded, counts.errored, rig.backend.requests().len()), (2, 1, 4));
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_row_of_items_that_stall_is_no_outage() {
    for parallel in [1, 4, 16] {
        let rig = Rig::new();
        let items = (0..60).map(|it| item(it, &[if it < 20 { "Stall" } else { "Hi" }]));
        let batch = rig.batches.create(items).await.unwrap();
        rig.backend.respond_with(|request| match request.messages[0].text() == "Stall" {
            true => failure(ErrorKind::Timeout),
            false => Answer::text("ok"),
        });
        let counts = rig.runner().parallel(parallel).run(&batch, |_| {}).await.unwrap().counts;
        assert_eq!((counts.succeeded, counts.errored), (40, 20));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stall_of_every_item_stops_a_large_batch_soon() {
    let rig = Rig::new();
    let (batch, runner) = (rig.numbered(60).await, rig.runner().parallel(1));
    rig.backend.respond_with(|_| failure(ErrorKind::Timeout));
    for requests in [9, 18] {
        assert_eq!(runner.run(&batch, |_| {}).await.unwrap_err().kind(), ErrorKind::Timeout);
        let ended = batch.status().await.unwrap().counts.sum();
        assert_eq!((ended, rig.backend.requests().len()), (0, requests));
    }
}

#[tokio::test]
async fn a_changed_file_is_refused_while_the_old_one_runs_and_then_keeps_its_account() {
    let rig = Rig::new();
    let [old, new] = [2, 3].map(|count| (0..count).map(|it| item(it, &["Hi"])));
    let batch = rig.batches.clone().account("default").create_or_resume(old).await.unwrap();
    rig.backend.script([Answer::text("ok"), Answer::hang()]);
    let (runner, change) = (rig.runner().parallel(1), async {
        rig.backend.wait_for_requests(2).await;
        rig.batches.create_or_resume(new.clone()).await.unwrap_err().to_string()
    });
    tokio::select! {
        ended = runner.run(&batch, |_| {}) => panic!("{ended:?}"),
        refusal = change => assert!(refusal.contains("another program is sending"), "{refusal}"),
    }
    batch.cancel().await.unwrap();
    runner.run(&batch, |_| {}).await.unwrap();
    let status = rig.batches.resume(new, Again::Unlucky).await.unwrap().status;
    assert_eq!((status.counts.succeeded, status.account.as_deref()), (1, Some("default")));
}

#[tokio::test]
async fn a_fresh_run_that_was_stopped_goes_on_and_takes_no_old_result() {
    for again in [Again::All, Again::Unlucky] {
        let rig = Rig::new();
        let (runner, items) =
            (rig.runner().parallel(1), (0..3).map(|it| item(it, &[&it.to_string()])));
        runner.run(&rig.numbered(3).await, |_| {}).await.unwrap();
        let fresh = rig.batches.resume(items.clone(), Again::All).await.unwrap().batch;
        runner.run_until(&fresh, async {}, |_| {}).await.unwrap();
        assert_eq!(rig.batches.resume(items, again).await.unwrap().status.counts.sum(), 1);
    }
}

#[tokio::test]
async fn a_failure_that_was_kept_is_told_once() {
    let rig = Rig::new();
    let (path, kept) =
        (rig.fixture(1).join("failure.json"), r#"{"kind":"forbidden","message":"No."}"#);
    let batch = rig.batches.get(FIXTURE_ID).await.unwrap().unwrap();
    batch.keep_failure(&Error::new(ErrorKind::Forbidden, "No.")).await.unwrap();
    assert_eq!(fs::read_to_string(path).unwrap(), kept);
    assert_eq!(batch.take_failure().await.unwrap_err().kind(), ErrorKind::Forbidden);
    batch.take_failure().await.unwrap();
}

#[tokio::test]
async fn only_what_is_new_changed_or_unlucky_is_sent_again() {
    let rig = Rig::new();
    let sent = async |words: &'static [&'static str], again| {
        let items = words.iter().enumerate().map(|(id, word)| item(id, &[word]));
        let (resumed, before) =
            (rig.batches.resume(items, again).await.unwrap(), rig.backend.requests().len());
        let status = rig.runner().parallel(1).run(&resumed.batch, |_| {}).await.unwrap();
        let sent = rig.backend.requests().len() - before;
        assert_eq!(
            (status.counts.sum(), resumed.status.counts.sum() + sent),
            (words.len(), words.len())
        );
        (sent, resumed.repeated)
    };
    let broken = Answer::text("Half").then_fail(Error::new(ErrorKind::Upstream, "It broke off."));
    rig.backend.script([failure(ErrorKind::InvalidRequest), broken]);
    assert_eq!(sent(&["a", "b", "c", "d"], Again::Unlucky).await, (4, 0));
    assert_eq!(sent(&["a", "b", "c", "d"], Again::Unlucky).await, (1, 1));
    assert_eq!(sent(&["a", "b", "c", "d"], Again::Unlucky).await, (0, 0));
    assert_eq!(sent(&["a", "b", "c", "d"], Again::Failed).await, (1, 1));
    assert_eq!(sent(&["a", "b", "changed", "d", "new"], Again::Unlucky).await, (2, 0));
    assert_eq!(sent(&["a", "b"], Again::Unlucky).await, (0, 0));
    assert_eq!(sent(&["a", "b", "c", "d"], Again::All).await, (4, 4));
}

#[tokio::test]
async fn damage_costs_only_what_it_has_hit() {
    let (rig, text) = (Rig::new(), ["a", "b", "c"].map(line).join("\n"));
    let id = rig.runner().run(&rig.read_file(&text).await.unwrap(), |_| {}).await.unwrap().id;
    let folder = rig.folder.path().join("batches").join(id);
    let results = fs::read_to_string(folder.join("results.jsonl")).unwrap();
    fs::write(folder.join("results.jsonl"), results.replacen("succeeded", "\"", 1)).unwrap();
    fs::write(folder.join("batch.json"), "{").unwrap();
    rig.numbered(1).await;
    assert_eq!(rig.batches.list().await.unwrap().len(), 1);
    let status = rig.runner().run(&rig.read_file(&text).await.unwrap(), |_| {}).await.unwrap();
    assert_eq!((status.counts.succeeded, rig.backend.requests().len()), (3, 4));
}

#[tokio::test]
async fn runs_that_leave_at_once_add_up_and_pay_once() {
    let rig = Rig::new();
    let (batch, runner) = (rig.numbered(5).await, rig.runner().parallel(2));
    for ended in [2, 4, 5] {
        let status = runner.run_until(&batch, async {}, |_| {}).await.unwrap();
        assert_eq!((status.counts.succeeded, rig.backend.requests().len()), (ended, ended));
        assert_eq!(status.ended_at.is_some(), ended == 5);
    }
}

#[tokio::test]
async fn as_on_the_api_a_submitted_item_that_is_wrong_fails_alone() {
    let rig = Rig::new();
    let wrong = Item::new("1", &Request::new("sonnet", []));
    let batch = rig.batches.submit([item(0, &["Hi"]), wrong]).await.unwrap();
    let counts = rig.runner().run(&batch, |_| {}).await.unwrap().counts;
    assert_eq!((counts.succeeded, counts.errored, rig.backend.requests().len()), (1, 1, 1));
}

#[tokio::test]
async fn a_cancel_ends_the_wait_for_a_reset() {
    let rig = Rig::new();
    let (batch, runner) = (rig.numbered(3).await, rig.runner().parallel(1));
    let limit = Error::new(ErrorKind::UsageLimit, "Full.")
        .with_reset(SystemTime::now() + Duration::from_hours(1));
    rig.backend.script([Answer::text("ok"), Answer::error(limit)]);
    let cancel = async {
        rig.backend.wait_for_requests(2).await;
        batch.cancel().await
    };
    tokio::try_join!(runner.run(&batch, |_| {}), cancel).unwrap();
    assert_eq!(outcomes(&batch).await, ["0 succeeded", "1 canceled", "2 canceled"]);
    assert_eq!(rig.backend.requests().len(), 2);
}

#[tokio::test]
async fn a_familys_full_week_holds_only_its_own_items() {
    for full in ["opus", "sonnet"] {
        let rig = Rig::new();
        let items = (0..6).map(|it| {
            let model = ["opus", "sonnet"][it % 2];
            Item::new(it.to_string(), &Request::new(model, [Message::user("Hi")]))
        });
        let (batch, runner) = (rig.batches.create(items).await.unwrap(), rig.runner().parallel(1));
        rig.backend.respond_with(move |request| {
            let reset = SystemTime::now() + Duration::from_hours(72);
            let limit = Error::new(ErrorKind::UsageLimit, "Full.").with_reset(reset);
            if request.setup.model.contains(full) {
                Answer::error(limit)
            } else {
                Answer::text("ok")
            }
        });
        let cancel = async {
            rig.backend.wait_for_requests(4).await;
            batch.cancel().await
        };
        let (status, ()) = tokio::try_join!(runner.run(&batch, |_| {}), cancel).unwrap();
        let Counts { succeeded, canceled, .. } = status.counts;
        assert_eq!((succeeded, canceled, rig.backend.requests().len()), (3, 3, 4));
    }
}

#[tokio::test]
async fn format_1_resumes_behind_a_torn_result_and_expires() {
    for (days, last) in [(14, "b succeeded"), (16, "b expired")] {
        let rig = Rig::new();
        let folder = rig.fixture(days);
        let batch = rig.batches.get(FIXTURE_ID).await.unwrap().unwrap();
        let status = rig.runner().run(&batch, |_| {}).await.unwrap();
        assert_eq!(outcomes(&batch).await, ["a succeeded", last]);
        assert!(status.usage.input >= 12 && !folder.join("requests.jsonl").exists());
        assert_eq!(rig.backend.requests().len(), usize::from(days == 14));
    }
    let rig = Rig::new();
    let folder = rig.fixture(30);
    rig.batches.sweep().await.unwrap();
    assert!(!folder.exists());
}

#[tokio::test]
async fn a_result_with_its_items_digest_serves_any_later_batch() {
    let rig = Rig::new();
    fs::copy(format!("{FIXTURE}-digests.jsonl"), rig.fixture(1).join("results.jsonl")).unwrap();
    let batch = rig.read_file(["a", "z"].map(line).join("\n")).await.unwrap();
    rig.runner().run(&batch, |_| {}).await.unwrap();
    let first = batch.results().await.unwrap().next().await.unwrap().unwrap();
    assert_eq!((first.message().unwrap().text().as_str(), first.notices.len()), ("Stored", 1));
    assert_eq!(rig.backend.requests().len(), 1);
}

#[tokio::test]
async fn a_file_is_the_same_batch_however_it_was_saved() {
    let (rig, [a, b]) = (Rig::new(), ["a", "b"].map(line));
    for text in
        [format!("{a}\n{b}\n"), format!("\u{feff}{a}\r\n\r\n  \r\n{b}"), format!("\n{a} \n{b}\n\n")]
    {
        rig.runner().run(&rig.read_file(text).await.unwrap(), |_| {}).await.unwrap();
    }
    assert_eq!((rig.batches.list().await.unwrap().len(), rig.backend.requests().len()), (1, 2));
}

#[tokio::test]
async fn a_bad_line_is_named_and_nothing_is_stored() {
    let (rig, a) = (Rig::new(), line("a"));
    let unanswerable = json!({"custom_id": "b", "params": {"model": "sonnet", "messages": []}});
    for (third, fault) in [
        (a.clone().into_bytes(), r#"line 1 has the id "a" too"#),
        (line("a b").into_bytes(), "1 to 64 letters"),
        (a[..30].into(), "at column 30"),
        (br#"{"custom_id": "b"}"#.into(), "`params`"),
        (br#"{"custom_id": "b", "params": {}}"#.into(), "no `model`"),
        (unanswerable.to_string().into_bytes(), "message"),
        (b"\xff\xfe{\0".into(), "UTF-8"),
    ] {
        let message =
            rig.read_file([a.as_bytes(), b"\n\n", &third].concat()).await.unwrap_err().to_string();
        assert!(message.contains("line 3") && message.contains(fault), "{message}");
    }
    assert!(rig.read_file("\n").await.unwrap_err().to_string().contains("no items"));
    assert_eq!(fs::read_dir(rig.folder.path().join("batches")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_batch_past_the_limits_is_refused() {
    let rig = Rig::new();
    let path = rig.folder.path().join("sparse.jsonl");
    fs::File::create(&path).unwrap().set_len(MAX_BYTES + 1).unwrap();
    let many = rig.batches.create((0..=MAX_ITEMS).map(|it| item(it, &["Hi"]))).await;
    for refusal in [rig.batches.create(read_items(&path)).await, many] {
        assert!(refusal.unwrap_err().to_string().contains("split it"));
    }
}

#[tokio::test]
async fn an_id_is_never_a_path_and_what_is_stored_is_private() {
    let rig = Rig::new();
    let batch = rig.numbered(1).await;
    let id = rig.runner().run(&batch, |_| {}).await.unwrap().id;
    assert!(rig.batches.get(&format!("{id}/../{id}")).await.unwrap().is_none());
    #[cfg(unix)]
    for file in fs::read_dir(rig.folder.path().join("batches").join(id)).unwrap().flatten() {
        let mode = std::os::unix::fs::PermissionsExt::mode(&file.metadata().unwrap().permissions());
        assert_eq!(mode & 0o777, 0o600, "{file:?}");
    }
}
