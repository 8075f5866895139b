//! The sizes past which input is refused.

/// The longest line that is read from a process or a host, and the largest reply.
pub const MAX_LINE_BYTES: usize = 64 << 20;

/// The deepest nesting in a schema, in tool arguments or in a block.
pub const MAX_JSON_DEPTH: usize = 64;

/// The most tools in one request.
pub const MAX_TOOLS: usize = 1024;

/// The most values in a line from a host. Each takes far more memory than its text.
pub const MAX_JSON_VALUES: usize = 1_000_000;
