//! The two faces of the CLI.

/// How the CLI is run. That decides what it calls the host's tools, and how it resumes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// `claude -p`, also through the Agent SDK.
    Print,
    /// The terminal UI.
    Interactive,
}

impl Mode {
    /// What the CLI puts before the name of each of the host's tools.
    pub(crate) fn tool_prefix(self) -> &'static str {
        match self {
            Self::Print => "",
            Self::Interactive => "mcp__host__",
        }
    }
}
