//! What a latch covers, and for how long.

use std::sync::{Mutex, mpsc};
use std::time::SystemTime;
use std::{fs, io};

use serde_json::Value;
use tether_core::guard::{FileStore, GuardStore, Standing};
use tether_core::{
    Allowance, AllowanceStatus, ErrorKind, Event, Message, NoticeKind, Request, Window,
};
use tether_testkit::Answer;
use tether_testkit::sandbox::eventually;

use crate::rig::*;

const VERSION_2: &str = include_str!("fixtures/allowance-v2.json");
const MODELS: [&str; 4] = ["claude-fable-5-1", "opus", "claude-sonnet-5-5", "default"];

async fn ask(rig: &Rig, model: &str) -> tether_core::Result<()> {
    rig.tether.complete(Request::new(model, [Message::user("Go.")]).one_off()).await.map(drop)
}

async fn refused(rig: &Rig) -> [bool; 4] {
    let mut refused = [false; 4];
    for (index, model) in MODELS.into_iter().enumerate() {
        refused[index] = ask(rig, model).await.is_err();
    }
    refused
}

/// Fable's reply comes with `report`.
async fn tell(rig: &Rig, report: Allowance) {
    rig.backend.push(Answer::text("ok").allowance(report));
    ask(rig, MODELS[0]).await.unwrap();
}

fn on_credits(claim: &str, week: Option<f64>) -> Allowance {
    let mut report = overage(hours_from_now(600));
    (report.window, report.model) = (Some(claim.into()), Some(MODELS[0].into()));
    report.windows =
        Vec::from_iter(week.map(|_| Window::new("seven_day", week, Some(hours_from_now(50)))));
    report
}

