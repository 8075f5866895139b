//! Bringing a UI up, past its dialogs and its hook, to its first request or its input box.

use std::time::{Duration, Instant};

use tether_core::{Error, ErrorKind, Result};

use super::{Action, View};
use crate::screen::{Dialog, Screen};

pub(super) const TIME: Duration = Duration::from_secs(60);
/// A screen that has not changed for this long is waiting for an answer.
const STILL_TIME: Duration = Duration::from_millis(400);
/// A UI with no request to make shows in no other way that it runs no hooks.
const HOOK_TIME: Duration = Duration::from_secs(20);

pub(crate) struct Boot {
    /// How the user runs this Claude Code.
    by_hand: String,
    grants_trust: bool,
    /// Whether the history ends with the user's message, which the UI answers by itself.
    will_ask: bool,
    /// How long the UI is held after it has got the tools. Nothing says when it has taken them in.
    margin: Duration,
    listed_at: Option<Instant>,
    is_released: bool,
    /// The screen, and since when it has been so.
    still: Option<(Screen, Instant)>,
}

impl Boot {
    pub(crate) fn new(
        by_hand: String,
        grants_trust: bool,
        will_ask: bool,
        margin: Duration,
    ) -> Self {
        Self {
            by_hand,
            grants_trust,
            will_ask,
            margin,
            listed_at: None,
            is_released: false,
            still: None,
        }
    }

    pub(super) fn look(&mut self, view: &View, now: Instant) -> Result<Option<Action>> {
        if view.is_listed {
            let listed_for = now - *self.listed_at.get_or_insert(now);
            return match (self.is_released, view.is_in_hook) {
                (false, true) if listed_for >= self.margin => {
                    self.is_released = true;
                    Ok(Some(Action::Release))
                }
                (false, false) if listed_for > HOOK_TIME => Err(no_hooks()),
                _ => Ok(None),
            };
        }
        // Dialogs come before MCP.
        self.still.take_if(|(screen, _)| *screen != view.screen);
        let (screen, since) = self.still.get_or_insert_with(|| (view.screen.clone(), now));
        match screen.dialog().filter(|_| now - *since >= STILL_TIME) {
            Some(Dialog::Trust) if self.grants_trust => {
                *since = now;
                Ok(Some(Action::Press(if screen.has_trust_selected() { "\r" } else { "\x1b[B" })))
            }
            Some(dialog) => Err(screen.explain(dialog, &self.by_hand)),
            None => Ok(None),
        }
    }

    /// Whether a UI that has no request to make is at its input box.
    pub(super) fn is_done(&self, screen: &Screen) -> bool {
        self.is_released && !self.will_ask && screen.input().is_some()
    }

    /// A request that comes before the release has passed no hook.
    pub(super) fn check_released(&self) -> Result<()> {
        self.is_released.then_some(()).ok_or_else(no_hooks)
    }
}

pub(super) fn too_slow() -> Error {
    Error::new(ErrorKind::Timeout, format!("Claude Code did not start in {TIME:?}"))
        .with_remedy(tether_core::Remedy::RunDoctor)
}

fn no_hooks() -> Error {
    let message = "Claude Code runs no hooks, and the TUI backend needs two of its own; remove \
                   `disableAllHooks` or `allowManagedHooksOnly`, or use the print backend";
    Error::new(ErrorKind::Config, message)
}
