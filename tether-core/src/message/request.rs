//! What a host asks for.

mod body;
mod options;
mod unsent;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

pub use self::options::{Options, ToolChoice};
use super::marker::Markers;
use super::tool;
use crate::{CacheLifetime, CachePolicy, Error, IntoText, Json, Message, Notice, Result, Tool};

/// How the model reasons before it answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThinkingMode {
    /// Not at all, where the model allows that.
    Off,
    /// As much as the model sees fit.
    Adaptive,
    /// For at most this many tokens, on models that take a budget.
    Budget(u32),
    /// Only between tool calls, on Sonnet 5.5.
    BetweenTools,
}

named! {
    /// How much of its reasoning a reply shows.
    pub enum ThinkingDisplay {
        /// A summary.
        Summarized,
        /// None: thinking blocks hold only a signature.
        Omitted,
        /// Only short updates on the model's progress.
        Updates,
        /// Only a title for each step.
        Titles,
    }
}

named! {
    /// How hard the model works on a reply.
    pub enum Effort {
        /// The least.
        Low,
        /// Between low and high.
        Medium,
        /// High.
        High,
        /// Between high and the most.
        #[serde(rename = "xhigh")]
        #[strum(serialize = "xhigh")]
        ExtraHigh,
        /// The most.
        Max,
    }
}

/// Everything in a request but its history. `None` is the model's default.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setup {
    /// A model id, or an alias such as `sonnet`.
    pub model: Arc<str>,
    /// The system prompt.
    pub system: Arc<str>,
    /// The tools on offer.
    pub tools: Vec<Tool>,
    /// How the model reasons.
    pub thinking: Option<ThinkingMode>,
    /// How much of that a reply shows.
    pub thinking_display: Option<ThinkingDisplay>,
    /// How hard the model works.
    pub effort: Option<Effort>,
    /// The most tokens in a reply.
    pub max_tokens: Option<u32>,
    /// Sampling, the choice of tool, the output format and the API's other fields.
    pub options: Options,
    /// The beta features that the host has named; see [`Setup::needed_betas`].
    pub betas: BTreeSet<Arc<str>>,
    /// The folder that Claude Code runs in, in place of the backend's.
    pub working_dir: Option<PathBuf>,
}

impl Setup {
    /// The betas that the host has named, and those that its options cannot do without.
    pub fn needed_betas(&self) -> BTreeSet<&str> {
        let display = match self.thinking_display {
            Some(ThinkingDisplay::Updates) => Some("thinking-display-updates-2026-08-18"),
            Some(ThinkingDisplay::Titles) => Some("thinking-display-titles-2026-12-01"),
            _ => None,
        };
        let mut betas: BTreeSet<&str> = self.betas.iter().map(|beta| &**beta).collect();
        for beta in display.into_iter().chain(self.options.betas()) {
            let feature = beta.trim_end_matches(|c: char| c == '-' || c.is_ascii_digit());
            if !betas.iter().any(|named| named.starts_with(feature)) {
                betas.insert(beta);
            }
        }
        betas
    }

    pub(crate) fn check(&self) -> Result<()> {
        let model = &*self.model;
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_.:/@[]".contains(c);
        if !model.starts_with(char::is_alphanumeric)
            || model.len() > 256
            || !model.chars().all(plain)
        {
            let shown: String = model.chars().take(60).collect();
            return Err(Error::invalid(format!(
                "{shown:?} is not a model name; use an id, or an alias such as `sonnet`"
            )));
        }
        match (self.thinking, self.max_tokens) {
            (Some(ThinkingMode::Budget(0)), _) => {
                return Err(Error::invalid("the thinking budget must be above 0"));
            }
            (Some(ThinkingMode::Budget(_)), Some(0)) => {
                return Err(Error::invalid(
                    "an output cap of 0 leaves no room for a thinking budget",
                ));
            }
            _ => {}
        }
        self.options.check()?;
        tool::check(&self.tools)
    }
}

