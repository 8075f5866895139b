//! tether's default backend: `claude -p`, with stream-json on its pipes.
//!
//! It needs nothing but the CLI, opens no socket, and runs on the login that Claude Code has.
//!
//! ```no_run
//! use tether_backend_print::PrintBackend;
//! use tether_core::{Message, Request, Tether};
//!
//! # async fn ask() -> tether_core::Result<()> {
//! let tether = Tether::new(PrintBackend::new());
//! let reply = tether.complete(Request::new("sonnet", [Message::user("Name a knot.")])).await?;
//! println!("{}", reply.message.text());
//! # Ok(())
//! # }
//! ```
//!
//! That follows none of the user's set-up, such as their account. `builder_on` in `tether-client` does.

use std::path::Path;
use std::process::Command;

pub use tether_claude::Config;
use tether_claude::import::Import;
use tether_claude::request::tools;
use tether_claude::{Claude, stream};
use tether_core::backend::{Capabilities, Identity, Launch, Process, async_trait};
use tether_core::{Account, Backend, OfferedModel, Result};

const NAME: &str = "print";

/// Runs Claude Code in print mode.
#[derive(Debug, Clone)]
pub struct PrintBackend {
    claude: Claude,
}

impl PrintBackend {
    /// The backend with the default [`Config`]. This does no I/O.
    pub fn new() -> Self {
        Self::with_config(Config::new())
    }

    /// The backend with these settings. This does no I/O.
    pub fn with_config(config: Config) -> Self {
        Self { claude: Claude::new(config) }
    }
}

impl Default for PrintBackend {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Backend for PrintBackend {
    fn capabilities(&self) -> Capabilities {
        stream::CAPABILITIES
    }

    fn state_dir(&self) -> Option<&Path> {
        self.claude.home()
    }

    async fn identity(&self, account: &Account) -> Result<Identity> {
        self.claude.identity(NAME, &self.claude.locate_or_recall().await?, account).await
    }

    async fn launch(&self, launch: Launch) -> Result<Box<dyn Process>> {
        stream::launch(&self.claude, NAME, launch, Direct).await
    }

    async fn count_tokens(&self, launch: Launch) -> Result<u64> {
        self.claude.count_tokens(launch).await
    }

    async fn models(&self, account: &Account) -> Result<Vec<OfferedModel>> {
        self.claude.models(account).await
    }
}

/// The CLI on its own pipes.
struct Direct;

#[async_trait(?Send)]
impl stream::Transport for Direct {
    /// No text of the host's is in the arguments: the prompt and the tools follow on stdin.
    async fn command(&mut self, import: &Import) -> Result<Command> {
        let mut command = import.command(&import.cli.path, &stream::ENVIRONMENT)?;
        command
            .args(["-p", "--input-format", "stream-json", "--output-format", "stream-json"])
            .args([
                "--verbose",
                "--include-partial-messages",
                "--session-mirror",
                "--debug-to-stderr",
            ])
            .args([
                "--tools",
                import.fit.own_tool().unwrap_or_default(),
                "--strict-mcp-config",
                "--no-chrome",
            ])
            .args(["--allowedTools", &format!("mcp__{}", tools::SERVER)])
            // In `auto`, which some versions start in, requests would describe the user's folders.
            .args(["--permission-mode", "default"])
            .args(["--setting-sources", "", "--disable-slash-commands", "--max-turns", "1"])
            .args(["--resume-session-at", &import.files.last_entry().to_string(), "--resume"])
            .arg(&import.files.transcript);
        for (flag, value) in import.fit.model_flags() {
            command.arg(format!("--{flag}")).arg(value);
        }
        let settings = import.settings_file(&command)?;
        command.arg("--settings").arg(settings);
        Ok(command)
    }
}
