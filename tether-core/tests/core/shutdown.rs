//! Drop, panic and shutdown leave no process and cause no request.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use tether_core::backend::async_trait;
use tether_core::{Cause, ErrorKind, Observer, Phase, Record};
use tokio::time::timeout;

use crate::cancel::stalled;
use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn shutdown_ends_parked_processes_and_calls_in_any_phase() {
    for &phase in Phase::ALL {
        let rig = Rig::new();
        let mut parked = rig.in_a_tool("parked").await;
        let turn = stalled(&rig, &mut rig.chat(), phase).await;
        let requests = rig.requests();
        timeout(SECOND, rig.tether.shutdown()).await.unwrap();
        assert_eq!((rig.backend.alive(), rig.retired()), (0, vec![Cause::Shutdown; 2]));

        assert_eq!(turn.finish().await.unwrap_err().kind(), ErrorKind::Cancelled);
        assert_eq!(parked.fail().await.kind(), ErrorKind::Cancelled);
        assert_eq!((rig.requests(), rig.backend.launches().len()), (requests, 2));
    }
}

struct Flushed(Arc<AtomicBool>);

#[async_trait]
impl Observer for Flushed {
    fn observe(&self, _: &Record) {}

    async fn flush(&self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

#[tokio::test(start_paused = true)]
async fn shutdown_flushes_only_once_every_process_is_really_gone() {
    let flushed = Arc::new(AtomicBool::new(false));
    let rig = Rig::with(|builder| builder.observer(Flushed(flushed.clone())));
    rig.once(Trick::KeepReporter);
    rig.idle("go").await;
    assert!(timeout(HOUR, rig.tether.shutdown()).await.is_err());
    assert!(!flushed.load(Ordering::SeqCst));
    drop(rig.reporter());
    rig.tether.shutdown().await;
    assert!(flushed.load(Ordering::SeqCst));
}

#[tokio::test(start_paused = true)]
async fn the_last_handle_takes_the_processes_with_it() {
    let rig = Rig::new();
    let (chat, backend) = (rig.in_a_tool("go").await, rig.backend.clone());
    drop(rig);
    assert_eq!(backend.alive(), 1);
    drop(chat);
    assert_eq!((backend.alive(), backend.requests().len()), (0, 1));
}

#[test]
fn a_tether_can_be_built_before_its_runtime_and_dropped_after_it() {
    let rig = Rig::new();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(rig.in_a_tool("go"));
    let backend = rig.backend.clone();
    drop((runtime, rig));
    assert_eq!(backend.alive(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_panic_of_the_host_in_mid_stream_leaves_no_process() {
    let rig = Rig::new();
    let backend = rig.backend.clone();
    let host = tokio::spawn(async move {
        let _turn = stalled(&rig, &mut rig.chat(), Phase::Stream).await;
        panic!("scripted panic");
    });
    assert!(host.await.unwrap_err().is_panic());
    settle().await;
    assert_eq!((backend.alive(), backend.requests().len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_panic_of_the_backend_costs_only_its_call() {
    let rig = Rig::with(|builder| builder.max_running(1));
    let mut chat = rig.chat();
    rig.once(Trick::PanicInLaunch);
    assert_eq!(chat.fail().await.kind(), ErrorKind::Internal);
    rig.once(Trick::PanicInReply);
    assert!(AssertUnwindSafe(chat.go_on()).catch_unwind().await.is_err());
    assert_eq!((rig.backend.alive(), rig.retired()), (0, vec![Cause::Failed; 2]));
    chat.go_on().await;
}

#[tokio::test(start_paused = true)]
async fn a_panic_of_an_observer_costs_nothing() {
    let rig = Rig::with(|builder| {
        builder.observer(|record: &Record| assert!(!matches!(record, Record::Request(_))))
    });
    assert_eq!(route(&rig.idle("go").await.go_on().await), APPEND);
}
