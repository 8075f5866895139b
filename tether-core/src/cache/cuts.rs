//! Cutting a text where it stops being shared. The service caches only whole blocks.
//!
//! Only a text that has had no reply is cut anew, and only after a line break. The cache and the model's
//! thinking are bound to the blocks as they were sent, so later calls of its conversation repeat the cuts.

mod lines;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::evidence::{Evidence, MEMORY_TIME, warn};
use super::facts::{Fact, Moment, Name, Table};
use crate::backend::{Digest, History};
use crate::history::long_text::LongText;
use crate::{Block, CachePolicy, Message, Notice, NoticeKind, Setup};

/// No entry outlives this without being read.
const HOUR: Duration = Duration::from_hours(1);
/// Of the last message, only the last so many long texts are searched for a shared start.
const SEARCHED_TEXTS: usize = 4;

/// How one call's long texts are sent.
#[derive(Debug, Default)]
pub(crate) struct Cuts {
    texts: Vec<Sent>,
    /// The block, as the cut history numbers them, up to which an earlier call has sent the last message.
    pub(crate) shared_block: Option<usize>,
}

#[derive(Debug)]
struct Sent {
    text: LongText,
    /// The signature of the first thinking after it.
    witness: Option<Arc<str>>,
    /// Where it is cut, in ascending bytes.
    offsets: Vec<usize>,
}

impl Sent {
    /// The name of the cuts that thinking with this `signature` has seen. A signature cannot be guessed,
    /// so this needs no key, and outlives the loss of one.
    fn name_under(&self, signature: &str) -> Name {
        let mut hasher = blake3::Hasher::new();
        Name::of(hasher.update(self.text.digest.as_bytes()).update(signature.as_bytes()).finalize())
    }

    /// The name of its cuts. With no thinking after it, those that it was last sent with will do.
    fn name(&self, evidence: &Evidence) -> Name {
        match &self.witness {
            Some(signature) => self.name_under(signature),
            None => evidence.name(&[b"cuts", self.text.digest.as_bytes()]),
        }
    }
}

impl Cuts {
    /// Brings the evidence up to date for a call with `history`, and finds its cuts. With the `setup` of
    /// the call, the last message may get new ones. If the `policy` forbids that, it gets no old ones either.
    pub(crate) async fn find(
        evidence: &Evidence,
        history: &History,
        setup: Option<&Setup>,
        policy: CachePolicy,
    ) -> Self {
        let served = |digest: Digest| evidence.name(&[b"served", digest.as_bytes()]);
        let is_known = |digest| evidence.tables().prefixes.get(served(digest)).is_some();
        // A turn of a conversation that this host knows does not wait for the disk.
        if !history.last_answered().is_some_and(|mark| is_known(mark.digest)) {
            evidence.catch_up().await;
        }
        let mut cuts = Self { texts: witnessed(history), shared_block: None };
        cuts.recall_bound(evidence).await;

        let (now, mut added) = (Moment::now(), 0);
        let answered = history.end().blocks - history.unanswered().len();
        let first_searched = cuts.texts.len().saturating_sub(SEARCHED_TEXTS);
        for (index, sent) in cuts.texts.iter_mut().enumerate() {
            let (name, is_new) = (sent.name(evidence), sent.text.number > answered);
            let earliest = now.before(if is_new { HOUR } else { MEMORY_TIME });
            let earliest = if sent.witness.is_some() { Moment::default() } else { earliest };
            let known = list(&evidence.tables().prefixes, name, earliest);
            let searched = setup.filter(|_| is_new && index >= first_searched);
            let found = || Some(lines::cut(evidence, (searched?, history), &sent.text, now));
            let may_be_cut = !is_new || policy == CachePolicy::Auto;
            sent.offsets = may_be_cut.then(|| known.or_else(found)).flatten().unwrap_or_default();
            // A damaged file must not make the call fail.
            if !sent.text.can_be_cut_at(&sent.offsets) {
                sent.offsets.clear();
            }
            set_list(&mut evidence.tables().prefixes, name, now, &sent.offsets);
            added += sent.offsets.len();
            if is_new && !sent.offsets.is_empty() {
                cuts.shared_block = Some(sent.text.number + added - 1);
            }
        }
        evidence.tables().prefixes.renew(served(history.end().digest), now, [0; 8]);
        cuts
    }