/// One call: the whole conversation so far, and how to continue it.
///
/// It (de)serialises as a Messages API body, in which `max_tokens` is optional. A field that is not
/// sent gives a [`Notice`]. The conversation's key, the account, the working directory, the cache policy and
/// [`one_off`](Self::one_off) are no part of a body.
///
/// ```
/// use serde_json::json;
/// use tether_core::{Message, Request};
///
/// let built = Request::new("sonnet", [Message::user("Hi.")]).system("Be brief.");
/// let messages = json!([{"role": "user", "content": "Hi."}]);
/// let read: Request =
///     serde_json::from_value(json!({"model": "sonnet", "system": "Be brief.", "messages": messages}))?;
/// assert_eq!((built.setup(), built.messages()), (read.setup(), read.messages()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Json")]
#[must_use]
pub struct Request {
    pub(crate) setup: Setup,
    pub(crate) messages: Vec<Message>,
    pub(crate) markers: Markers,
    pub(crate) cache_policy: Option<CachePolicy>,
    pub(crate) conversation: Option<Arc<str>>,
    pub(crate) account: Option<Arc<str>>,
    pub(crate) naming: Naming,
    pub(crate) one_off: bool,
    pub(crate) waits_for_reset: bool,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) notices: Vec<Notice>,
}

/// What a call is called in the records.
#[derive(Debug, Clone, Default)]
pub(crate) struct Naming {
    pub(crate) label: Option<Arc<str>>,
    pub(crate) parent: Option<Arc<str>>,
}

impl Request {
    /// Asks `model` to continue a history, which must end with a user message.
    pub fn new(model: impl IntoText, history: impl AsRef<[Message]>) -> Self {
        let setup = Setup { model: model.into_text(), ..Setup::default() };
        let messages = history.as_ref().to_vec();
        Self {
            setup,
            messages,
            markers: Markers::default(),
            cache_policy: None,
            conversation: None,
            account: None,
            naming: Naming::default(),
            one_off: false,
            waits_for_reset: false,
            idle_timeout: None,
            notices: Vec::new(),
        }
    }

    /// A request with the model, prompt, tools and options of another.
    pub fn with_setup(setup: Setup, history: impl AsRef<[Message]>) -> Self {
        Self { setup, ..Self::new("", history) }
    }

    /// Replaces the history.
    pub fn history(mut self, history: impl Into<Vec<Message>>) -> Self {
        self.messages = history.into();
        self
    }

    /// Sets the system prompt.
    pub fn system(mut self, prompt: impl IntoText) -> Self {
        self.setup.system = prompt.into_text();
        self.markers.prompt_seams.clear();
        self
    }

    /// Sets the tools on offer.
    pub fn tools(mut self, tools: impl AsRef<[Tool]>) -> Self {
        self.setup.tools = tools.as_ref().to_vec();
        self
    }

    /// Marks the end of the tools for the prompt cache, as [`Block::cached`](crate::Block::cached) marks a block.
    pub fn cache_tools(mut self, lifetime: CacheLifetime) -> Self {
        self.markers.tools = Some(lifetime);
        self
    }

    /// Marks the end of the system prompt.
    pub fn cache_system(mut self, lifetime: CacheLifetime) -> Self {
        self.markers.prompt = Some(lifetime);
        self
    }

    /// Marks the end of the history, as a `cache_control` on the request does.
    pub fn cache_history(mut self, lifetime: CacheLifetime) -> Self {
        self.markers.end = Some(lifetime);
        self
    }

    /// Sets how far tether may go to use the prompt cache, in place of
    /// [`Builder::cache_policy`](crate::Builder::cache_policy).
    pub fn cache_policy(mut self, policy: CachePolicy) -> Self {
        self.cache_policy = Some(policy);
        self
    }

    /// Sets how the model reasons.
    pub fn thinking(mut self, mode: ThinkingMode) -> Self {
        self.setup.thinking = Some(mode);
        self
    }

    /// Sets how much of its reasoning the reply shows.
    pub fn thinking_display(mut self, display: ThinkingDisplay) -> Self {
        self.setup.thinking_display = Some(display);
        self
    }

    /// Sets how hard the model works.
    pub fn effort(mut self, effort: Effort) -> Self {
        self.setup.effort = Some(effort);
        self
    }

