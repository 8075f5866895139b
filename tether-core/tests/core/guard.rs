//! The overage guard.

use std::sync::{Arc, Mutex, mpsc};
use std::time::SystemTime;
use std::{fs, io};

use serde_json::Value;
use tether_core::guard::{FileStore, GuardStore, Standing};
use tether_core::{Allowance, AllowanceStatus, ErrorKind, NoticeKind, Window, clock};
use tether_testkit::Answer;
use tether_testkit::sandbox::eventually;
use tokio::time::timeout;

use crate::rig::*;

const VERSION_1: &str = include_str!("fixtures/allowance-v1.json");

async fn told(rig: &Rig, allowance: Allowance) -> Chat {
    rig.started("go", Answer::text("ok").allowance(allowance)).await
}

fn using(share: f64, reset: SystemTime) -> Allowance {
    let mut allowance = Allowance::new(AllowanceStatus::Allowed);
    allowance.windows = vec![
        Window::new("five_hour", None, None),
        Window::new("seven_day", Some(share), Some(reset)),
    ];
    allowance
}

#[tokio::test(start_paused = true)]
async fn overage_is_paid_once_and_then_refused_also_for_tool_results() {
    let (rig, reset) = (Rig::new(), hours_from_now(2));
    rig.backend.push(call("a").allowance(overage(reset)));
    let mut chat = rig.chat();
    assert_eq!(notices(&chat.go_on().await), [NoticeKind::Overage]);
    for error in [chat.fail().await, rig.chat().fail().await] {
        assert_eq!((error.kind(), error.resets_at()), (ErrorKind::Overage, Some(reset)));
        assert!(!error.is_retryable());
        for part in ["last reply was billed", "was not sent", "resets in", "allow overage"] {
            assert!(error.to_string().contains(part), "{error}");
        }
    }
    assert_eq!((rig.requests(), rig.backend.launches().len(), rig.backend.alive()), (1, 1, 1));
}

#[tokio::test(start_paused = true)]
async fn overage_can_be_allowed() {
    let rig = Rig::with(|builder| builder.allow_overage(true));
    let reply = told(&rig, overage(hours_from_now(2))).await.go_on().await;
    assert_eq!((route(&reply), notices(&reply)), (APPEND, vec![NoticeKind::Overage]));
}

#[tokio::test(start_paused = true)]
async fn a_report_that_comes_while_a_call_is_staged_still_stops_its_request() {
    let rig = Rig::with(|builder| builder.idle_timeout(MINUTE));
    rig.once(Trick::KeepReporter);
    let mut chat = rig.idle("go").await;
    rig.once(Trick::HangInStage);
    let mut turn = rig.tether.stream(chat.next_request());
    assert!(timeout(SECOND, turn.next()).await.is_err());
    rig.reporter().allowance(overage(hours_from_now(2))).await;
    assert_eq!(turn.finish().await.unwrap_err().kind(), ErrorKind::Overage);
    assert_eq!(rig.requests(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_latch_holds_until_the_reset_whatever_is_reported_later() {
    let rig = Rig::new();
    rig.once(Trick::KeepReporter);
    let mut chat = rig.idle("go").await;

    let (reporter, reset) = (rig.reporter(), hours_from_now(2));
    reporter.allowance(overage(reset)).await;
    reporter.allowance(Allowance::new(AllowanceStatus::Allowed)).await;
    assert_eq!(chat.fail().await.kind(), ErrorKind::Overage);
    let standing = rig.tether.standing(None).await.unwrap();
    assert_eq!([reset - SECOND, reset].map(|now| standing.overage_at(now)), [Some(reset), None]);
}

#[tokio::test(start_paused = true)]
async fn overage_with_no_reset_is_latched_for_the_shortest_window() {
    let mut report = overage(SystemTime::now());
    report.resets_at = None;
    let until = report.observed_at.unwrap() + HOUR * 5;
    assert_eq!(told(&Rig::new(), report).await.fail().await.resets_at(), Some(until));
}

#[tokio::test(start_paused = true)]
async fn the_latch_reaches_other_instances_and_outlasts_a_restart() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("new");
    let (first, second) = (Rig::with_state_in(&folder), Rig::with_state_in(&folder));
    let mut running = second.in_a_tool("other").await;
    told(&first, overage(hours_from_now(2))).await;
    drop(first);
    assert_eq!(running.fail().await.kind(), ErrorKind::Overage);
    assert_eq!(Rig::with_state_in(&folder).chat().fail().await.kind(), ErrorKind::Overage);

    #[cfg(unix)]
    for (path, mode) in [(folder.join(FileStore::FILE_NAME), 0o600), (folder, 0o700)] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, mode);
    }
}

