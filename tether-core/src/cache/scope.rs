//! The settings that a cache entry depends on, beside its prefix.

use crate::backend::{Digest, History};
use crate::history::signature::Signature;
use crate::model::Model;
use crate::{Block, Cause, Json, Setup};

/// Each setting in the words of a notice, in the order in which they void more and more of the cache.
const CHANGES: [&str; 12] = [
    "each account has a cache of its own",
    "Claude Code or its folder has changed",
    "each model has a cache of its own",
    "the list of tools has changed",
    "`speed` has changed",
    "the system prompt has changed",
    "the thinking mode has changed",
    "on this model, a change of effort starts it anew",
    "`tool_choice` has changed",
    "the output format has changed",
    "citations were switched on or off",
    "the history has gained its first image, or lost its last",
];

/// How many of the settings an entry depends on, by where it ends. The last two show in the history.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Level {
    Tools = 4,
    PartOfThePrompt = 5,
    Prompt = 6,
    History = 10,
}

/// A short digest of each setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Scope([[u8; 8]; CHANGES.len()]);

impl Scope {
    pub(crate) fn new(signature: &Signature, setup: &Setup, history: &History) -> Self {
        let launched = |cause| signature.digest(cause);
        let text = |text: String| Some(Digest::of([text.as_bytes()]));
        let option = |name| text(setup.options[name].to_string());
        // These models take a new effort as a message, which leaves the prefix as it is.
        let effort = setup.effort.filter(|_| !Model::of(&setup.model).takes_effort_messages);
        let blocks = || history.messages().iter().flat_map(|it| &it.content).flat_map(with_inner);
        let cites = |block: &Block| matches!(block, Block::Document(it) if it.extra["citations"]["enabled"] == Json::from(true));
        let digests = [
            launched(Cause::AccountChanged),
            launched(Cause::BackendChanged),
            launched(Cause::ModelChanged),
            launched(Cause::ToolsChanged),
            option("speed"),
            launched(Cause::SystemChanged),
            text(format!("{:?}", setup.thinking)),
            text(format!("{effort:?}")),
            option("tool_choice"),
            option("output_config.format"),
            text(blocks().any(cites).to_string()),
            text(blocks().any(|block| matches!(block, Block::Image(_))).to_string()),
        ];
        Self(
            digests.map(|it| {
                it.and_then(|it| it.as_bytes().first_chunk().copied()).unwrap_or_default()
            }),
        )
    }

    pub(crate) fn digest(&self, level: Level) -> Digest {
        Digest::of([self.0[..level as usize].as_flattened()])
    }

    /// The model and the tools, by which one program's calls can be told from another's.
    pub(super) fn program(&self) -> &[u8] {
        self.0[2..Level::Tools as usize].as_flattened()
    }

    pub(super) fn prompt(&self) -> &[u8] {
        &self.0[Level::Prompt as usize - 1]
    }

    /// The first setting that differs, in words.
    pub(crate) fn change_since(&self, earlier: &Self) -> Option<&'static str> {
        self.0.iter().zip(&earlier.0).position(|(now, then)| now != then).map(|at| CHANGES[at])
    }
}

fn with_inner(block: &Block) -> impl Iterator<Item = &Block> {
    let inner = if let Block::ToolResult(result) = block { &result.content[..] } else { &[] };
    [block].into_iter().chain(inner)
}
