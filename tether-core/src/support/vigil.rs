//! Work on another thread that must not be cut short because the host returns from `main`.

use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
pub use tokio_util::sync::DropGuard as Guard;

const POLL: Duration = Duration::from_millis(2);

/// Until the returned guard is dropped, the current runtime's shutdown waits while `is_critical` says
/// so, for `limit` at most. With no runtime this does nothing.
pub fn keep(limit: Duration, is_critical: impl Fn() -> bool + Send + 'static) -> Guard {
    let ended = CancellationToken::new();
    if let Ok(runtime) = Handle::try_current() {
        let vigil = Vigil { limit, is_critical: Box::new(is_critical), ended: ended.clone() };
        runtime.spawn(async move {
            let vigil = vigil;
            vigil.ended.cancelled().await;
        });
    }
    ended.drop_guard()
}

/// A runtime drops its tasks as it shuts down. That is the only time at which dropping this blocks.
struct Vigil {
    limit: Duration,
    is_critical: Box<dyn Fn() -> bool + Send>,
    ended: CancellationToken,
}

impl Drop for Vigil {
    fn drop(&mut self) {
        let started = Instant::now();
        while !self.ended.is_cancelled() && (self.is_critical)() && started.elapsed() < self.limit {
            std::thread::sleep(POLL);
        }
    }
}

#[test]
fn a_runtime_shuts_down_only_after_the_work() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().expect("a runtime");
    let guard = runtime.block_on(async { keep(Duration::from_secs(60), || true) });
    let (done, is_done) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(100));
        done.send(()).expect("a receiver");
        drop(guard);
    });
    drop(runtime);
    assert_eq!(is_done.try_recv(), Ok(()));
}
