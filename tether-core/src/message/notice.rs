//! What a host should know about a call that did not fail for it.

use std::fmt;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::Remedy;

named! {
    /// What a [`Notice`] is about.
    pub enum NoticeKind {
        /// An option of the request has no effect.
        OptionIgnored,
        /// The model gets something in another form than the host sent it.
        InputAdjusted,
        /// The model wrote arguments that are not a JSON object.
        MalformedArguments,
        /// Inherited environment variables were kept from Claude Code.
        EnvironmentWithheld,
        /// Claude Code is newer than any version that tether was tested with.
        UntestedVersion,
        /// A conversation has lost its prompt cache.
        CacheMiss,
        /// A prefix that calls share cannot be cached as the host has asked.
        CacheLimited,
        /// The reply was billed beyond the plan, or will be.
        Overage,
        /// The call moved to another account.
        Failover,
        /// Another model has answered than the one that was named.
        ModelSubstituted,
        /// The model did not get some earlier thinking, since what came before it has changed.
        ThinkingDropped,
        /// An organisation's policy changes the call, or a setting of the user's does not reach it.
        ClaudeSettings,
        /// The overage guard could not read a report, or not save a latch.
        GuardImpaired,
        /// The call has failed, and is sent again after a wait.
        Retrying,
        /// The call waits for the plan to reset.
        Waiting,
        /// A batch runs on this machine, and not on the service.
        LocalBatch,
    }
}

/// A remark for the host's user or log. It never reaches the model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Notice {
    /// What it is about.
    pub kind: NoticeKind,
    /// One or two sentences, without any text of the conversation.
    pub message: String,
    /// What the user can do about it, if that takes a setting or a command of the host's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<Remedy>,
    /// For a wait, when it ends. In JSON that is in seconds since 1970.
    #[serde(default, with = "crate::clock::unix", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schemars", schemars(with = "Option<u64>"))]
    pub until: Option<SystemTime>,
}

impl Notice {
    /// A notice of this kind.
    pub fn new(kind: NoticeKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), remedy: None, until: None }
    }

    /// Adds what the user can do about it.
    #[must_use]
    pub fn with_remedy(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
