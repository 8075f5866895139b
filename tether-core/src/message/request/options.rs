//! The fields of a Messages API body that are passed on as they are.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use crate::limits::MAX_JSON_DEPTH;
use crate::{Error, Json, Notice, NoticeKind, Result, Tool};

const MAX_BETAS: usize = 64;
const MAX_BETA_BYTES: usize = 100;
const ONE_CALL: &str = "disable_parallel_tool_use";

/// An option's name, what its value has to be, and the test for that.
type Field = (&'static str, &'static str, fn(&Json) -> bool);

const FIELDS: [Field; 20] = [
    ("temperature", "a number from 0 to 1", is_share),
    ("top_p", "a number from 0 to 1", is_share),
    ("top_k", "a whole number", |it| it.as_u64().is_some()),
    ("stop_sequences", "a list of texts that are not blank", are_sequences),
    ("tool_choice", "of the type `auto`, `any`, `none`, or `tool` with a `name`", is_choice),
    ("output_config.format", "of the type `json_schema`, with a `schema`", is_format),
    ("output_config.task_budget", "an object", Json::is_object),
    ("thinking.block_binding", "an object", Json::is_object),
    ("compaction", "an object", Json::is_object),
    ("container", "an id or an object", is_text_or_object),
    ("context_management", "an object", Json::is_object),
    ("diagnostics", "an object", Json::is_object),
    ("fallback_credit_token", "a token or an object", is_text_or_object),
    ("fallbacks", "a list or `default`", |it| it.as_array().is_some() || it.as_str().is_some()),
    ("inference_geo", "text", |it| it.as_str().is_some()),
    ("mcp_servers", "a list", |it| it.as_array().is_some()),
    ("resumption", "an object", Json::is_object),
    ("server_timeout_minutes", "from 15 to 60", |it| matches!(it.as_u64(), Some(15..=60))),
    ("service_tier", "`auto` or `standard_only`", |it| is_one_of(it, ["auto", "standard_only"])),
    ("speed", "`standard` or `fast`", |it| is_one_of(it, ["standard", "fast"])),
];

const BETAS: [(&str, &str); 2] =
    [("output_config.task_budget", "task-budgets-2026-03-13"), ("speed", "fast-mode-2026-02-01")];

