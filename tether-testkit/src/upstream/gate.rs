//! Pausing a response, so that tests need no sleeps.

use tokio::sync::watch;

/// Where a response waits until the test lets it go on. See [`Response::hold`](super::Response::hold).
///
/// Clones are the same gate. Once open, it stays open.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    reached: Latch,
    opened: Latch,
    left: Latch,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Waits until a response has come to this gate.
    pub async fn reached(&self) {
        self.reached.wait().await;
    }

    /// Waits until a response no longer waits at this gate. While it is closed, its client has hung up.
    pub async fn left(&self) {
        self.left.wait().await;
    }

    /// Lets every response through, now and later.
    pub fn open(&self) {
        self.opened.set();
    }

    pub(super) async fn pass(&self) {
        let _waiting = SetOnDrop(&self.left);
        self.reached.set();
        self.opened.wait().await;
    }
}

#[derive(Clone, Debug, Default)]
struct Latch(watch::Sender<bool>);

struct SetOnDrop<'a>(&'a Latch);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.set();
    }
}

impl Latch {
    fn set(&self) {
        self.0.send_replace(true);
    }

    async fn wait(&self) {
        // This fails only without a sender, and `self` is one.
        let _ = self.0.subscribe().wait_for(|&set| set).await;
    }
}
