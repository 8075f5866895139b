//! The one Node process that runs `bridge.mjs` for all sessions.
//!
//! Each line on its pipes is the number of a session, a [`Kind`] and a payload, with a space between.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tether_claude::process::child::{self, Child};
use tether_claude::process::lines::{Line, Lines};
use tether_claude::process::renewal;
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{Error, ErrorKind, Result};
use tokio::io::AsyncWriteExt;
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};

const SOURCE: &str = include_str!("bridge.mjs");

/// All that Node gets. It thus sees no token, and does not act on `NODE_OPTIONS` or the like.
const FOR_NODE: [&str; 5] =
    ["HOME", "USERPROFILE", "SYSTEMROOT", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"];
/// A line of the host's holds a prompt or a message, which JSON can make six times as long.
const MAX_BYTES: usize = 6 * MAX_LINE_BYTES;
/// Room for the largest reply. No session ever keeps another waiting.
const MAX_QUEUED_LINES: usize = MAX_LINE_BYTES / 32;

/// How long Node may take to load the SDK.
const START_TIME: Duration = Duration::from_secs(60);
/// How long after a line Node is asked whether it still runs.
const PING_DELAY: Duration = Duration::from_millis(250);
/// No session has this number, and Node sends the line back.
const PING: &[u8] = b"- s ";

/// What a line is. `bridge.mjs` says what it does with each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    /// The SDK's options, and in the answer the command that it would run.
    Plan = b'p',
    /// The options of a session that begins.
    Open = b'o',
    /// From the host, or for it.
    Host = b'h',
    /// From the CLI, or for it.
    Cli = b'c',
    /// It comes back once all before it has passed.
    Sync = b's',
    /// The session is over. In the answer, a payload is the SDK's error.
    End = b'e',
}

/// What the bridge says to a session.
pub(crate) type Inbox = mpsc::Receiver<(Kind, Vec<u8>)>;

#[derive(Debug)]
struct Mailbox {
    inbox: mpsc::Sender<(Kind, Vec<u8>)>,
    cli: Option<mpsc::Sender<Vec<u8>>>,
}

/// The open sessions, or how the bridge has ended.
type Sessions = Mutex<Result<HashMap<u64, Mailbox>, String>>;

/// Dropping it ends the process.
#[derive(Debug)]
pub(crate) struct Bridge {
    input: mpsc::Sender<Vec<u8>>,
    sessions: Arc<Sessions>,
    last_session: AtomicU64,
}

impl Bridge {
    /// Starts `node` on the SDK's entry file. It is ended if it takes no line for as long as `patience`.
    pub(crate) fn start(mut node: Command, sdk: &Path, patience: Duration) -> Result<Self> {
        let kept = node
            .get_envs()
            .filter(|(name, _)| FOR_NODE.iter().any(|it| name.eq_ignore_ascii_case(it)));
        let kept: Vec<(OsString, OsString)> =
            kept.filter_map(|(name, value)| Some((name.into(), value?.into()))).collect();
        node.env_clear().envs(kept).current_dir(sdk.parent().unwrap_or(sdk));
        // Its standard error is read only to explain its end, which an old warning does not.
        node.args(["--no-warnings", "--input-type=module", "--eval", SOURCE, "--"])
            .arg(sdk)
            .arg(MAX_BYTES.to_string());

        let (input, queue) = mpsc::channel(MAX_QUEUED_LINES);
        let sessions = Arc::new(Mutex::new(Ok(HashMap::new())));
        let routed = sessions.clone();
        child::on_own_thread(renewal::Lock::NONE, async move || {
            let end = serve(node, queue, &routed, patience).await;
            *routed.lock() = Err(end);
        })?;
        Ok(Self { input, sessions, last_session: AtomicU64::default() })
    }

    pub(crate) fn is_running(&self) -> bool {
        self.sessions.lock().is_ok()
    }

