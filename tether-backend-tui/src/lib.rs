//! A tether backend that runs Claude Code's interactive UI in a pseudo-terminal, on Linux and macOS.
//!
//! The UI has no protocol, so its requests go through a relay on loopback. The relay holds each
//! one, checks it against the host's call, and forwards it unchanged or refuses it. **The CLI's
//! `Authorization` header therefore crosses this process's memory**, which in print mode it does
//! not. It is never parsed, stored or logged.
//!
//! ```no_run
//! use tether_backend_tui::{Config, TuiBackend};
//! use tether_core::{Message, Request, Tether};
//!
//! # async fn ask() -> tether_core::Result<()> {
//! let tether = Tether::new(TuiBackend::with_config(Config::new().working_dir("/srv/project")));
//! let reply = tether.complete(Request::new("sonnet", [Message::user("Name a knot.")])).await?;
//! println!("{}", reply.message.text());
//! # Ok(())
//! # }
//! ```
//!
//! That follows none of the user's set-up, such as their account. `builder_on` in `tether-client` does.

#![cfg(unix)]

mod allowance;
mod command;
mod endpoint;
mod fetch;
mod hold;
mod inspect;
mod io;
mod machine;
mod mcp;
mod policy;
mod screen;
mod terminal;
mod transcript;
mod upstream;

use std::path::Path;
use std::sync::Arc;

pub use tether_claude::Config;
use tether_claude::cli::supported;
use tether_claude::process::{owner, renewal};
use tether_claude::{Claude, Cli, Version};
use tether_core::backend::{Capabilities, Identity, Launch, Process, Reuse, async_trait};
use tether_core::{Account, Backend, OfferedModel, Result};

/// The oldest CLI that this backend runs.
pub const FLOOR: Version = supported::version(supported::TUI_FLOOR);

const NAME: &str = "tui";

/// Runs Claude Code's interactive UI.
///
/// Requests go to the Anthropic API, or to `ANTHROPIC_BASE_URL` if the [`Config`] passes that on.
#[derive(Debug, Clone)]
pub struct TuiBackend {
    claude: Claude,
    grants_trust: bool,
    inquiries: Arc<policy::Inquiries>,
}

impl TuiBackend {
    /// The backend with the default [`Config`]. This does no I/O.
    pub fn new() -> Self {
        Self::with_config(Config::new())
    }

    /// The backend with these settings. This does no I/O.
    pub fn with_config(config: Config) -> Self {
        Self { claude: Claude::new(config), grants_trust: false, inquiries: Arc::default() }
    }

    /// Whether to answer yes when Claude Code asks whether the working directory is trusted. It
    /// remembers that, also for the user's own sessions. By default the call fails with
    /// [`ErrorKind::NeedsTrust`](tether_core::ErrorKind::NeedsTrust).
    #[must_use]
    pub fn trust_working_dir(self, trust: bool) -> Self {
        Self { grants_trust: trust, ..self }
    }

    async fn locate(&self) -> Result<Cli> {
        self.supported(self.claude.locate().await?).await
    }

    async fn supported(&self, cli: Cli) -> Result<Cli> {
        if let Err(error) = cli.require(&FLOOR) {
            self.claude.forget_version().await;
            return Err(error);
        }
        Ok(cli)
    }
}

impl Default for TuiBackend {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Backend for TuiBackend {
    fn capabilities(&self) -> Capabilities {
        Capabilities::new(Reuse::Append)
    }

    fn state_dir(&self) -> Option<&Path> {
        self.claude.home()
    }

    async fn identity(&self, account: &Account) -> Result<Identity> {
        self.claude
            .identity(NAME, &self.supported(self.claude.locate_or_recall().await?).await?, account)
            .await
    }

    async fn launch(&self, launch: Launch) -> Result<Box<dyn Process>> {
        self.locate().await?;
        let reporter = launch.reporter.clone();
        let lock = renewal::Lock::of(&self.claude, &launch.account);
        let launching = io::Launching { backend: self.clone(), launch };
        owner::launch(reporter, lock, |core| launching.run(core)).await
    }

    async fn count_tokens(&self, launch: Launch) -> Result<u64> {
        self.claude.count_tokens(launch).await
    }

    async fn models(&self, account: &Account) -> Result<Vec<OfferedModel>> {
        self.claude.models(account).await
    }
}
