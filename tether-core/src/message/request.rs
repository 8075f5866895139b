//! What a host asks for.

mod body;
mod unsent;

use std::sync::Arc;

use serde::Deserialize;

use super::tool;
use crate::{Error, Json, Message, Notice, Result, Tool};

/// How the model reasons before it answers.
///
/// ```
/// use tether_core::ThinkingMode;
///
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// let thoughtful = request.thinking(ThinkingMode::Budget(4000)).max_tokens(8000);
/// assert_eq!(thoughtful.setup().thinking, Some(ThinkingMode::Budget(4000)));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ThinkingMode {
    /// Not at all, where the model allows that.
    Off,
    /// As much as the model sees fit.
    Adaptive,
    /// For at most this many tokens, on models that take a budget.
    Budget(u32),
}

named! {
    /// How much of its reasoning a reply shows.
    ///
    /// ```
    /// use tether_core::ThinkingDisplay;
    ///
    /// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
    /// let shown = request.thinking_display(ThinkingDisplay::Summarized);
    /// assert_eq!(shown.setup().thinking_display, Some("summarized".parse()?));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub enum ThinkingDisplay {
        /// A summary.
        Summarized = "summarized",
        /// None: thinking blocks hold only a signature.
        Omitted = "omitted",
    }
}

named! {
    /// How hard the model works on a reply.
    ///
    /// ```
    /// use tether_core::Effort;
    ///
    /// assert_eq!("xhigh".parse::<Effort>()?, Effort::ExtraHigh);
    /// assert!(Effort::Low < Effort::Max);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub enum Effort {
        /// The least.
        Low = "low",
        /// Between low and high.
        Medium = "medium",
        /// High.
        High = "high",
        /// Between high and the most.
        ExtraHigh = "xhigh",
        /// The most.
        Max = "max",
    }
}

/// Everything in a request but its history. `None` is the model's default.
///
/// ```
/// use tether_core::Setup;
///
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// let Setup { model, max_tokens, .. } = request.max_tokens(500).setup().clone();
/// assert_eq!((&*model, max_tokens), ("sonnet", Some(500)));
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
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
}

impl Setup {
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
        if self.max_tokens == Some(0) || self.thinking == Some(ThinkingMode::Budget(0)) {
            return Err(Error::invalid("the output cap and the thinking budget must be above 0"));
        }
        tool::check(&self.tools)
    }
}

/// One call: the whole conversation so far, and how to continue it.
///
/// It also deserialises from a Messages API body, in which `max_tokens` is optional. A field that
/// would change the reply's form, such as a forced `tool_choice`, is an error there. Any other
/// that is not sent, such as `temperature`, gives a [`Notice`].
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
    pub(crate) conversation: Option<Arc<str>>,
    pub(crate) account: Option<Arc<str>>,
    pub(crate) one_off: bool,
    pub(crate) notices: Vec<Notice>,
}

impl Request {
    /// Asks `model` to continue a history, which must end with a user message.
    pub fn new(model: impl Into<Arc<str>>, history: impl AsRef<[Message]>) -> Self {
        let setup = Setup {
            model: model.into(),
            system: Arc::default(),
            tools: Vec::new(),
            thinking: None,
            thinking_display: None,
            effort: None,
            max_tokens: None,
        };
        let messages = history.as_ref().to_vec();
        Self {
            setup,
            messages,
            conversation: None,
            account: None,
            one_off: false,
            notices: Vec::new(),
        }
    }

    /// Sets the system prompt.
    pub fn system(mut self, prompt: impl Into<Arc<str>>) -> Self {
        self.setup.system = prompt.into();
        self
    }

    /// Sets the tools on offer.
    pub fn tools(mut self, tools: impl AsRef<[Tool]>) -> Self {
        self.setup.tools = tools.as_ref().to_vec();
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

    /// Caps the reply. A cap that changes from call to call costs a launch each time.
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.setup.max_tokens = Some(tokens);
        self
    }

    /// Names the conversation. Processes are found by content; the name lets one go early once
    /// the conversation has moved on without it, and is what [`Tether::warm`](crate::Tether::warm)
    /// takes.
    pub fn conversation(mut self, key: impl Into<Arc<str>>) -> Self {
        self.conversation = Some(key.into());
        self
    }

    /// Runs the call on this account instead of the default one.
    pub fn account(mut self, name: impl Into<Arc<str>>) -> Self {
        self.account = Some(name.into());
        self
    }

    /// Says that nothing will follow, as for a summary or a title. The call then neither parks a
    /// process nor takes or displaces one.
    pub fn one_off(mut self) -> Self {
        self.one_off = true;
        self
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
