//! What a host should know, and a response has no place for.

use tether_core::backend::async_trait;
use tether_core::{Notice, NoticeKind};

use crate::Api;

/// Hears what happens beside a response. Any `Fn(Notice)` is one.
#[async_trait]
pub trait Listener: Send + Sync + 'static {
    /// Takes a notice. One that would come again with every call is given once.
    async fn notice(&self, notice: Notice);

    /// Learns whether a call that has no response yet is waiting, as for the reset of a limit. A client's
    /// timeout should not run meanwhile.
    async fn waiting(&self, _is_waiting: bool) {}
}

#[async_trait]
impl<F: Fn(Notice) + Send + Sync + 'static> Listener for F {
    async fn notice(&self, notice: Notice) {
        self(notice);
    }
}

impl Api {
    pub(crate) async fn notify(&self, notice: Notice) {
        if !recurs(notice.kind) || self.told.is_news(&notice.message) {
            self.listener.notice(notice).await;
        }
    }
}

/// Whether a notice of this kind would come again with every call.
fn recurs(kind: NoticeKind) -> bool {
    use NoticeKind::{
        CacheLimited, ClaudeSettings, EnvironmentWithheld, InputAdjusted, LocalBatch,
        OptionIgnored, UntestedVersion,
    };
    matches!(
        kind,
        OptionIgnored
            | InputAdjusted
            | EnvironmentWithheld
            | UntestedVersion
            | ClaudeSettings
            | CacheLimited
            | LocalBatch
    )
}
