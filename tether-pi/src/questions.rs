//! Questions that Pi puts to the user, in its own dialogs.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tether_claude::Dialog;
use tether_core::Result;
use tether_core::backend::async_trait;
use tokio::sync::oneshot;

use super::instruction::{Instruction, Recipient, Wants};

/// The questions that wait for an answer, which comes as an op of its own.
#[derive(Debug, Default)]
pub(crate) struct Questions {
    last_key: AtomicU64,
    open: Mutex<HashMap<u64, oneshot::Sender<Option<String>>>>,
}

impl Questions {
    /// A dialog that talks through one op's outlet.
    pub(crate) fn dialog<'a>(&'a self, outlet: &'a dyn Recipient) -> impl Dialog + 'a {
        PiDialog { questions: self, outlet }
    }

    /// The one of `choices` that the user takes, unless they cancel.
    pub(crate) async fn choose(
        &self,
        question: &str,
        choices: Vec<String>,
        outlet: &dyn Recipient,
    ) -> Option<String> {
        PiDialog { questions: self, outlet }.put(question, Wants::OneOf(choices)).await
    }

    /// Passes on the user's answer: any text is a yes, and `None` a no or a cancel. An answer that
    /// is no longer needed is dropped.
    pub(crate) fn answer(&self, key: u64, text: Option<String>) {
        if let Some(asker) = self.open.lock().remove(&key) {
            asker.send(text).ok();
        }
    }
}

struct PiDialog<'a> {
    questions: &'a Questions,
    outlet: &'a dyn Recipient,
}

impl PiDialog<'_> {
    async fn put(&self, question: &str, wants: Wants) -> Option<String> {
        let key = self.questions.last_key.fetch_add(1, Ordering::Relaxed);
        let (asker, answer) = oneshot::channel();
        {
            let mut open = self.questions.open.lock();
            open.retain(|_, asker| !asker.is_closed());
            open.insert(key, asker);
        }
        self.outlet.send(Instruction::Ask { key, question: question.to_owned(), wants }).await;
        answer.await.ok().flatten()
    }
}

#[async_trait]
impl Dialog for PiDialog<'_> {
    async fn tell(&self, text: &str) {
        self.outlet.send(Instruction::Tell(text.to_owned())).await;
    }

    async fn ask(&self, question: &str) -> Result<Option<String>> {
        Ok(self.put(question, Wants::Text).await)
    }

    async fn confirm(&self, question: &str) -> Result<bool> {
        Ok(self.put(question, Wants::Consent).await.is_some())
    }
}