    /// Fetches the cuts that thinking is bound to, unless they are in memory. They are kept for months,
    /// and are too many to hold.
    async fn recall_bound(&self, evidence: &Evidence) {
        let bound = self.texts.iter().filter(|sent| sent.witness.is_some());
        let is_unknown =
            |name: &Name| list(&evidence.tables().prefixes, *name, Moment(0)).is_none();
        let names: HashSet<_> = bound.map(|sent| sent.name(evidence)).filter(is_unknown).collect();
        if names.is_empty() {
            return;
        }
        let now = Moment::now();
        let found = evidence.with_cuts(move |journal| {
            let own = journal.all().filter(|(name, _)| names.contains(&name.tagged(0)));
            let renewed = own.map(|(name, fact)| (name, Fact { at: now, ..fact }));
            let found = Vec::from_iter(renewed.collect::<HashMap<_, _>>());
            // They are stored again, so that a conversation keeps them for as long as it is in use.
            warn(journal.add(&found, now));
            found
        });
        for (name, fact) in found.await.unwrap_or_default() {
            evidence.tables().prefixes.learn(name, fact);
        }
    }

    /// `history` with these cuts, unless there are none.
    pub(crate) fn apply(&self, history: &History) -> Option<History> {
        let cut = self.texts.iter().filter(|sent| !sent.offsets.is_empty());
        let cut: Vec<_> = cut.map(|sent| (sent.text.number, &*sent.offsets)).collect();
        (!cut.is_empty()).then(|| history.cut(&cut))
    }

    /// Says that a text was cut, unless some host has said so lately.
    pub(crate) fn notice(&self, evidence: &Evidence) -> Option<Notice> {
        self.shared_block?;
        let (name, now) = (evidence.name(&[b"told of a cut"]), Moment::now());
        let table = &mut evidence.tables().prefixes;
        let is_news = table.get_since(name, now.before(MEMORY_TIME)).is_none();
        table.renew(name, now, [0; 8]);
        let message = "A text that starts as an earlier one did was sent as several blocks, cut after a \
                       line break, so that the prompt cache can keep that start. No character has changed. \
                       The cache policy `uncut` turns this off.";
        is_news.then(|| Notice::new(NoticeKind::InputAdjusted, message))
    }

    /// Remembers which cuts the thinking of `reply` has seen, so that they can be repeated.
    pub(crate) async fn bind(&self, evidence: &Evidence, reply: &Message) {
        let Some(signature) = reply.content.iter().find_map(signature) else { return };
        let (now, mut stored) = (Moment::now(), Table::default());
        for sent in &self.texts {
            let name = sent.name_under(signature);
            if sent.witness.is_none() {
                set_list(&mut evidence.tables().prefixes, name, now, &sent.offsets);
            }
            // Under this thinking for a host that drops the earlier, and under the first to renew that.
            if !sent.offsets.is_empty() {
                set_list(&mut stored, name, now, &sent.offsets);
                if let Some(first) = &sent.witness {
                    set_list(&mut stored, sent.name_under(first), now, &sent.offsets);
                }
            }
        }
        if !stored.unsaved.is_empty() {
            evidence.with_cuts(move |journal| warn(journal.add(&stored.unsaved, now))).await;
        }
    }
}

/// The long texts of `history`, each with the first thinking after it.
fn witnessed(history: &History) -> Vec<Sent> {
    let mut signatures = (history.messages().iter().enumerate())
        .filter_map(|(index, message)| Some((index, message.content.iter().find_map(signature)?)))
        .peekable();
    let sent = history.long_texts.iter().map(|text| {
        while signatures.next_if(|(index, _)| *index < text.message).is_some() {}
        let witness = signatures.peek().map(|(_, signature)| Arc::clone(signature));
        Sent { text: text.clone(), witness, offsets: Vec::new() }
    });
    sent.collect()
}

fn signature(block: &Block) -> Option<&Arc<str>> {
    match block {
        Block::Thinking(thinking) => Some(&thinking.signature).filter(|it| !it.is_empty()),
        Block::RedactedThinking(data) => Some(data),
        _ => None,
    }
}

/// A list of offsets is a fact for each, tagged with its index, and one more with 0.
fn set_list(table: &mut Table, name: Name, now: Moment, offsets: &[usize]) {
    for (index, offset) in (0..=u8::MAX).zip(offsets.iter().chain(&[0])) {
        table.renew(name.tagged(index), now, (*offset as u64).to_le_bytes());
    }
}

fn list(table: &Table, name: Name, earliest: Moment) -> Option<Vec<usize>> {
    let mut offsets = Vec::new();
    for index in 0..=u8::MAX {
        match u64::from_le_bytes(table.get_since(name.tagged(index), earliest)?) {
            0 => return Some(offsets),
            offset => offsets.push(offset.try_into().ok()?),
        }
    }
    None
}