    /// Caps the reply. With 0 the call only writes the prompt cache, and its reply is empty.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.setup.max_tokens = Some(tokens);
        self
    }

    /// Sets how random the reply is, from 0 to 1. Models from Opus 4.7 on take no such setting, and
    /// older ones none while they think. It then gives a notice, as do `top_p` and `top_k`.
    pub fn temperature(self, temperature: f64) -> Self {
        self.option("temperature", temperature)
    }

    /// Samples only from the likeliest tokens that add up to this share, from 0 to 1.
    pub fn top_p(self, share: f64) -> Self {
        self.option("top_p", share)
    }

    /// Samples only from this many of the likeliest tokens.
    pub fn top_k(self, tokens: u32) -> Self {
        self.option("top_k", tokens)
    }

    /// Ends the reply at any of these. [`Reply::stop_sequence`](crate::Reply::stop_sequence) says at which.
    pub fn stop_sequences(self, sequences: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let sequences = sequences.into_iter().map(|sequence| Json::from(sequence.as_ref()));
        self.option("stop_sequences", Json::array(sequences))
    }

    /// Sets whether the model may or must call a tool.
    pub fn tool_choice(self, choice: ToolChoice) -> Self {
        let choice = choice.onto(&self.setup.options["tool_choice"]);
        self.option("tool_choice", choice)
    }

    /// Lets the reply hold one call at most.
    pub fn one_call_at_a_time(self) -> Self {
        let choice = options::one_call_at_a_time(&self.setup.options["tool_choice"]);
        self.option("tool_choice", choice)
    }

    /// Has the reply be JSON that follows this schema, for [`Reply::parse`](crate::Reply::parse).
    pub fn output_format(self, schema: impl Into<Json>) -> Self {
        let format = Json::object([("type", "json_schema".into()), ("schema", schema.into())]);
        self.option("output_config.format", format)
    }

    /// Tells the model how many tokens it has for the whole task, so that it can pace itself.
    pub fn task_budget(self, tokens: u32) -> Self {
        let budget = Json::object([("type", "tokens".into()), ("total", tokens.into())]);
        self.option("output_config.task_budget", budget)
    }

    /// Sets any of the [`Options`] by its name in the Messages API, such as `container`. `null` unsets
    /// it. A name that is not one of them, or a value that the API would refuse, gives a notice.
    pub fn option(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.notices.extend(self.setup.options.set(name, value.into()).err());
        self
    }

    /// Adds beta features of the API. A change of them costs a launch.
    pub fn betas(mut self, betas: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for beta in betas {
            // As in the API's header, one string may list several.
            for beta in beta.as_ref().split(',').map(str::trim).filter(|beta| !beta.is_empty()) {
                match options::check_beta(beta, self.setup.betas.len()) {
                    Ok(()) => _ = self.setup.betas.insert(beta.into()),
                    Err(notice) => self.notices.push(notice),
                }
            }
        }
        self
    }

    /// Sets the folder that Claude Code runs in, and names in its notes if those are on. A relative one starts at the backend's.
    pub fn working_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.setup.working_dir = Some(dir.into());
        self
    }

    /// Names the conversation. Processes are found by content; the name lets one go early once
    /// the conversation has moved on without it, and is what [`Tether::warm`](crate::Tether::warm)
    /// takes.
    pub fn conversation(mut self, key: impl IntoText) -> Self {
        self.conversation = Some(key.into_text());
        self
    }

    /// What [`conversation`](Self::conversation) has set.
    pub fn conversation_key(&self) -> Option<&str> {
        self.conversation.as_deref()
    }

    /// Names the call in the ledger and in `tether usage`, in place of
    /// [`Builder::label`](crate::Builder::label). The label is stored, so put no text of a conversation in it.
    pub fn label(mut self, label: impl IntoText) -> Self {
        self.naming.label = Some(label.into_text());
        self
    }

    /// Says that the call works for the conversation with this key, as a sub-agent or a summary does.
    /// `tether usage` shows it under that one, if the key is a UUID.
    pub fn parent(mut self, key: impl IntoText) -> Self {
        self.naming.parent = Some(key.into_text());
        self
    }

    /// Runs the call on this account instead of the default one.
    pub fn account(mut self, name: impl IntoText) -> Self {
        self.account = Some(name.into_text());
        self
    }

    /// Says that nothing will follow, as for a summary or a title. The call then neither takes
    /// nor displaces a conversation's process. Its own waits a minute for the next item of a batch.
    pub fn one_off(mut self) -> Self {
        self.one_off = true;
        self
    }

    /// At a usage limit, an overage latch or the threshold, has the call wait for the reset instead of
    /// failing. It gives a notice, holds no process meanwhile, and can be cancelled.
    pub fn wait_for_reset(mut self) -> Self {
        self.waits_for_reset = true;
        self
    }

    /// How long the service may be silent in this call, in place of
    /// [`Builder::idle_timeout`](crate::Builder::idle_timeout).
    pub fn idle_timeout(mut self, time: Duration) -> Self {
        self.idle_timeout = Some(time);
        self
    }

    /// Fails if a call would be refused for what it says, whatever its model takes.
    pub fn check(&self) -> Result<()> {
        self.setup.check()?;
        crate::backend::History::new(self.messages.clone())?.check_answerable()
    }

    /// The model, prompt, tools and options.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The history.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }
}
