//! The host's tools, as Claude Code has to be given them.

mod exact;
mod names;
mod results;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::json;
use tether_core::backend::History;
use tether_core::model::Model;
use tether_core::{Block, Error, Event, Json, Message, Notice, NoticeKind, Result, Stop, Tool};

pub(crate) use self::exact::definition;
pub use self::names::alias;
use self::results::MAX_RESULT_CHARS;
pub(crate) use self::results::call_result;
pub use self::results::{split_results, survives_live};
use super::options::ignored;
use super::target::{LATE_TOOLS, Target};
use crate::cli::Mode;
use crate::request::fidelity;

/// The MCP server under which the tools are served.
pub const SERVER: &str = "host";

/// Linux takes 128 KiB in one variable, which also has to hold the call's options.
const MAX_LIST_BYTES: usize = 96 << 10;

/// The names in the `tool_reference` blocks of a history's results.
pub(crate) fn referenced(history: &History) -> BTreeSet<String> {
    let blocks = history.messages().iter().flat_map(fidelity::blocks);
    blocks.filter_map(reference).map(str::to_owned).collect()
}

/// The name of the tool, if `block` is a `tool_reference`.
pub fn reference(block: &Block) -> Option<&str> {
    let Block::Other(whole) = block else { return None };
    whole.str("tool_name").filter(|_| whole.str("type") == Some("tool_reference"))
}

/// The tools of one process.
#[derive(Debug, Clone, PartialEq)]
pub struct Toolset {
    /// What MCP lists.
    tools: Vec<Tool>,
    mode: Mode,
    /// The host's name for each tool, under its alias.
    host_names: HashMap<String, Arc<str>>,
    /// What replaces the CLI's list in each request, if anything has to.
    exact_list: Option<Json>,
    /// The CLI sends a `tool_reference` only for a tool that its own search would have to load.
    referenced: BTreeSet<String>,
    /// A notice for each way in which the model does not get the tools as they were given.
    pub(super) notices: Vec<Notice>,
}

impl Toolset {
    /// Tools that the CLI sends as it sees fit. Fails if one tool's alias is another's name.
    pub fn new(tools: &[Tool], mode: Mode) -> Result<Self> {
        let mut host_names = HashMap::new();
        for Tool { name, .. } in tools {
            if let Some(other) = host_names.insert(alias(name, mode).into_owned(), name.clone()) {
                let message = format!("tools {name:?} and {other:?} get one alias; rename either");
                return Err(Error::invalid(message));
            }
        }
        let (exact_list, referenced, notices) = Default::default();
        Ok(Self { tools: tools.to_vec(), mode, host_names, exact_list, referenced, notices })
    }

    /// Tools that `model` gets exactly, with the `late_tools` that system messages add.
    pub(crate) fn exact(
        tools: &[Tool],
        late_tools: &[Tool],
        history: &History,
        model: &str,
        &Target { ref version, mode, .. }: &Target,
    ) -> Result<Self> {
        refuse_toolsets(tools, model)?;
        let mut tools = tools.to_vec();
        let mut notices = Vec::from_iter(rounding(&tools));
        notices.extend(fit(&mut tools, model));
        let referenced = if *version >= LATE_TOOLS { referenced(history) } else { BTreeSet::new() };
        let is_plain =
            referenced.is_empty() && late_tools.is_empty() && tools.iter().all(exact::passes);
        let is_normalised = tools.iter().any(exact::is_normalised);
        let exact_list = (!is_plain || is_normalised).then(|| exact::list(&tools, mode));
        // An odd character is not worth a variable with which no program can start.
        let exact_list =
            exact_list.filter(|list| !is_plain || list.to_string().len() < MAX_LIST_BYTES);

        // MCP now only has to route the calls, so it gets no schema that the CLI could refuse.
        let mut listed: Vec<Tool> = Vec::new();
        for (index, tool) in tools.iter().chain(late_tools).enumerate() {
            let name = tool.kind().filter(|_| tool.name.is_empty()).unwrap_or(&tool.name);
            let is_kept = index < tools.len()
                && tool.kind().is_none()
                && !exact::has_odd_property(&tool.input_schema);
            if is_kept {
                listed.push(tool.clone());
            } else if listed.iter().all(|other| *other.name != *name) {
                let stand_in = Tool::new(name, "", json!({ "type": "object" }));
                listed.push(stand_in.with("type", tool.kind()));
            }
        }
        let mut this = Self { exact_list, referenced, notices, ..Self::new(&listed, mode)? };
        this.notices.extend(this.notice());
        Ok(this)
    }

    /// What replaces the CLI's list in each request, if anything has to.
    pub fn exact_list(&self) -> Option<&Json> {
        self.exact_list.as_ref()
    }

    /// Whether the CLI has to run with its own tool search, which the model is not offered.
    pub(crate) fn needs_search(&self) -> bool {
        !self.referenced.is_empty()
    }

