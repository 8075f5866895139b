//! How a task talks to the user.

use tether_core::backend::async_trait;
use tether_core::{Error, ErrorKind, Result};

/// The host's user interface: a terminal, or the dialogs of an editor.
///
/// All text is plain, and some of it comes from Claude Code, so never interpret it.
#[async_trait]
pub trait Dialog: Send + Sync {
    /// Says what is going on.
    async fn tell(&self, text: &str);

    /// Offers a web page, which `text` introduces.
    async fn link(&self, text: &str, url: &str) {
        self.tell(&format!("{text}\n{url}")).await;
    }

    /// Asks for one line; `None` cancels the task. The answer may be a secret, so do not keep it.
    ///
    /// The future is dropped once the answer is no longer needed, as when the browser has
    /// completed a login.
    async fn ask(&self, question: &str) -> Result<Option<String>>;

    /// Asks whether to go on.
    async fn confirm(&self, question: &str) -> Result<bool>;
}

/// Turns a no into an error of kind `Cancelled`.
pub(crate) async fn require_consent(dialog: &dyn Dialog, question: &str) -> Result<()> {
    if dialog.confirm(question).await? {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Cancelled, "declined; nothing was done"))
}
