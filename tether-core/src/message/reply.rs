//! What a call gives back.

mod wire;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Json, Message, Notice, Step, Usage};

/// The model's answer to one call, and how it came about.
///
/// It (de)serialises as a message of the Messages API, with the rest in the field `tether`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "Json")]
#[non_exhaustive]
pub struct Reply {
    /// The message to add to the history.
    pub message: Message,
    /// Why the model stopped.
    pub stop: Stop,
    /// The service's `stop_details`, such as the category of a refusal, or `null`.
    pub stop_details: Json,
    /// The stop sequence that has ended it.
    pub stop_sequence: Option<Arc<str>>,
    /// The message's other fields, such as `container`, or `null`.
    pub extra: Json,
    /// The tokens of this call's one request. As on the API, they leave out a compaction and an advisor;
    /// see [`Self::billed_usage`].
    pub usage: Usage,
    /// The usage's other fields, such as `iterations` and `service_tier`, or `null`.
    pub usage_extra: Json,
    /// The model's context window in tokens, if the backend knows it.
    pub context_window: Option<u64>,
    /// What the request would cost at the API's list prices, if the backend says. A plan bills none of it.
    pub cost_usd: Option<f64>,
    /// How the call reached a process.
    pub route: Route,
    /// For an import, why no warm process could serve it.
    pub cause: Option<Cause>,
    /// The service's id for the message.
    pub id: Arc<str>,
    /// The model that answered, with any alias resolved.
    pub model: Arc<str>,
    /// The account that the call ran on.
    pub account: Arc<str>,
    /// The time from the call to the start of the reply.
    pub latency: Duration,
    /// The notices that the call also streamed.
    pub notices: Vec<Notice>,
}

impl Reply {
    /// Each run of a model that the reply is billed for.
    pub fn steps(&self) -> Vec<Step> {
        Step::all(&self.model, self.usage, &self.usage_extra)
    }

    /// The tokens of all its [steps](Self::steps).
    pub fn billed_usage(&self) -> Usage {
        self.usage.with_steps(&self.usage_extra)
    }

    /// The share of the context window that the history and this reply take, from 0 to 1.
    pub fn context_share(&self) -> Option<f64> {
        let used = self.usage.total_input().saturating_add(self.usage.output);
        let window = self.context_window.filter(|window| *window > 0)?;
        Some((used as f64 / window as f64).min(1.0))
    }
}

/// Why the model stopped.
#[derive(
    Debug,
    Clone,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::AsRefStr,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// It has finished.
    EndTurn,
    /// It waits for the results of its calls.
    ToolUse,
    /// It reached the output cap.
    MaxTokens,
    /// It wrote one of the request's stop sequences.
    StopSequence,
    /// The service has paused a long run of its own tools. Add the reply to the history, and call again.
    PauseTurn,
    /// It declined to go on.
    Refusal,
    /// Any other reason, as the service named it.
    #[serde(untagged)]
    #[strum(default, transparent)]
    Other(String),
}

impl Stop {
    /// The `stop_reason` of the Messages API.
    pub fn as_str(&self) -> &str {
        self.as_ref()
    }
}

named! {
    /// How a call reached a process. All routes send the same request.
    pub enum Route {
        /// An idle process took the new user message.
        Append,
        /// A process that waited for tool results took them.
        Handoff,
        /// A process went back to the last place that it shares with the history, and took the rest.
        Rewind,
        /// A process was started on the history, for this call or as a spare.
        Import,
    }
}

named! {
    /// Why a process was launched, or why one was retired.
    ///
    /// What retires a conversation's process is also the cause of its next import.
    pub enum Cause {
        /// The history holds no reply yet.
        NewConversation,
        /// No process is known for this history, as after a restart of the host.
        NoProcess,
        /// The history is not what the process holds plus a user message.
        HistoryChanged,
        /// The history has a new system message, which only an import can place.
        SystemMessage,
        /// The model differs.
        ModelChanged,
        /// The system prompt differs.
        SystemChanged,
        /// The tools differ.
        ToolsChanged,
        /// The thinking mode or display differs.
        ThinkingChanged,
        /// The effort differs.
        EffortChanged,
        /// The output cap differs.
        MaxTokensChanged,
        /// An option differs, such as the temperature.
        OptionsChanged,
        /// The betas differ.
        BetasChanged,
        /// The account differs.
        AccountChanged,
        /// The backend's binary, version or configuration differs.
        BackendChanged,
        /// A live process would have altered the new input.
        InexactInput,
        /// The process could not go on exactly from its last reply, as after `max_tokens`.
        InexactReply,
        /// The call was a one-off, or the backend or the settings park nothing.
        OneOff,
        /// The pool was full.
        Evicted,
        /// The host has ended the conversation.
        Ended,
        /// The process was idle for too long.
        Expired,
        /// The tool results took longer than the handoff wait.
        HandoffExpired,
        /// The process has been rewound as often as one may be.
        Recycled,
        /// A call was cancelled.
        Cancelled,
        /// A call failed.
        Failed,
        /// The process ended by itself.
        Exited,
        /// The host asked for a process ahead of its call.
        Prewarm,
        /// The process waits for a history that nobody has foreseen.
        Standby,
        /// The process only refreshes the prompt cache.
        Probe,
        /// The host shut down.
        Shutdown,
    }
}
