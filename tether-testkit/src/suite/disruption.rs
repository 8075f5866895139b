//! The ways in which a conversation loses its process, or has it rewound.

use tether_core::{Builder, Cause, ErrorKind};

use super::chat::Chat;
use super::fixtures::{HALF, HOURS, overloaded};
use super::host::{Host, expect_error};
use crate::upstream::Response;

/// What happens between the host's new message and the call that succeeds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Disruption {
    Restart,
    Crash,
    Eviction,
    Expiry,
    Cancel,
    Overload,
    BrokenStream,
    CrashMidStream,
    /// The host discards a reply and asks again.
    Regeneration,
    /// The host has first sent the message with more words.
    Edit,
    /// Another conversation with the same setup makes a call, and may take the process.
    Takeover,
}

impl Disruption {
    pub(super) const ALL: [(&str, Self); 9] = [
        ("restart", Self::Restart),
        ("crash", Self::Crash),
        ("eviction", Self::Eviction),
        ("expiry", Self::Expiry),
        ("cancel", Self::Cancel),
        ("overload", Self::Overload),
        ("broken_stream", Self::BrokenStream),
        ("crash_mid_stream", Self::CrashMidStream),
        ("regeneration", Self::Regeneration),
    ];

    /// After these any route may follow.
    pub(super) const OPEN_ENDED: [Self; 2] = [Self::Edit, Self::Takeover];

    /// With these, one other conversation is enough for an eviction.
    pub(super) fn settings(builder: Builder) -> Builder {
        builder.max_parked(1)
    }

    pub(super) fn kills(self) -> bool {
        matches!(self, Self::Crash | Self::CrashMidStream)
    }

    /// Whether it strikes a call, and so can strike the first one.
    pub(super) fn strikes_a_call(self) -> bool {
        !matches!(self, Self::Restart | Self::Crash | Self::Eviction | Self::Expiry)
    }

    /// Whether a backend that can rewind keeps its process.
    pub(super) fn is_rewound(self) -> bool {
        self.strikes_a_call() && !self.kills()
    }

    /// What the import after it may give as its cause.
    pub(super) fn causes(self) -> &'static [Cause] {
        match self {
            Self::Restart => &[Cause::NoProcess],
            Self::Crash | Self::CrashMidStream => &[Cause::Exited],
            Self::Eviction => &[Cause::Evicted],
            Self::Expiry => &[Cause::Expired, Cause::HandoffExpired],
            Self::Cancel => &[Cause::Cancelled],
            Self::Overload | Self::BrokenStream => &[Cause::Failed],
            Self::Regeneration | Self::Edit | Self::Takeover => {
                &[Cause::NewConversation, Cause::HistoryChanged, Cause::Evicted]
            }
        }
    }

    pub(super) async fn strike(self, host: &mut Host) {
        match self {
            Self::Restart => host.restart().await,
            Self::Crash => host.kill_processes(),
            Self::Eviction => {
                // Only a process that waits for a tool displaces another that does.
                let aside = Chat { system: format!("Aside {}.", host.requests), ..Chat::new() };
                let own = std::mem::replace(&mut host.chat, aside);
                host.work().await;
                host.chat = own;
            }
            Self::Takeover => drop(host.elsewhere(&format!("Aside {}.", host.requests)).await),
            Self::Edit => {
                let own = host.chat.clone();
                host.say("Scratch that.").await;
                host.chat = own;
            }
            Self::Expiry => {
                host.skip(HOURS).await;
                host.until_alive(0).await;
            }
            Self::Cancel => {
                let turn = host.begin_halfway().await;
                turn.cancel();
                let error = expect_error(turn, ErrorKind::Cancelled).await;
                assert_eq!(error.partial().expect("a partial reply").text(), HALF);
            }
            Self::Overload => drop(host.fails(ErrorKind::Overloaded, overloaded()).await),
            Self::BrokenStream => {
                host.fails(ErrorKind::Upstream, Response::text("Half of it").cut_after(3)).await;
            }
            Self::CrashMidStream => {
                let turn = host.begin_halfway().await;
                host.kill_processes();
                assert!(expect_error(turn, ErrorKind::Exited).await.is_retryable());
            }
            Self::Regeneration => {
                host.call(Response::text("A reply that the user did not like.")).await;
                host.chat.history.pop();
            }
        }
    }
}
