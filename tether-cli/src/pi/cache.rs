//! What a session's turns have left in the prompt cache, and why one has lost it.

use std::sync::Arc;

use tether_core::{Cause, Reply, Setup, Usage};

/// A turn that was answered.
#[derive(Debug)]
pub(crate) struct AnsweredTurn {
    session: Option<String>,
    setup: Setup,
    account: Arc<str>,
    usage: Usage,
    has_expired: bool,
}

impl AnsweredTurn {
    pub(crate) fn new(session: Option<String>, setup: Setup, reply: &Reply) -> Self {
        let has_expired = reply.cause == Some(Cause::Expired);
        Self { session, setup, account: reply.account.clone(), usage: reply.usage, has_expired }
    }

    /// Says why this turn has read less than `earlier` had cached. A compaction or a branch needs no
    /// word, and core has a notice for a miss that nothing explains.
    pub(crate) fn loss_since(&self, earlier: &Self) -> Option<String> {
        let (read, held) = (self.usage.cache_read, earlier.usage.cached());
        let (now, then) = (&self.setup, &earlier.setup);
        let reasons = [
            (self.account != earlier.account, "each account has a cache of its own"),
            (now.model != then.model, "each model has a cache of its own"),
            (now.tools != then.tools, "the list of tools has changed"),
            (now.system != then.system, "the system prompt has changed"),
            (
                (now.thinking, now.effort) != (then.thinking, then.effort),
                "on this model, that change of thinking level starts it anew",
            ),
            (self.has_expired, "it had expired; `/warm on` keeps it while you are away"),
        ];
        let (_, reason) = reasons.into_iter().find(|(holds, _)| *holds)?;
        (read < held && self.session == earlier.session)
            .then(|| format!("The prompt cache gave {read} of its {held} tokens: {reason}."))
    }

    /// How many seconds the cache lasts, if this turn has written to it.
    pub(crate) fn lifetime(&self) -> Option<u64> {
        (self.usage.cache_write > 0).then(|| self.usage.cache_lifetime(None).as_secs())
    }
}