#[tokio::test(start_paused = true)]
async fn a_latch_covers_the_models_that_its_report_covers() {
    let (fable, all) = ([true, false, false, true], [true; 4]);
    for (claim, week, expected) in [
        ("seven_day_overage_included", Some(0.5), fable),
        ("seven_day_overage_included", None, fable),
        ("seven_day_overage_included", Some(1.0), all),
        ("seven_day_opus", None, [false, true, false, true]),
        ("overage", Some(0.5), fable),
        ("overage", None, all),
        ("five_hour", Some(0.5), all),
    ] {
        let rig = Rig::new();
        tell(&rig, on_credits(claim, week)).await;
        assert_eq!(refused(&rig).await, expected, "{claim} at {week:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_week_latches_until_its_own_reset_and_not_the_months() {
    let (rig, report) = (Rig::new(), on_credits("overage", Some(1.0)));
    let week = report.windows[0].resets_at;
    tell(&rig, report).await;
    assert_eq!(ask(&rig, "opus").await.unwrap_err().resets_at(), week);
}

#[tokio::test(start_paused = true)]
async fn the_threshold_covers_the_models_of_its_window() {
    let rig = Rig::with(|builder| builder.stop_at_utilization(0.8));
    let mut report = Allowance::new(AllowanceStatus::Warning);
    report.windows = vec![Window::new("seven_day_opus", Some(0.9), Some(hours_from_now(2)))];
    tell(&rig, report).await;
    tell(&rig, Allowance::new(AllowanceStatus::Allowed)).await;
    assert_eq!(refused(&rig).await, [false, true, false, true]);
}

#[tokio::test(start_paused = true)]
async fn a_familys_full_window_latches_until_its_own_reset() {
    let (rig, mut report, reset) =
        (Rig::new(), on_credits("overage", Some(0.5)), hours_from_now(9));
    report.windows.push(Window::new("seven_day_overage_included", Some(1.0), Some(reset)));
    tell(&rig, report).await;
    assert_eq!(ask(&rig, "fable").await.unwrap_err().resets_at(), Some(reset));
}

#[tokio::test]
async fn a_latch_that_was_not_saved_is_tried_again_by_the_next_call() {
    let home = tempfile::tempdir().unwrap();
    let (rig, path) = (Rig::with_state_in(home.path()), home.path().join(FileStore::FILE_NAME));
    let obstacle = path.with_added_extension("lock");
    fs::create_dir(&obstacle).unwrap();
    tell(&rig, overage(hours_from_now(1))).await;
    fs::remove_dir(obstacle).unwrap();
    let mut turn = rig.tether.stream(rig.chat().next_request());
    assert!(
        matches!(turn.next().await, Some(Event::Notice(it)) if it.kind == NoticeKind::GuardImpaired)
    );
    assert!(eventually(|| path.exists()).await);
}

#[tokio::test(start_paused = true)]
async fn a_reset_that_our_clock_has_passed_still_latches() {
    let rig = Rig::new();
    tell(&rig, overage(SystemTime::now() - 30 * SECOND)).await;
    let error = ask(&rig, "opus").await.unwrap_err();
    assert!(error.kind() == ErrorKind::Overage && error.resets_at() < Some(hours_from_now(1)));
}

#[tokio::test(start_paused = true)]
async fn a_report_from_the_future_hides_no_later_one() {
    let home = tempfile::tempdir().unwrap();
    let mut future = Allowance::new(AllowanceStatus::Allowed);
    future.observed_at = Some(hours_from_now(100));
    let store = FileStore::new(home.path().join(FileStore::FILE_NAME));
    store.update("default", &|standing| standing.allowance = Some(future.clone())).unwrap();
    tell(&Rig::with_state_in(home.path()), Allowance::new(AllowanceStatus::Warning)).await;
    assert_eq!(store.load("default").unwrap().allowance.unwrap().status, AllowanceStatus::Warning);
}

#[tokio::test(start_paused = true)]
async fn a_reset_by_one_instance_frees_the_one_that_has_latched() {
    let home = tempfile::tempdir().unwrap();
    let (first, second) = (Rig::with_state_in(home.path()), Rig::with_state_in(home.path()));
    tell(&first, on_credits("seven_day_overage_included", Some(1.0))).await;
    second.tether.reset_allowance(None).await.unwrap();
    assert_eq!(refused(&first).await, [false; 4]);
}

#[tokio::test(start_paused = true)]
async fn version_2_is_read_and_written_back_the_same() {
    let home = tempfile::tempdir().unwrap();
    let (path, rig) = (home.path().join(FileStore::FILE_NAME), Rig::with_state_in(home.path()));
    let stored = || fs::read_to_string(&path).unwrap().parse::<Value>().unwrap();
    fs::write(&path, VERSION_2).unwrap();
    assert_eq!(refused(&rig).await, [true, false, false, true]);
    FileStore::new(&path).update("default", &|_| ()).unwrap();
    assert_eq!(stored(), VERSION_2.parse::<Value>().unwrap());
}

/// A store whose updates wait until the test lets one through.
#[derive(Debug)]
struct Slow(FileStore, Mutex<mpsc::Receiver<()>>);

impl GuardStore for Slow {
    fn load(&self, account: &str) -> io::Result<Standing> {
        self.0.load(account)
    }

    fn update(&self, account: &str, change: &dyn Fn(&mut Standing)) -> io::Result<()> {
        self.1.lock().unwrap().recv().ok();
        self.0.update(account, change)
    }
}

#[tokio::test(start_paused = true)]
async fn a_save_that_is_under_way_is_no_failure() {
    let (home, (proceed, turns)) = (tempfile::tempdir().unwrap(), mpsc::channel());
    let store = Slow(FileStore::new(home.path().join(FileStore::FILE_NAME)), turns.into());
    let rig = Rig::with(|builder| builder.guard_store(store).allow_overage(true));
    rig.once(Trick::KeepReporter);
    ask(&rig, "opus").await.unwrap();
    let reporter = rig.reporter();
    let call = async {
        let reply = rig.tether.complete(rig.chat().next_request()).await.unwrap();
        drop(proceed);
        reply
    };
    let ((), reply) = tokio::join!(biased; reporter.allowance(overage(hours_from_now(1))), call);
    assert_eq!(notices(&reply), [NoticeKind::Overage]);
}
