//! A tether backend that drives Claude Code through the official Agent SDK.
//!
//! It needs Node and the SDK, which is proprietary and so not part of this crate; see `install`.
//! The SDK runs the CLI that the [`Config`] names, not the one that it ships with.
//!
//! ```no_run
//! use tether_backend_sdk::SdkBackend;
//! use tether_core::{Message, Request, Tether};
//!
//! # async fn ask() -> tether_core::Result<()> {
//! let tether = Tether::new(SdkBackend::new());
//! let reply = tether.complete(Request::new("sonnet", [Message::user("Name a knot.")])).await?;
//! println!("{}", reply.message.text());
//! # Ok(())
//! # }
//! ```
//!
//! That follows none of the user's set-up, such as their account. `builder_on` in `tether-client` does.

mod bridge;
mod node;
mod sdk;
mod session;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
pub use sdk::SDK_VERSION;
#[cfg(feature = "install")]
pub use sdk::install;
pub use tether_claude::Config;
use tether_claude::{Claude, stream};
use tether_core::backend::{Capabilities, Identity, Launch, Process, async_trait};
use tether_core::{Account, Backend, OfferedModel, Result};

use crate::bridge::Bridge;
use crate::node::Node;
use crate::session::ThroughSdk;

const NAME: &str = "sdk";
/// Node only passes lines on, so one that takes none for this long has stopped.
const MAX_SILENCE: Duration = Duration::from_secs(15);

/// Runs Claude Code through the Agent SDK, with one Node process for all its CLIs.
#[derive(Debug, Clone)]
pub struct SdkBackend {
    claude: Claude,
    node: Arc<Node>,
    sdk_dir: Option<PathBuf>,
    /// It lives while any CLI does.
    bridge: Arc<Mutex<Weak<Bridge>>>,
}

impl SdkBackend {
    /// The backend with the default [`Config`]. This does no I/O.
    pub fn new() -> Self {
        Self::with_config(Config::new())
    }

    /// The backend with these settings. This does no I/O.
    pub fn with_config(config: Config) -> Self {
        let (claude, node) = (Claude::new(config), Node::new("node").into());
        Self { claude, node, sdk_dir: None, bridge: Arc::default() }
    }

    /// The folder whose `node_modules` holds the SDK. The default is where `install` puts it.
    #[must_use]
    pub fn agent_sdk(self, dir: impl Into<PathBuf>) -> Self {
        Self { sdk_dir: Some(dir.into()), bridge: Arc::default(), ..self }
    }

    /// The Node to run. The default is `node` on `PATH`.
    #[must_use]
    pub fn node(self, program: impl Into<PathBuf>) -> Self {
        Self { node: Node::new(program).into(), bridge: Arc::default(), ..self }
    }

    /// Node, and the SDK's entry file.
    async fn locate(&self) -> Result<(PathBuf, PathBuf)> {
        let node = self.node.locate(&self.claude).await?;
        let sdk = sdk::locate(self.claude.config(), self.sdk_dir.as_deref()).await?;
        Ok((node, sdk))
    }

    fn running_bridge(&self) -> Option<Arc<Bridge>> {
        let shared = self.bridge.lock();
        shared.upgrade().filter(|bridge| bridge.is_running())
    }

    async fn bridge(&self, launch: &Launch) -> Result<Arc<Bridge>> {
        if let Some(bridge) = self.running_bridge() {
            return Ok(bridge);
        }
        let (node, sdk) = self.locate().await?;
        let mut shared = self.bridge.lock();
        let bridge = match shared.upgrade().filter(|bridge| bridge.is_running()) {
            Some(bridge) => bridge,
            None => {
                // Half of the idle timeout leaves a call the time to start over.
                let patience = MAX_SILENCE.min(launch.idle_timeout / 2);
                Arc::new(Bridge::start(
                    self.claude.command(node, &Account::default()),
                    &sdk,
                    patience,
                )?)
            }
        };
        *shared = Arc::downgrade(&bridge);
        Ok(bridge)
    }
}

impl Default for SdkBackend {
    fn default() -> Self {
        Self::new()
    }
}

#[async_trait]
impl Backend for SdkBackend {
    fn capabilities(&self) -> Capabilities {
        stream::CAPABILITIES
    }

    fn state_dir(&self) -> Option<&Path> {
        self.claude.home()
    }

    async fn identity(&self, account: &Account) -> Result<Identity> {
        // Only checked: the SDK has one version, and which Node runs it changes no request.
        if self.running_bridge().is_none() {
            self.locate().await?;
        }
        self.claude.identity(NAME, &self.claude.locate_or_recall().await?, account).await
    }

    async fn launch(&self, launch: Launch) -> Result<Box<dyn Process>> {
        if let Some(bridge) = self.running_bridge() {
            let transport = ThroughSdk::new(bridge.clone());
            match stream::launch(&self.claude, NAME, launch.clone(), transport).await {
                // It had stopped before this launch, which has only found that out.
                Err(_) if !bridge.is_running() => {}
                outcome => return outcome,
            }
        }
        let transport = ThroughSdk::new(self.bridge(&launch).await?);
        stream::launch(&self.claude, NAME, launch, transport).await
    }

    async fn count_tokens(&self, launch: Launch) -> Result<u64> {
        self.claude.count_tokens(launch).await
    }

    async fn models(&self, account: &Account) -> Result<Vec<OfferedModel>> {
        self.claude.models(account).await
    }
}
