//! What any running CLI needs, whatever protocol it speaks: the child, its private folder, the
//! thread that owns it, its lines, and the host's tools over MCP.

pub mod bookkeeper;
pub mod child;
pub mod lines;
pub(crate) mod link;
pub mod mcp;
pub mod owner;
pub(crate) mod pending;
pub mod renewal;
pub(crate) mod run_dir;
pub(crate) mod stderr;
