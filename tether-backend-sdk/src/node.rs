//! Finding Node.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use tether_claude::Claude;
use tether_core::{Account, Error, ErrorKind, Result};
use tokio::sync::Mutex;

const OLDEST_MAJOR: u64 = 20;
const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const PROBE: &str = "JSON.stringify([parseInt(process.versions.node), process.execPath])";

#[derive(Debug)]
pub(crate) struct Node {
    program: PathBuf,
    /// Held during a probe, so that concurrent calls share it.
    found: Mutex<Option<PathBuf>>,
}

impl Node {
    pub(crate) fn new(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), found: Mutex::default() }
    }

    /// The real binary. A version manager's shim would need variables that the bridge lacks, and
    /// would stand between the host and the process that has to die with it.
    pub(crate) async fn locate(&self, claude: &Claude) -> Result<PathBuf> {
        let mut found = self.found.lock().await;
        if let Some(path) = found.as_ref()
            && tokio::fs::metadata(path).await.is_ok()
        {
            return Ok(path.clone());
        }
        let path = probe(claude.command(&self.program, &Account::default())).await?;
        Ok(found.insert(path).clone())
    }
}

async fn probe(mut command: Command) -> Result<PathBuf> {
    let program = Path::new(command.get_program()).display().to_string();
    let unusable = |kind, fault: String| {
        let message = format!(
            "the sdk backend needs Node {OLDEST_MAJOR} or later, and `{program}` {fault}; install \
             it from https://nodejs.org, or use the print backend"
        );
        Error::new(kind, message)
    };
    let missing = |fault| unusable(ErrorKind::NotInstalled, fault);
    // A shim gets the rest of the environment, but Node none of its own variables.
    let names = command.get_envs().map(|(name, _)| name.to_string_lossy().into_owned());
    for name in names.filter(|name| name.starts_with("NODE_")).collect::<Vec<_>>() {
        command.env_remove(name);
    }
    command.args(["-p", PROBE]).stdin(Stdio::null());
    let running = tokio::process::Command::from(command).kill_on_drop(true).output();
    let output = tokio::time::timeout(PROBE_TIMEOUT, running)
        .await
        .map_err(|_| missing(format!("gave no answer in {PROBE_TIMEOUT:?}")))?
        .map_err(|error| missing(format!("did not start ({error})")))?;
    // A shim may have had its say first.
    let answer = String::from_utf8_lossy(&output.stdout);
    match answer.lines().find_map(|line| serde_json::from_str::<(u64, PathBuf)>(line).ok()) {
        Some((OLDEST_MAJOR.., path)) => Ok(path),
        Some((major, _)) => Err(unusable(ErrorKind::UnsupportedVersion, format!("is {major}"))),
        None => Err(missing(format!("gave no version ({})", output.status))),
    }
}
