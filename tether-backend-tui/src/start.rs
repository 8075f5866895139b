//! Bringing a UI up, past its dialogs, to its first request or its input box.

use std::time::Duration;

use tether_claude::{Cli, Import, Mode, Policy};
use tether_core::backend::Launch;
use tether_core::{Error, ErrorKind, Result};
use tokio::time::Instant;

use crate::hold::Hold;
use crate::link::{Asked, GLANCE, Link, Signal};
use crate::screen::{Dialog, Screen};
use crate::{NAME, TuiBackend};

/// How long the UI is held after it has got the tools. Nothing says when it has taken them in, so
/// a start whose request lacks them is repeated with a wider margin.
const FIRST_MARGIN: Duration = Duration::from_millis(150);
const LAST_MARGIN: Duration = Duration::from_secs(2);
/// A screen that has not changed for this long is waiting for an answer.
const STILL: Duration = Duration::from_millis(400);
/// A UI with no request to make shows in no other way that it runs no hooks.
const HOOK_WAIT: Duration = Duration::from_secs(20);
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Start {
    pub(crate) backend: TuiBackend,
    pub(crate) cli: Cli,
    pub(crate) launch: Launch,
    pub(crate) policy: Policy,
}

impl Start {
    /// Replaces what is in `slot` with a UI that holds the launch's history. If that ends with the
    /// user's message, its request is returned.
    ///
    /// The slot is the caller's, so that it can end the process in good order after a cancel.
    pub(crate) async fn connect(&self, slot: &mut Option<Link>) -> Result<Option<Box<Asked>>> {
        let (mut margin, mut resolved) = (FIRST_MARGIN, None);
        loop {
            if let Some(link) = slot {
                link.close().await;
            }
            *slot = None;
            let (claude, cli, launch) =
                (&self.backend.claude, self.cli.clone(), self.launch.clone());
            let import =
                Import::write(claude, NAME, Mode::Interactive, cli, launch, resolved.clone())?;
            let link = slot.insert(Link::open(import).await?);
            let Some(asked) = self.boot(link, margin).await? else { return Ok(None) };

            // Only a request says what an alias means and which notes a conversation opens with.
            // While the store knows neither, an import takes a second start.
            let (model, tools) = (asked.sent.model(), asked.sent.tools());
            let is_right = link.import.confirm(model);
            let lacked_opening = link.import.lacks_opening();
            let notes = asked.sent.compare(&self.launch.history).unwrap_or_default().notes;
            link.tracker.stage(&self.launch.history);
            link.collect_notes(&notes).await;
            link.tracker.keep_opening(&link.import);
            if (lacked_opening || !is_right) && resolved.replace(model.to_owned()).is_none() {
                continue;
            }
            match link.tools().check_taken(&tools) {
                Err(_) if tools.is_empty() && margin < LAST_MARGIN => {
                    tracing::info!(?margin, "a request came without the tools; starting again");
                    margin *= 4;
                }
                taken => return taken.map(|()| Some(asked)),
            }
        }
    }

    async fn boot(&self, link: &mut Link, margin: Duration) -> Result<Option<Box<Asked>>> {
        let (began, will_ask) = (Instant::now(), !self.launch.history.unanswered().is_empty());
        let (mut screen, mut changed_at) = (Screen::default(), began);
        loop {
            match link.next_within(GLANCE * 4).await {
                Ok(Some(Signal::Asked(_))) if link.hold.is_some() => return Err(no_hooks()),
                Ok(Some(Signal::Asked(asked))) => return Ok(Some(asked)),
                Ok(Some(Signal::Failed(error))) => return Err(error),
                Ok(None) => {}
                Err(error) => return Err(self.explain(link, error)),
            }
            let listed_for = link.listed_at().map(|at| at.elapsed());
            if let Some(hold) = &link.hold {
                // A UI that is not bound to the relay gets no time to make a request as it ends.
                match hold.is_reached().inspect_err(|_| link.terminal.kill())? {
                    true if listed_for >= Some(margin) => {
                        link.hold.take().map_or(Ok(()), Hold::release)?;
                    }
                    false if listed_for > Some(HOOK_WAIT) => return Err(no_hooks()),
                    _ => {}
                }
            }

            let now = link.terminal.screen();
            if now != screen {
                (screen, changed_at) = (now, Instant::now());
            }
            if link.hold.is_none() && !will_ask && screen.input().is_some() {
                return Ok(None);
            }
            // Dialogs come before MCP.
            match screen.dialog().filter(|_| listed_for.is_none()) {
                Some(_) if changed_at.elapsed() < STILL => {}
                Some(Dialog::Trust) if self.backend.grants_trust => {
                    let key = if screen.has_trust_selected() { "\r" } else { "\x1b[B" };
                    link.terminal.press(key).await;
                    changed_at = Instant::now();
                }
                Some(dialog) => return Err(screen.explain(dialog, &self.launch.account)),
                None => {}
            }
            if began.elapsed() > PATIENCE {
                let message = format!(
                    "Claude Code did not start in {PATIENCE:?}; run `claude` in the working \
                     directory to see why"
                );
                return Err(self.explain(link, Error::new(ErrorKind::Timeout, message)));
            }
        }
    }

    fn explain(&self, link: &Link, error: Error) -> Error {
        let screen = link.terminal.screen();
        match (screen.dialog(), screen.excerpt()) {
            (Some(dialog), _) => screen.explain(dialog, &self.launch.account),
            (None, shown) if shown.is_empty() => error,
            (None, shown) => Error::new(error.kind(), format!("{error}. It showed: {shown:?}")),
        }
    }
}

fn no_hooks() -> Error {
    let message = "Claude Code runs no hooks, and the TUI backend needs two of its own; remove \
                   `disableAllHooks` or `allowManagedHooksOnly`, or use the print backend";
    Error::new(ErrorKind::Config, message)
}
