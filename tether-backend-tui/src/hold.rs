//! The hook that keeps the UI from starting its first turn. All of this blocks.
//!
//! The UI does not wait for MCP, but it does wait for `SessionStart`. That hook also sees the UI's
//! final environment, in which an organisation's policy outranks our settings.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tether_claude::import::Import;
use tether_core::{Error, ErrorKind, Result};

use crate::endpoint::Address;

/// Writes into the file where requests will go, and waits for as long as the file and the UI exist.
pub(crate) const HOOK: &str = r#"[ -e "$TETHER_HOLD" ] || exit 0
if [ "$ANTHROPIC_BASE_URL" = "$TETHER_RELAY" ]; then echo relay; else echo elsewhere; fi >"$TETHER_HOLD"
while [ -e "$TETHER_HOLD" ] && kill -0 $PPID 2>/dev/null; do sleep 0.02; done"#;

pub(crate) struct Hold(PathBuf);

impl Hold {
    pub(crate) fn place(import: &Import, command: &mut Command, address: &Address) -> Result<Self> {
        let file = import.files.add("hold", b"")?;
        command.env("TETHER_HOLD", &file).env("TETHER_RELAY", address.relay());
        Ok(Self(file))
    }

    /// Whether the UI is waiting in the hook. It is an error if it would go past the relay.
    pub(crate) fn is_reached(&self) -> Result<bool> {
        let report = fs::read(&self.0).map_err(|error| Error::io("hear from the hook", error))?;
        if report == b"elsewhere\n" {
            let message = "a policy sets ANTHROPIC_BASE_URL, so Claude Code's requests would not \
                           pass the TUI backend's relay; use the print backend";
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok(report == b"relay\n")
    }

    pub(crate) fn release(self) -> Result<()> {
        fs::remove_file(self.0).map_err(|error| Error::io("release the UI", error))
    }
}
