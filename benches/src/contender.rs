//! Who is measured, and what each of them cannot do.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, ValueEnum};
use serde::Serialize;
use tether_backend_print::PrintBackend;
use tether_backend_sdk::{SDK_VERSION, SdkBackend};
use tether_backend_tui::TuiBackend;
use tether_core::{Backend, Message};
use tether_testkit::tools;

use crate::Result;
use crate::chat::{Chat, Host, Pipe, Remote, Restore};
use crate::site::Site;

/// Programs that are built apart from the harness.
#[derive(Debug, Clone, Args)]
pub(crate) struct Programs {
    /// The driver of the peer crates, from benches/peers
    #[arg(long, value_name = "PATH")]
    pub(crate) peers: Option<PathBuf>,

    /// The `tether` program, for Pi and stdio
    #[arg(long, value_name = "PATH")]
    pub(crate) tether: Option<PathBuf>,

    /// The `tether` program of the last release
    #[arg(long, value_name = "PATH")]
    pub(crate) released: Option<PathBuf>,
}

impl Programs {
    pub(crate) const STDIO: &str = "tether stdio";
    pub(crate) const RELEASED: &str = "tether stdio, released";

    /// Those that serve stdio, each with its label.
    pub(crate) fn on_stdio(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let programs = [(Self::RELEASED, &self.released), (Self::STDIO, &self.tether)];
        programs.into_iter().filter_map(|(label, path)| Some((label, path.as_deref()?)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(into = "&str")]
pub(crate) enum Name {
    Floor,
    Unstepped,
    Braked,
    Print,
    Sdk,
    Tui,
    LabelledText,
    ClaudeWrapper,
    ClaudeAgentSdkRs,
    TetherPi,
    PiDirect,
    OldPiDirect,
    PiClaudeBridge,
    AiSdkProvider,
    LangchainClaudeCli,
}

impl From<Name> for &str {
    fn from(name: Name) -> Self {
        match name {
            Name::Floor => "floor",
            Name::Unstepped => "floor, no stepping",
            Name::Braked => "floor, with brake",
            Name::Print => "tether print",
            Name::Sdk => "tether sdk",
            Name::Tui => "tether tui",
            Name::LabelledText => "labelled text",
            Name::ClaudeWrapper => "claude-wrapper",
            Name::ClaudeAgentSdkRs => "claude-agent-sdk-rs",
            Name::TetherPi => "tether in Pi",
            Name::PiDirect => "Pi 1.11.0, direct",
            Name::OldPiDirect => "Pi 0.84.4, direct",
            Name::PiClaudeBridge => "pi-claude-bridge",
            Name::AiSdkProvider => "ai-sdk-provider-claude-code",
            Name::LangchainClaudeCli => "langchain-claude-cli",
        }
    }
}

/// What a measure asks of a contender, beyond a turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Nothing,
    /// To take a history that it has not seen.
    Import,
    /// To run a tool of the host's.
    Tool,
}

impl Name {
    pub(crate) fn label(self) -> &'static str {
        self.into()
    }

    pub(crate) fn runs_in_pi(self) -> bool {
        matches!(self, Self::TetherPi | Self::PiDirect | Self::OldPiDirect | Self::PiClaudeBridge)
    }

    /// Whether it only shows what a part of a call costs.
    pub(crate) fn is_diagnostic(self) -> bool {
        matches!(self, Self::Unstepped | Self::Braked)
    }

    pub(crate) fn is_bare(self) -> bool {
        self == Self::Floor || self.is_diagnostic()
    }

    pub(crate) fn rewinds(self) -> bool {
        matches!(self, Self::Print | Self::Sdk)
    }

    /// Whether its driver takes whole bodies and holds no chat, so that only its cost is measured.
    pub(crate) fn takes_only_bodies(self) -> bool {
        matches!(self, Self::AiSdkProvider | Self::LangchainClaudeCli)
    }

    pub(crate) fn is_crate(self) -> bool {
        matches!(self, Self::ClaudeWrapper | Self::ClaudeAgentSdkRs)
    }

    /// Why it cannot meet `need`, if it cannot.
    pub(crate) fn lacks(self, need: Need) -> Option<&'static str> {
        match need {
            Need::Import if self.is_crate() => Some("takes no history"),
            Need::Tool if self == Self::ClaudeWrapper => Some("no in-process tools"),
            _ => None,
        }
    }
}

pub(crate) struct Contender {
    pub(crate) name: Name,
    pub(crate) site: Site,
    pub(crate) programs: Programs,
    /// It outlives a chat, as in a host: the CLI is asked for its version only once.
    pub(crate) backend: Arc<dyn Backend>,
}

impl Contender {
    pub(crate) async fn new(name: Name, programs: &Programs) -> Result<Self> {
        Ok(Self::at(Site::new().await?, name, programs.clone()))
    }

    /// A new one of its kind, whose site counts launches.
    pub(crate) async fn tracked(&self) -> Result<Self> {
        let mut site = Site::new().await?;
        site.claude = site.sandbox.tracked(&site.claude)?;
        Ok(Self::at(site, self.name, self.programs.clone()))
    }

    fn at(mut site: Site, name: Name, programs: Programs) -> Self {
        site.expects_tools = name.lacks(Need::Tool).is_none();
        Self { name, backend: backend(name, &site), site, programs }
    }

    /// A chat that continues `past`. No CLI runs for it yet.
    pub(crate) async fn open(&self, past: Vec<Message>) -> Result<Box<dyn Chat + '_>> {
        let host = |past, restore| Host::new(self, self.backend.clone(), past, restore);
        Ok(match self.name {
            name if name.is_bare() => Box::new(Pipe::new(self, past).await?),
            Name::LabelledText => Box::new(host(past, Restore::AsText)),
            name if name.is_crate() || name.runs_in_pi() => Box::new(Remote::start(self).await?),
            _ => Box::new(host(past, Restore::AsMessages)),
        })
    }
}

/// The backend that `name` runs on, with nothing learnt yet.
pub(crate) fn backend(name: Name, site: &Site) -> Arc<dyn Backend> {
    match name {
        Name::Sdk => {
            let backend = SdkBackend::with_config(site.config());
            Arc::new(backend.agent_sdk(tools::agent_sdk(SDK_VERSION)).node(node()))
        }
        Name::Tui => Arc::new(TuiBackend::with_config(site.config())),
        _ => Arc::new(PrintBackend::with_config(site.config())),
    }
}

/// One Node serves Pi and the Agent SDK.
pub(crate) fn node() -> PathBuf {
    tools::find("node/bin/node")
}