#[test]
fn updates_from_many_threads_lose_nothing() {
    let home = tempfile::tempdir().unwrap();
    let store = FileStore::new(home.path().join(FileStore::FILE_NAME));
    let add = |standing: &mut Standing| {
        standing.overage_until =
            clock::from_unix(standing.overage_until.map_or(0, clock::to_unix) + 1);
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..10).for_each(|_| store.update("a", &add).unwrap()));
        }
    });
    assert_eq!(store.load("a").unwrap().overage_until, clock::from_unix(40));
}

#[tokio::test(start_paused = true)]
async fn version_1_is_read_as_saved_anywhere_and_kept_whole() {
    for text in [VERSION_1.to_owned(), format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"))] {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join(FileStore::FILE_NAME);
        fs::write(&path, text).unwrap();
        let error = Rig::with_state_in(home.path()).chat().fail().await;
        assert_eq!(error.resets_at(), clock::from_unix(4_102_444_800));

        FileStore::new(&path).update("default", &|_| ()).unwrap();
        let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        let stored = parse(&fs::read_to_string(&path).unwrap());
        assert_eq!(
            (&stored["version"], &stored["accounts"]),
            (&2.into(), &parse(VERSION_1)["accounts"])
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_file_that_cannot_be_read_refuses_calls_and_is_left_alone() {
    for (text, fault) in [("{", "is broken"), (r#"{"version": 3}"#, "needs a newer tether")] {
        let home = tempfile::tempdir().unwrap();
        let (path, rig) = (home.path().join(FileStore::FILE_NAME), Rig::with_state_in(home.path()));
        fs::write(&path, text).unwrap();
        let error = rig.chat().fail().await;
        assert_eq!((error.kind(), rig.requests()), (ErrorKind::Config, 0));
        for part in [path.to_str().unwrap(), fault] {
            assert!(error.to_string().contains(part), "{error}");
        }
        assert!(FileStore::new(&path).update("default", &|_| ()).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

/// A host's store for one account. `None` cannot be written.
#[derive(Debug, Clone)]
struct HostStore(Option<Arc<Mutex<Standing>>>);

impl GuardStore for HostStore {
    fn load(&self, _: &str) -> io::Result<Standing> {
        Ok(self.0.as_ref().map(|kept| kept.lock().unwrap().clone()).unwrap_or_default())
    }

    fn update(&self, _: &str, change: &dyn Fn(&mut Standing)) -> io::Result<()> {
        change(&mut self.0.as_ref().ok_or(io::ErrorKind::StorageFull)?.lock().unwrap());
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_can_supply_the_store() {
    let store = HostStore(Some(Arc::default()));
    let [first, second] = [(); 2].map(|()| Rig::with(|builder| builder.guard_store(store.clone())));
    told(&first, overage(hours_from_now(2))).await;
    assert_eq!(second.chat().fail().await.kind(), ErrorKind::Overage);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_cannot_be_written_loses_neither_the_reply_nor_the_latch() {
    let rig = Rig::with(|builder| builder.guard_store(HostStore(None)));
    rig.backend.push(Answer::text("ok").allowance(overage(hours_from_now(2))));
    let mut chat = rig.chat();
    assert_eq!(notices(&chat.go_on().await), [NoticeKind::Overage, NoticeKind::GuardImpaired]);
    assert_eq!(chat.fail().await.kind(), ErrorKind::Overage);
    rig.tether.reset_allowance(None).await.unwrap_err();
    assert_eq!(chat.fail().await.kind(), ErrorKind::Overage);
}

/// Its first update begins only once the sender of this channel is dropped.
#[derive(Debug, Clone)]
struct LateStore(HostStore, Arc<Mutex<Option<mpsc::Receiver<()>>>>);

impl GuardStore for LateStore {
    fn load(&self, account: &str) -> io::Result<Standing> {
        self.0.load(account)
    }

    fn update(&self, account: &str, change: &dyn Fn(&mut Standing)) -> io::Result<()> {
        let gate = self.1.lock().unwrap().take();
        gate.into_iter().flatten().for_each(drop);
        self.0.update(account, change)
    }
}

#[tokio::test]
async fn a_save_that_a_reset_has_overtaken_does_not_latch_again() {
    let (open, gate) = mpsc::channel();
    let store = LateStore(HostStore(Some(Arc::default())), Arc::new(Mutex::new(Some(gate))));
    let rig = Rig::with(|builder| builder.guard_store(store.clone()));
    let reset = async {
        assert!(eventually(|| store.1.lock().unwrap().is_none()).await);
        rig.tether.reset_allowance(None).await.unwrap();
        drop(open);
    };
    let (mut chat, ()) = tokio::join!(told(&rig, overage(hours_from_now(2))), reset);
    assert_eq!(store.load("default").unwrap(), Standing::default());
    chat.go_on().await;
}

#[tokio::test(start_paused = true)]
async fn a_threshold_stops_calls_until_its_window_resets() {
    let rig = Rig::with(|builder| builder.stop_at_utilization(0.9).allow_overage(true));
    let reset = hours_from_now(30);
    let mut chat = told(&rig, using(0.89, reset)).await;
    for report in [using(0.95, SystemTime::now() - SECOND), using(0.9, reset)] {
        rig.backend.push(Answer::text("ok").allowance(report));
        chat.go_on().await;
    }
    let error = chat.fail().await;
    assert_eq!((error.kind(), error.resets_at()), (ErrorKind::UsageLimit, Some(reset)));
    assert!(error.to_string().contains("90% of its seven_day window"), "{error}");
    assert_eq!(rig.requests(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_threshold_that_could_never_stop_a_call_is_refused() {
    for share in [80.0, f64::NAN] {
        let error = Rig::with(|builder| builder.stop_at_utilization(share)).chat().fail().await;
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains("from 0 to 1"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_allowance_can_be_read() {
    let rig = Rig::new();
    assert_eq!(rig.tether.allowance(None).await.unwrap(), None);
    let report = using(0.5, hours_from_now(1));
    told(&rig, report.clone()).await;
    let mut read = rig.tether.allowance(None).await.unwrap().unwrap();
    assert!(read.requested_at.take() >= report.observed_at);
    assert_eq!(read, report);
}

#[test]
fn headers_and_age_hold_what_is_known_and_never_a_zero_for_the_rest() {
    let headers = |allowance: &Allowance| -> Vec<_> {
        let short =
            |name: &str| name.strip_prefix("anthropic-ratelimit-unified-").unwrap().to_owned();
        allowance
            .headers()
            .iter()
            .map(|(name, value)| format!("{}: {value}", short(name)))
            .collect()
    };
    let bare: Allowance =
        serde_json::from_str(r#"{"status": "allowed", "using_overage": false}"#).unwrap();
    assert_eq!((bare.utilization, bare.resets_at, bare.age()), (None, None, None));
    assert_eq!(headers(&bare), ["status: allowed"]);

    let mut full = overage(clock::from_unix(99).unwrap());
    full.utilization = Some(1.0);
    full.windows.push(Window::new("seven_day", Some(0.25), None));
    full.observed_at = Some(SystemTime::now() - HOUR);
    assert!(full.age().unwrap() >= HOUR);
    let expected = [
        "status: rejected",
        "representative-claim: five_hour",
        "reset: 99",
        "overage-status: allowed",
        "7d-utilization: 0.25",
        "5h-utilization: 1",
        "5h-reset: 99",
    ];
    assert_eq!(headers(&full), expected);
}