/// The options of one call, under their names in the Messages API. A dot marks a nested one.
///
/// ```
/// use tether_core::{Message, Request};
///
/// let request = Request::new("haiku", [Message::user("Count.")]).temperature(0.5).task_budget(30_000);
/// let options = &request.setup().options;
/// assert_eq!(options["temperature"].as_f64(), Some(0.5));
/// assert_eq!(options["output_config.task_budget"]["total"].as_u64(), Some(30_000));
/// assert!(options["top_k"].is_null());
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Options(BTreeMap<&'static str, Json>);

impl Options {
    /// Without one of these the reply would answer another question, so none is ever left out.
    pub(crate) const ESSENTIAL: [&str; 3] = ["tool_choice", "output_config.format", "mcp_servers"];

    /// The name of every option that there is.
    pub fn names() -> impl Iterator<Item = &'static str> {
        FIELDS.iter().map(|(name, ..)| *name)
    }

    /// The options that are set.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Json)> {
        self.0.iter().map(|(name, value)| (*name, value))
    }

    /// Unsets an option, and returns what it was.
    pub fn remove(&mut self, name: &str) -> Option<Json> {
        self.0.remove(name)
    }

    /// `body` with these options. A nested one joins the object that `body` has there.
    pub fn onto(&self, body: Json) -> Json {
        self.iter().fold(body, |body, (name, value)| match name.split_once('.') {
            Some((outer, inner)) => body.with(outer, body[outer].with(inner, value.clone())),
            None => body.with(name, value.clone()),
        })
    }

    pub(super) fn set(&mut self, name: &str, value: Json) -> Result<(), Notice> {
        let Some((name, expected, is_valid)) =
            FIELDS.into_iter().find(|(known, ..)| *known == name)
        else {
            return Err(super::unsent::notice(name));
        };
        self.remove(name);
        let value = if name == "tool_choice" { plain_choice(&value) } else { value };
        if value.is_null() || value.as_array().is_some_and(<[_]>::is_empty) {
            return Ok(());
        }
        if !is_valid(&value) && !Self::ESSENTIAL.contains(&name) {
            let message = format!("`{name}` has no effect: it has to be {expected}.");
            return Err(Notice::new(NoticeKind::OptionIgnored, message));
        }
        self.0.insert(name, value);
        Ok(())
    }

    pub(super) fn betas(&self) -> impl Iterator<Item = &'static str> {
        BETAS.iter().filter(|(name, _)| self.0.contains_key(name)).map(|(_, beta)| *beta)
    }

    pub(super) fn check(&self) -> Result<()> {
        for (name, expected, is_valid) in FIELDS {
            match self.0.get(name) {
                Some(value) if value.is_deeper_than(MAX_JSON_DEPTH) => {
                    let fault = format!("is more than {MAX_JSON_DEPTH} levels deep; flatten it");
                    return Err(Error::invalid(format!("`{name}` {fault}")));
                }
                Some(value) if !is_valid(value) => {
                    return Err(Error::invalid(format!("`{name}` has to be {expected}")));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Refuses to force a call of a tool that is not among `tools`.
    pub(crate) fn check_choice(&self, tools: &[Tool]) -> Result<()> {
        let choice = &self["tool_choice"];
        match (choice.str("type"), choice.str("name")) {
            (Some("any"), _) if tools.is_empty() => {
                Err(Error::invalid("`tool_choice` forces a call, but no tool is offered"))
            }
            // A toolset has no name of its own, and may hold any.
            (Some("tool"), Some(name))
                if !tools.iter().any(|tool| *tool.name == *name || tool.name.is_empty()) =>
            {
                Err(Error::invalid(format!("`tool_choice` names {name:?}, which is not offered")))
            }
            _ => Ok(()),
        }
    }
}

/// An option that is not set is `null`.
impl Index<&str> for Options {
    type Output = Json;

    fn index(&self, name: &str) -> &Json {
        self.0.get(name).unwrap_or(&Json::NULL)
    }
}

/// Only the names: `mcp_servers` may hold a token.
impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// Whether the model may or must call a tool. The 5.5 models cannot be forced to, nor can an older one
/// that has a thinking budget.
///
/// ```
/// use tether_core::{Message, Request, ToolChoice};
///
/// let request = Request::new("claude-haiku-4-5", [Message::user("Look.")]);
/// let forced = request.tool_choice(ToolChoice::tool("read"));
/// assert_eq!(forced.setup().options["tool_choice"].str("name"), Some("read"));
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// It may. This is the default.
    Auto,
    /// It must call one of them.
    Any,
    /// It must call the tool of this name.
    Tool(Arc<str>),
    /// It may not. Unlike an empty list of tools, this keeps the start of the prompt cache.
    None,
}

impl ToolChoice {
    /// A [`ToolChoice::Tool`].
    pub fn tool(name: &str) -> Self {
        Self::Tool(name.into())
    }

    pub(super) fn onto(self, earlier: &Json) -> Json {
        let (kind, name) = match self {
            Self::Auto => ("auto", None),
            Self::Any => ("any", None),
            Self::Tool(name) => ("tool", Some(name)),
            Self::None => ("none", None),
        };
        earlier.with("type", kind).with("name", name)
    }
}

pub(super) fn one_call_at_a_time(choice: &Json) -> Json {
    choice.with("type", choice.str("type").unwrap_or("auto")).with(ONE_CALL, true)
}

/// `choice` less what is the default, so that equal calls have equal options.
fn plain_choice(choice: &Json) -> Json {
    let is_single = choice[ONE_CALL].as_bool() == Some(true);
    match choice.str("type") {
        Some("auto") if !is_single => Json::NULL,
        Some(kind) if !is_single || kind == "none" => choice.with(ONE_CALL, Json::NULL),
        _ => choice.clone(),
    }
}

/// A beta goes into a header, after `count` others.
pub(super) fn check_beta(beta: &str, count: usize) -> Result<(), Notice> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if count < MAX_BETAS && beta.len() <= MAX_BETA_BYTES && beta.bytes().all(is_plain) {
        return Ok(());
    }
    let message = format!(
        "One of the `betas` has no effect: there can be {MAX_BETAS}, each of up to {MAX_BETA_BYTES} \
         letters, digits and dashes."
    );
    Err(Notice::new(NoticeKind::OptionIgnored, message))
}

fn is_share(value: &Json) -> bool {
    value.as_f64().is_some_and(|share| (0.0..=1.0).contains(&share))
}

fn are_sequences(value: &Json) -> bool {
    let is_valid = |item: &Json| item.as_str().is_some_and(|text| !text.trim().is_empty());
    value.as_array().is_some_and(|items| items.iter().all(is_valid))
}

fn is_choice(value: &Json) -> bool {
    is_one_of(&value["type"], ["auto", "any", "none"])
        || (value.str("type") == Some("tool") && value.str("name").is_some())
}

fn is_format(value: &Json) -> bool {
    value.str("type") == Some("json_schema") && value["schema"].is_object()
}

fn is_text_or_object(value: &Json) -> bool {
    value.as_str().is_some() || value.is_object()
}

fn is_one_of<const N: usize>(value: &Json, words: [&str; N]) -> bool {
    value.as_str().is_some_and(|word| words.contains(&word))
}
