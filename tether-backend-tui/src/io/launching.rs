//! The life of the thread that owns a UI, which may take several starts.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tether_claude::cli::{Mode, Policy};
use tether_claude::import::Import;
use tether_claude::import::notes::NoteTracker;
use tether_claude::process::bookkeeper::Bookkeeper;
use tether_claude::process::owner::{self, Answer, Responder};
use tether_claude::process::renewal;
use tether_core::backend::{Breakpoints, History, Launch};
use tether_core::{Error, Result};

use super::{Exchange, Io};
use crate::command::Draft;
use crate::endpoint::Endpoint;
use crate::machine::{Boot, Machine};
use crate::mcp::Mcp;
use crate::terminal::Terminal;
use crate::transcript::Tail;
use crate::upstream::Upstream;
use crate::{NAME, TuiBackend};

/// How long the UI is held after it has got the tools. A start whose request lacks them is repeated
/// with a wider margin.
pub(super) const FIRST_MARGIN: Duration = Duration::from_millis(150);
pub(super) const LAST_MARGIN: Duration = Duration::from_secs(2);

/// What a UI is launched from.
pub(crate) struct Launching {
    pub(crate) backend: TuiBackend,
    pub(crate) launch: Launch,
}

/// What a launch has learnt from its earlier starts.
#[derive(Clone)]
pub(super) struct Attempt {
    pub(super) history: Arc<History>,
    pub(super) breakpoints: Breakpoints,
    /// What the model's alias means.
    pub(super) model: Option<String>,
    pub(super) margin: Duration,
    /// Whether an earlier start has shown another version of the CLI than was expected.
    pub(super) has_switched: bool,
    /// Whether it replaces a spare, while core waits for the answer to its staging.
    pub(super) is_staging: bool,
}

impl Launching {
    /// The life of the thread that owns the process.
    pub(crate) async fn run(self, mut core: Responder) {
        // This is not cut short by a cancel, so that shutdown waits for any renewal of the login.
        let policy =
            match self.backend.inquiries.policy(&self.backend.claude, &self.launch.account).await {
                Ok(policy) if !core.retired().is_cancelled() => policy,
                outcome => return core.answer(Answer::Launched(outcome.map(drop))).await,
            };
        let mut attempt = Attempt {
            history: self.launch.history.clone(),
            breakpoints: self.launch.breakpoints.clone(),
            model: None,
            margin: FIRST_MARGIN,
            has_switched: false,
            is_staging: false,
        };
        loop {
            let mut io = match self.spawn(attempt.clone(), &policy, &mut core).await {
                Ok(io) => io,
                Err(error) => return core.answer(attempt.failed(error)).await,
            };
            io.run().await;
            let status = io.terminal.child.reap().await;
            io.endpoint.close().await;
            // On its way out the UI may fail its open calls, and add notes that no request has held.
            let mut entries = io.transcript.read();
            entries.truncate(
                entries.iter().take_while(|it| it.str("type") != Some("assistant")).count(),
            );
            io.books.tracker.mirror(&entries);
            io.save_notes();
            let next = io.next_attempt.take();
            // Shutdown waits for the last reporter, and so for the files to be gone.
            drop(io);
            match next.filter(|_| !core.retired().is_cancelled()) {
                Some(next) => attempt = next,
                None => return core.exited(status).await,
            }
        }
    }

    async fn spawn<'a>(
        &self,
        attempt: Attempt,
        policy: &'a Policy,
        core: &'a mut Responder,
    ) -> Result<Io<'a>> {
        // An earlier start may have shown another version.
        let cli = self.backend.locate().await?;
        let (claude, mut launch) = (&self.backend.claude, self.launch.clone());
        (launch.history, launch.breakpoints) =
            (attempt.history.clone(), attempt.breakpoints.clone());
        let mut import = Import::write(
            None,
            claude,
            (NAME, Mode::Interactive),
            cli,
            launch,
            attempt.model.clone(),
        )?;
        import.disclose_policy(policy);
        let tracker =
            NoteTracker::new(import.found.notes.clone(), self.launch.account.name.clone());
        let mut books = Bookkeeper::new(tracker);
        let draft = Draft::new(&import)?;
        let upstream = Upstream::new(&draft.base_url(), |name| draft.variable(name))?;
        let endpoint = Endpoint::open(upstream.clone()).await?;
        let (command, hold) =
            draft.finish(&endpoint.address, claude.unwanted_token(&self.launch.account))?;
        let transcript = Tail::open(&import.files.transcript)
            .map_err(|error| Error::io("follow the transcript", error))?;

        let will_ask = !attempt.history.unanswered().is_empty();
        if will_ask {
            books.tracker.stage(&attempt.history);
        }
        let boot = Boot::new(
            crate::screen::by_hand(&import),
            self.backend.grants_trust,
            will_ask,
            attempt.margin,
        );
        Ok(Io {
            machine: Machine::new(
                boot,
                import.fit.tools.clone(),
                owner::patience(self.launch.idle_timeout),
                Instant::now(),
            ),
            actions: VecDeque::new(),
            core,
            backend: self.backend.clone(),
            policy,
            terminal: Terminal::spawn(command, renewal::Lock::of(claude, &self.launch.account))?,
            endpoint,
            upstream,
            mcp: Mcp::new(import.fit.tools.clone()),
            hold: Some(hold),
            transcript,
            history: attempt.history.clone(),
            attempt,
            next_attempt: None,
            is_booted: false,
            asked: None,
            exchange: Exchange::default(),
            books,
            import,
        })
    }
}

impl Attempt {
    pub(super) fn failed(&self, error: Error) -> Answer {
        if self.is_staging { Answer::Staged(Err(error)) } else { Answer::Launched(Err(error)) }
    }
}