    /// Begins a session. The lines for its CLI go straight to `cli`.
    pub(crate) fn join(&self, cli: Option<mpsc::Sender<Vec<u8>>>) -> (u64, Inbox) {
        let number = self.last_session.fetch_add(1, Ordering::Relaxed);
        let (inbox, received) = mpsc::channel(MAX_QUEUED_LINES);
        if let Ok(sessions) = &mut *self.sessions.lock() {
            sessions.insert(number, Mailbox { inbox, cli });
        }
        (number, received)
    }

    pub(crate) fn leave(&self, session: u64) {
        let _ = self.send(session, Kind::End, b"");
        if let Ok(sessions) = &mut *self.sessions.lock() {
            sessions.remove(&session);
        }
    }

    /// A bridge that has ended is no error here: the session's inbox closes.
    pub(crate) fn send(&self, session: u64, kind: Kind, payload: &[u8]) -> Result<()> {
        let line =
            [format!("{session} {} ", char::from(kind as u8)).as_bytes(), payload, b"\n"].concat();
        match self.input.try_send(line) {
            Err(mpsc::error::TrySendError::Full(_)) => Err(self.failure()),
            _ => Ok(()),
        }
    }

    /// Why a session's inbox has closed.
    pub(crate) fn failure(&self) -> Error {
        failure(self.sessions.lock().as_ref().err().map_or("it could not keep up", String::as_str))
    }
}

pub(crate) fn failure(cause: &str) -> Error {
    Error::new(
        ErrorKind::Exited,
        format!("the Agent SDK bridge has failed ({cause}); send the call again"),
    )
}

/// Returns how the process has ended.
async fn serve(
    node: Command,
    mut queue: mpsc::Receiver<Vec<u8>>,
    sessions: &Sessions,
    patience: Duration,
) -> String {
    let (mut child, mut stdin, stdout) = match Child::spawn(node, renewal::Lock::NONE) {
        Ok(spawned) => spawned,
        Err(error) => return error.to_string(),
    };
    let [written, ping, pong]: [Notify; 3] = Default::default();
    let write = async {
        let mut lines = Vec::new();
        loop {
            tokio::select! {
                count = queue.recv_many(&mut lines, 256) => match count {
                    0 => return,
                    _ => written.notify_one(),
                },
                () = ping.notified() => lines.push([PING, b"\n"].concat()),
            }
            // Reading finds out why the pipe has closed.
            let _ = stdin.write_all(&std::mem::take(&mut lines).concat()).await;
        }
    };
    let read = async {
        let mut lines = Lines::with_limit(stdout, MAX_BYTES);
        while let Ok(Some(Line::Whole(line))) = lines.next().await {
            if line == PING { pong.notify_one() } else { _ = route(&line, sessions) }
        }
    };
    let watch = async {
        for limit in [START_TIME].into_iter().chain(std::iter::repeat(patience)) {
            ping.notify_one();
            if timeout(limit, pong.notified()).await.is_err() {
                return;
            }
            written.notified().await;
            sleep(PING_DELAY).await;
        }
    };
    tokio::select! {
        biased;
        () = read => {}
        () = write => {}
        () = watch => return "Node has stopped answering".into(),
    }
    child.describe_exit().await
}

fn route(line: &[u8], sessions: &Sessions) -> Option<()> {
    let (number, rest) = line.split_at(line.iter().position(|byte| *byte == b' ')?);
    let number = str::from_utf8(number).ok()?.parse().ok()?;
    let kinds = [Kind::Host, Kind::Cli, Kind::Sync, Kind::Plan, Kind::End];
    let kind = kinds.into_iter().find(|kind| rest.get(1) == Some(&(*kind as u8)))?;
    let payload = rest.get(3..)?.to_vec();

    let mut sessions = sessions.lock();
    let sessions = sessions.as_mut().ok()?;
    let is_stuck = match sessions.get(&number)? {
        Mailbox { cli: Some(cli), .. } if kind == Kind::Cli => {
            matches!(cli.try_send(payload), Err(mpsc::error::TrySendError::Full(_)))
        }
        Mailbox { inbox, .. } => inbox.try_send((kind, payload)).is_err(),
    };
    is_stuck.then(|| drop(sessions.remove(&number)))
}
