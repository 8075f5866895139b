//! What the system messages in a history say.

use std::sync::Arc;

use crate::limits::MAX_TOOLS;
use crate::message::tool;
use crate::{Block, Error, Json, Result, Setup, Tool};

/// The system messages after one user message.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Directive {
    /// The index of that user message.
    pub after: usize,
    /// Instructions from here on.
    pub texts: Vec<Arc<str>>,
    /// The tools that are offered or defined anew from here on. None is deferred.
    pub added: Vec<Tool>,
    /// The names of the tools that are withdrawn from here on.
    pub removed: Vec<Arc<str>>,
}

impl Directive {
    /// `known` has every tool that a block can refer to, and gains those that are defined here.
    pub(super) fn read(after: usize, blocks: &[Block], known: &mut Vec<Tool>) -> Result<Self> {
        let mut this = Self { after, texts: Vec::new(), added: Vec::new(), removed: Vec::new() };
        for block in blocks {
            match block {
                Block::Text(block) => this.texts.push(block.text.clone()),
                Block::Other(change) if change.str("type") == Some("tool_addition") => {
                    let tool = named_by(change, known)?.with("defer_loading", Json::NULL);
                    this.forget(&tool.name);
                    replace(known, tool.clone());
                    tool::check(if known.len() > MAX_TOOLS {
                        known
                    } else {
                        std::slice::from_ref(&tool)
                    })?;
                    this.added.push(tool);
                }
                Block::Other(change) if change.str("type") == Some("tool_removal") => {
                    let name = named_by(change, known)?.name;
                    this.forget(&name);
                    this.removed.push(name);
                }
                _ => {
                    return Err(Error::invalid(
                        "a system message can only hold text, `tool_addition` and `tool_removal`",
                    ));
                }
            }
        }
        Ok(this)
    }

    /// Adds its instructions to the prompt, for a model that takes no system messages.
    pub fn apply_texts(&self, setup: &mut Setup) {
        let parts = [&setup.system].into_iter().chain(&self.texts).filter(|part| !part.is_empty());
        setup.system = Vec::from_iter(parts.map(|part| &**part)).join("\n\n").into();
    }

    /// Makes its changes to a list of tools.
    pub fn apply_tools(&self, tools: &mut Vec<Tool>) {
        tools.retain(|tool| !self.removed.contains(&tool.name));
        self.added.iter().for_each(|tool| replace(tools, tool.clone()));
    }

    fn forget(&mut self, name: &Arc<str>) {
        self.added.retain(|tool| tool.name != *name || name.is_empty());
        self.removed.retain(|removed| removed != name);
    }
}

fn named_by(change: &Json, known: &[Tool]) -> Result<Tool> {
    let tool = &change["tool"];
    match (tool.str("type"), tool.str("name")) {
        (Some("tool_definition"), _) => Tool::try_from(tool["definition"].clone()),
        (Some("tool_reference"), Some(name)) => {
            known.iter().find(|known| *known.name == *name).cloned().ok_or_else(|| {
                Error::invalid(format!(
                    "a system message names the tool {name:?}; add it to `tools`"
                ))
            })
        }
        _ => Err(Error::invalid(
            "a change of tools needs a `tool` of the type `tool_reference` or `tool_definition`",
        )),
    }
}

fn replace(tools: &mut Vec<Tool>, tool: Tool) {
    tools.retain(|other| other.name != tool.name || (tool.name.is_empty() && *other != tool));
    tools.push(tool);
}
