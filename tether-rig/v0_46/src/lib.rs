//! `tether-rig`, for rig 0.46. It has the same items.

#[path = "../../src/transport.rs"]
mod transport;

use rig_core::providers::anthropic::{AnthropicConfig, Messages, ToolInputStreaming};

pub use self::transport::{TetherTransport, model};

fn wire(model: String, default_max_tokens: u64) -> Messages {
    Messages {
        default_max_tokens: Some(default_max_tokens),
        tool_input_streaming: ToolInputStreaming::Off,
        ..AnthropicConfig::new("").completion(model)
    }
}
