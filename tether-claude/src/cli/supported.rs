//! The versions that tether is tested with.
//!
//! They are stated only here. `scripts/tools.sh` reads these lines, and installs each version.

use semver::Version;

/// The oldest Claude Code that tether runs.
pub const FLOOR: &str = "2.1.286";
/// The oldest Claude Code that the TUI backend runs.
pub const TUI_FLOOR: &str = "2.1.321";
/// The newest Claude Code that tether was tested with.
pub const CEILING: &str = "2.1.358";
/// The one Agent SDK that the SDK backend runs.
pub const AGENT_SDK: &str = "0.3.358";

/// One of these, for use in a constant.
///
/// # Panics
///
/// Panics unless `text` is three numbers with dots between them.
pub const fn version(text: &str) -> Version {
    let (mut numbers, mut at, mut rest) = ([0; 3], 0, text.as_bytes());
    while let [byte, tail @ ..] = rest {
        match *byte {
            b'.' => at += 1,
            digit @ b'0'..=b'9' => numbers[at] = 10 * numbers[at] + (digit - b'0') as u64,
            _ => panic!("a version has only digits and dots"),
        }
        rest = tail;
    }
    assert!(at == 2, "a version has three numbers");
    Version::new(numbers[0], numbers[1], numbers[2])
}