    /// The name that the model knows a tool by. Anthropic's tools keep theirs.
    pub(crate) fn model_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        let is_anthropics = |tool: &Tool| tool.kind().is_some() && *tool.name == *name;
        let is_kept = self.exact_list.is_some() && self.tools.iter().any(is_anthropics);
        if is_kept { name.into() } else { alias(name, self.mode) }
    }

    /// A `tool_choice` with that name. With no tools the API takes none.
    pub(crate) fn choice(&self, choice: &Json) -> Json {
        match choice.str("name") {
            _ if self.tools.is_empty() => Json::NULL,
            Some(name) => choice.with("name", &*self.model_name(name)),
            None => choice.clone(),
        }
    }

    /// The result of MCP's `tools/list`.
    pub fn listing(&self) -> Json {
        let meta = Json::from(json!({ "anthropic/maxResultSizeChars": MAX_RESULT_CHARS }));
        let entry = |tool: &Tool| {
            let is_loaded = self.needs_search() && !self.referenced.contains(&*tool.name);
            Json::object([
                ("name", alias(&tool.name, self.mode)[self.mode.tool_prefix().len()..].into()),
                ("description", tool.description.clone().into()),
                ("inputSchema", tool.input_schema.clone()),
                ("_meta", meta.with("anthropic/alwaysLoad", is_loaded.then_some(true))),
            ])
        };
        Json::object([("tools", Json::array(self.tools.iter().map(entry)))])
    }

    /// Refuses, by name, the tools that the CLI has not taken. It renames a few in its own list, so
    /// the count decides.
    pub fn check_taken(&self, taken: &[&str]) -> Result<()> {
        if taken.len() >= self.tools.len() + usize::from(self.needs_search()) {
            return Ok(());
        }
        let missing: Vec<_> = self
            .tools
            .iter()
            .filter(|tool| !taken.contains(&&*alias(&tool.name, self.mode)))
            .collect();
        let names: Vec<_> = missing.iter().map(|tool| &tool.name).collect();
        Err(Error::invalid(format!(
            "Claude Code would leave out the tools {names:?}; check that each schema is valid JSON \
             Schema (draft 2020-12)"
        )))
    }

    /// Gives the call that `event` starts, if any, the host's name for its tool.
    pub(crate) fn restore_name(&self, event: &mut Event) {
        if let Event::BlockStart { block: Block::ToolCall(call), .. } = event
            && let Some(name) = self.host_names.get(&*call.name)
        {
            call.name = name.clone();
        }
    }

    /// Whether the CLI will wait after this reply, holding what an import of it would hold. The
    /// reply's calls are named as the model wrote them.
    pub fn is_harmless(&self, reply: &Message, stop: &Stop) -> bool {
        let is_kept = |block: &Block| match block {
            Block::ToolCall(call) => self.host_names.contains_key(&*call.name),
            Block::Thinking(thinking) => !thinking.signature.is_empty(),
            block => !block.is_blank(),
        };
        let has_text = reply.content.iter().any(|block| block.as_text().is_some());
        let waits = match reply.calls().next() {
            Some(_) => *stop == Stop::ToolUse,
            None => matches!(stop, Stop::EndTurn | Stop::StopSequence) && has_text,
        };
        waits && reply.content.iter().all(is_kept)
    }

    /// A notice if the CLI will normalise the text of any tool.
    fn notice(&self) -> Option<Notice> {
        let altered =
            self.tools.iter().filter(|it| self.exact_list.is_none() && exact::is_normalised(it));
        let names: Vec<_> = altered.map(|tool| &tool.name).collect();
        let message = format!(
            "Claude Code applies Unicode NFKC to the tools {names:?}, and drops invisible characters."
        );
        (!names.is_empty()).then(|| Notice::new(NoticeKind::InputAdjusted, message))
    }
}

/// The CLI leaves `toolset_name` out of earlier calls, so the service would refuse the second request.
/// The service runs an MCP toolset itself, and its calls have no such field.
fn refuse_toolsets(tools: &[Tool], model: &str) -> Result<()> {
    let instead = match Model::of(model).takes_computer_tool {
        true => "offer a single tool, such as `computer_20251124`, or tools of your own",
        false => "describe its actions as tools of your own, which any model takes",
    };
    let mut kinds = tools.iter().filter_map(Tool::kind);
    match kinds.find(|kind| kind.contains("_toolset") && !kind.starts_with("mcp_")) {
        Some(kind) => Err(Error::invalid(format!(
            "Claude Code cannot send back the calls of the toolset {kind:?}; {instead}"
        ))),
        None => Ok(()),
    }
}

/// Removes the fields that `model` would refuse.
fn fit(tools: &mut [Tool], model: &str) -> Vec<Notice> {
    let Model { is_guess, takes_output_format, takes_deferred_tools, .. } = Model::of(model);
    let rules = [("strict", takes_output_format), ("defer_loading", takes_deferred_tools)];
    let mut notices = Vec::new();
    for (field, _) in rules.into_iter().filter(|(_, is_taken)| !is_taken && !is_guess) {
        if tools.iter().any(|tool| tool.extra.get(field).is_some()) {
            tools.iter_mut().for_each(|tool| *tool = tool.clone().with(field, Json::NULL));
            notices.push(ignored(format!("`{field}` has no effect: {model} does not take it.")));
        }
    }
    notices
}

fn rounding(tools: &[Tool]) -> Option<Notice> {
    let rounded = tools.iter().filter(|tool| fidelity::is_rounded(&tool.definition()));
    let names: Vec<_> = rounded.map(|tool| &tool.name).collect();
    let message = format!(
        "Claude Code rounds whole numbers above 2^53 in the schemas of {names:?}; use strings."
    );
    (!names.is_empty()).then(|| Notice::new(NoticeKind::InputAdjusted, message))
}
