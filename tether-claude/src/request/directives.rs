//! A host's system messages, as entries of the transcript or else as changes of the setup.
//!
//! The CLI sends some of its attachments as `system` messages. One type carries text, and another a
//! change of tools. Both hold the host's words, so they are made anew for each import and never stored.

use std::collections::HashSet;

use serde_json::json;
use tether_core::backend::{Directive, History};
use tether_core::model::Model;
use tether_core::{Json, Notice, NoticeKind, Result, Setup, Tool};

use super::target::{LATE_TOOLS, Target};
use super::tools;
use crate::cli::Mode;

/// What a launch makes of the system messages in its history.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Directives {
    /// Each entry, after the index of the user message that it follows.
    pub(crate) entries: Vec<(usize, Json)>,
    /// The tools that those entries add.
    pub(crate) late_tools: Vec<Tool>,
    pub(crate) notices: Vec<Notice>,
    /// The tools whose removal the CLI can send as a block: those that it has sent an addition for.
    removable: HashSet<String>,
}

impl Directives {
    /// Applies to `setup` whatever `model` or the CLI cannot take in its place.
    pub(crate) fn new(
        setup: &mut Setup,
        history: &History,
        model: &str,
        &Target { ref version, mode, .. }: &Target,
    ) -> Result<Self> {
        let mut this = Self::default();
        let directives = history.directives(&setup.tools)?;
        let takes_text = Model::of(model).takes_system_messages;
        // With its own tool search on, the CLI would announce each added tool a second time.
        let takes_tools = takes_text
            && *version >= LATE_TOOLS
            && (directives.is_empty() || tools::referenced(history).is_empty());
        for mut directive in directives {
            if takes_text {
                this.add_texts(&directive);
            } else if !directive.texts.is_empty() {
                directive.apply_texts(setup);
                this.tell(format!(
                    "{model} takes no system messages, so their text joins the prompt. Each new one \
                     loses the prompt cache."
                ));
            }
            if takes_tools {
                this.add_tool_changes(&mut directive, setup, mode);
            }
            if !directive.added.is_empty() || !directive.removed.is_empty() {
                directive.apply_tools(&mut setup.tools);
                this.tell(format!(
                    "Claude Code {version} cannot send this change of tools to {model} as a message, so it \
                     changes the list of tools. That loses the prompt cache."
                ));
            }
        }
        Ok(this)
    }

    /// The text of the entries.
    pub(crate) fn texts(&self) -> impl Iterator<Item = &str> {
        let entries = self.entries.iter().map(|(_, entry)| entry);
        entries
            .filter_map(|it| it["attachment"].str("content").or(it["rendered"][0].str("content")))
    }

    fn add_texts(&mut self, directive: &Directive) {
        for text in &directive.texts {
            let attachment = json!({ "type": "critical_system_reminder", "content": text });
            let entry = json!({ "type": "attachment", "attachment": attachment });
            self.entries.push((directive.after, entry.into()));
        }
    }

    /// Takes from `directive` the changes that the CLI can send: those of the host's own tools.
    fn add_tool_changes(&mut self, directive: &mut Directive, setup: &Setup, mode: Mode) {
        let is_anthropics =
            |name: &str| setup.tools.iter().any(|it| *it.name == *name && it.kind().is_some());
        let alias = |name: &str| tools::alias(name, mode).into_owned();
        let removed = directive.removed.extract_if(.., |name| !is_anthropics(name));
        let removed: Vec<_> = removed.map(|name| alias(&name)).collect();
        let added: Vec<_> = directive.added.extract_if(.., |tool| tool.kind().is_none()).collect();

        if !removed.is_empty() {
            if removed.iter().filter(|name| !self.removable.remove(*name)).count() > 0 {
                self.tell(
                    "Claude Code can withdraw a tool of the first list only in words. The model is \
                     told not to call it, but still could."
                        .into(),
                );
            }
            let delta = Json::from(json!({ "removedNames": removed, "removedByBlock": removed }));
            self.add_delta(directive.after, &delta, "Do not call these tools any more", &removed);
        }
        if !added.is_empty() {
            let names: Vec<_> = added.iter().map(|tool| alias(&tool.name)).collect();
            let surfaced = added.iter().zip(&names).map(|(tool, name)| {
                let definition = tools::definition(tool, mode);
                Json::NULL.with("name", name).with("listing", "").with("definition", definition)
            });
            let delta = json!({ "addedNames": names, "addedLines": names, "surfacedNames": names });
            let delta = Json::from(delta).with("surfacedDefinitions", Json::array(surfaced));
            self.add_delta(directive.after, &delta, "These tools are now available", &names);
            self.removable.extend(names);
            self.late_tools.extend(added);
        }
    }

    /// The CLI insists on some words. Its own could change with its version, and with them the prefix.
    fn add_delta(&mut self, after: usize, fields: &Json, words: &str, names: &[String]) {
        let empty = Json::from(json!({
            "type": "deferred_tools_delta", "addedNames": [], "addedLines": [], "removedNames": [],
            "toolSearchAbsent": true,
        }));
        let attachment = empty.merged(fields);
        let text = format!("<system-reminder>\n{words}: {}\n</system-reminder>", names.join(", "));
        let entry = json!({ "type": "attachment", "rendered": [{ "content": text }], "renderedRole": "system" });
        self.entries.push((after, Json::from(entry).with("attachment", attachment)));
    }

    fn tell(&mut self, message: String) {
        let notice = Notice::new(NoticeKind::InputAdjusted, message);
        if !self.notices.contains(&notice) {
            self.notices.push(notice);
        }
    }
}
