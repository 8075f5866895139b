//! Run a [rig](https://docs.rs/rig-core/0.44) agent on Claude Code, through any tether backend.
//!
//! ```no_run
//! use rig_agent::AgentBuilder;
//!
//! # async fn ask() -> Result<(), Box<dyn std::error::Error>> {
//! let tether = tether::new();
//! let agent = AgentBuilder::new(tether_rig::model(&tether, "sonnet")).preamble("Be brief.").build();
//! println!("{}", agent.prompt("Name a knot.").await?);
//! # Ok(())
//! # }
//! ```
//!
//! rig's own Anthropic wire writes the requests and reads the replies, and a [`TetherTransport`]
//! carries them in place of HTTP. So streaming, tools, images, reasoning, usage, extractors and
//! typed prompts work as with rig's Anthropic provider, and no API key is read.
//!
//! An error keeps tether's message and whether it is retryable. The `code` of its
//! [report](rig_core::ProviderError::report) is the name of its [`ErrorKind`](tether_core::ErrorKind).

mod transport;

use rig_core::providers::anthropic::{AnthropicConfig, Messages, ToolInputStreaming};

pub use self::transport::{TetherTransport, model};

/// The one thing that differs between versions of rig.
fn wire(model: String, default_max_tokens: u64) -> Messages {
    Messages {
        provider: AnthropicConfig::new(""),
        model,
        default_max_tokens: Some(default_max_tokens),
        prompt_caching: false,
        static_prefix_cache_ttl: None,
        strict_tools: false,
        tool_input_streaming: ToolInputStreaming::Off,
    }
}
