//! Serving core's orders on one UI.
//!
//! Staging ends with the UI's request held in the relay and checked. So nothing is billed until
//! core asks for it, and a request that comes at any other time only ends the process.

use std::sync::Arc;
use std::time::Duration;

use tether_claude::Disclosures;
use tether_claude::owner::{Channels, Order, gone, protocol};
use tether_claude::tools::{split_results, survives_live};
use tether_core::backend::{History, Mark, Output, Staged};
use tether_core::{Block, Error, ErrorKind, Result};
use tokio::sync::{mpsc, oneshot};

use crate::link::{Asked, Link, Signal};
use crate::relay::Relay;
use crate::start::Start;

/// How long a live UI may take to make its request. After that an import is the quicker way.
const PATIENCE: Duration = Duration::from_secs(20);

/// The life of the thread that owns the process.
pub(crate) async fn run(start: Start, channels: Channels) {
    let Channels { ready, orders, outputs, retired, .. } = channels;
    // Shutdown waits for the last reporter, and so for the files to be gone.
    let _reporter = start.launch.reporter.clone();
    let session = Session { start, outputs, asked: None, staged: None, disclosures: None };
    let mut slot = None;
    retired.run_until_cancelled(session.serve(&mut slot, ready, orders)).await;
    if let Some(link) = &mut slot {
        link.close().await;
    }
}

struct Session {
    start: Start,
    outputs: mpsc::Sender<Result<Output>>,
    /// The request that the relay holds.
    asked: Option<Box<Asked>>,
    /// The history that it has been checked against.
    staged: Option<Arc<History>>,
    /// From its first request on.
    disclosures: Option<Disclosures>,
}

impl Session {
    /// Returns once the process is of no more use.
    async fn serve(
        mut self,
        slot: &mut Option<Link>,
        ready: oneshot::Sender<Result<()>>,
        mut orders: mpsc::Receiver<Order>,
    ) {
        let started = self.start.connect(slot).await.map(|asked| self.asked = asked);
        let mut goes_on = started.is_ok();
        let _ = ready.send(started);
        while goes_on && let Some(link) = slot {
            let order = tokio::select! {
                biased;
                _ = link.next() => return,
                order = orders.recv() => order,
            };
            goes_on = match order {
                Some(Order::Stage { history, held, done }) => {
                    let staged = self.stage(slot, history, held).await;
                    let is_exact = matches!(staged, Ok(Staged::Exact));
                    done.send(staged).is_ok() && is_exact
                }
                Some(Order::Request { made }) => self.request(link, made).await,
                None => false,
            };
        }
    }

    async fn stage(
        &mut self,
        slot: &mut Option<Link>,
        history: Arc<History>,
        held: Mark,
    ) -> Result<Staged> {
        let mut link = slot.as_mut().ok_or_else(gone)?;
        let mut is_warm = held != history.end();
        if is_warm && !can_take(link, &history, held) {
            if self.disclosures.is_some() {
                return Ok(Staged::Inexact);
            }
            // A spare has done nothing yet that would set it apart from a new process.
            self.start.launch.history = history.clone();
            self.asked = self.start.connect(slot).await?;
            (link, is_warm) = (slot.as_mut().ok_or_else(gone)?, false);
        }
        link.tracker.stage(&history);
        if let Some(new) = history.since(held).filter(|_| is_warm) {
            let advanced = tokio::time::timeout(PATIENCE, advance(link, self.asked.take(), new));
            self.asked = Some(advanced.await.map_err(|_| protocol("did not take its input"))??);
        }

        let Asked { sent, .. } = &**self.asked.as_ref().ok_or_else(gone)?;
        let is_same_model = link.import.confirm(sent.model());
        let has_tools = link.tools().check_taken(&sent.tools()).is_ok();
        let additions = match sent.compare(&history) {
            Ok(additions) if is_same_model && has_tools => additions,
            Err(index) if !is_warm => return Err(altered(index)),
            _ => return Ok(Staged::Inexact),
        };
        if let Some(preface) = additions.preface.filter(|_| is_warm) {
            link.tracker.preface(&preface);
        }
        link.collect_notes(&additions.notes).await;
        self.staged = Some(history);
        Ok(Staged::Exact)
    }

    /// Returns whether the process can be used again.
    async fn request(&mut self, link: &mut Link, made: oneshot::Sender<Result<()>>) -> bool {
        let Some((asked, history)) = self.asked.take().zip(self.staged.take()) else {
            let _ = made.send(Err(gone()));
            return false;
        };
        if made.send(Ok(())).is_err() {
            return false;
        }
        let (import, level) = (&link.import, asked.sent.effort());
        let disclosures = (self.disclosures)
            .get_or_insert_with(|| Disclosures::new(import, link.tools(), &self.start.policy));
        disclosures.effort(import, import.launch.setup.effort, level);
        let notices = disclosures.take(import, &history);
        if let Some(level) = level {
            link.tracker.effort(import, level);
        }
        link.tracker.request(import, &history);

        let relay = Relay { link, history: &history, outputs: &self.outputs };
        let outcome = relay.run(asked.held, notices).await;
        let reusable = matches!(outcome, Ok(true));
        let end = outcome.map(|reusable| Output::End { reusable });
        self.outputs.send(end).await.is_ok() && reusable
    }
}

/// Whether a live UI can be expected to make the request that an import would make.
fn can_take(link: &Link, history: &History, held: Mark) -> bool {
    let Some(new) = history.since(held) else { return false };
    let (results, words) = split_results(new);
    // The UI would copy the text of a failed call into a log in the user's cache folder.
    let has_failed = |block: &Block| matches!(block, Block::ToolResult(result) if result.is_error);
    // An MCP prompt carries nothing else unaltered.
    let is_plain = |block: &Block| matches!(block, Block::Text(text) if text.extra.is_null());
    let mut before = history.unanswered().iter().rev().skip(new.len());
    let opens_the_words = before.all(|block| matches!(block, Block::ToolResult(_)));

    // Words that have gone out in an import are cached without the preface that they would get now.
    let (import, last) = (&link.import, history.messages().len().saturating_sub(1));
    let inside_words = history.marks().take(words.len());
    let mut requested =
        inside_words.filter_map(|mark| import.store.at(&import.model, history, mark));
    let keeps_the_cache = link.tracker.has_preface()
        || requested.next().is_none_or(|notes| {
            notes.iter().any(|note| note.after == last && note.as_preface().is_some())
        });
    results.iter().all(|block| survives_live(block) && !has_failed(block))
        && words.iter().all(is_plain)
        && opens_the_words
        && keeps_the_cache
}

/// Gives the UI the `new` blocks, and returns the request that it makes of them.
async fn advance(
    link: &mut Link,
    mut asked: Option<Box<Asked>>,
    new: &[Block],
) -> Result<Box<Asked>> {
    let (results, words) = split_results(new);
    for block in results {
        if let Block::ToolResult(result) = block {
            link.hand_over(result);
        }
    }
    if words.is_empty() {
        return link.asked().await;
    }
    if !results.is_empty() {
        asked = Some(link.asked().await?);
    }
    // The UI asks as soon as it has results. Refusing that ends its turn, and leaves no trace.
    if asked.take().is_some() && !matches!(link.next().await?, Signal::Failed(_)) {
        return Err(protocol("repeated a request that was refused"));
    }
    link.say(words).await?;
    link.asked().await
}

fn altered(index: usize) -> Error {
    let message = format!(
        "Claude Code's interactive UI would alter message {index} of the history, so nothing was \
         sent; change that message, or use the print backend"
    );
    Error::new(ErrorKind::InvalidRequest, message)
}
