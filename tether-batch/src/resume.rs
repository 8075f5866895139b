//! A batch is its items: it starts from the results that equal items have had, in any batch. All of this
//! blocks.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use tempfile::NamedTempFile;
use tether_core::{Error, ErrorKind, Result, private};

use crate::batch::{CANCEL, REQUESTS, RESULTS};
use crate::draft::Draft;
use crate::item::{ItemDigest, StoredResult};
use crate::lines::{Lines, cannot};
use crate::{Batch, Item, Outcome, Status};

/// How long another host may take to store the largest batch.
const STORE_TIME: Duration = Duration::from_secs(60);

/// A batch of the same folder, and its status if that can be read.
pub(crate) type Stored = (Batch, Option<Status>);

/// Which items are sent again although they have a result.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Again {
    /// Those that have failed for a passing reason, were cancelled or have expired.
    #[default]
    Unlucky,
    /// Also those that were refused for what they say.
    Failed,
    /// All.
    All,
}

impl Again {
    fn keeps(self, outcome: &Outcome) -> bool {
        let has_succeeded = matches!(outcome, Outcome::Succeeded { .. });
        match self {
            Self::Unlucky => has_succeeded || outcome.is_refusal(),
            Self::Failed => has_succeeded,
            Self::All => false,
        }
    }
}

/// A batch that is ready to go on.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Resumed {
    /// The batch.
    pub batch: Batch,
    /// How it stands. The items that it counts are not sent.
    pub status: Status,
    /// How many of the others have had a result that is not kept.
    pub repeated: usize,
}

/// Stores `draft` as `batch`, with the results that are to be kept. `new` is its status with none, and
/// `stored` are the folder's batches from the newest.
pub(crate) fn resume(
    batch: Batch,
    new: Status,
    draft: Draft,
    mut stored: Vec<Stored>,
    again: Again,
) -> Result<Resumed> {
    let (requests, results) = (batch.file(REQUESTS), batch.file(RESULTS));
    stored.retain(|(other, _)| other.file(REQUESTS) != requests);
    // Two hosts may be storing the same items.
    let _alone = private::lock_within(&requests, STORE_TIME).map_err(cannot("write", &requests))?;
    let Some(_owner) = batch.own()? else { return follow(batch, &new, again) };

    let (mut status, again) = carry_over(&batch, new, again)?;
    let mut kept = Kept::new(&batch, &draft, again).map_err(cannot("write", &results))?;
    kept.take_from(&batch, Source::Own, &mut status).map_err(cannot("write", &results))?;
    let sources = if status.is_fresh { &[] } else { &*stored };
    for (other, theirs) in sources {
        let had_none = status.counts.sum() == 0;
        kept.take_from(other, Source::Other, &mut status).map_err(cannot("write", &results))?;
        if had_none && status.counts.sum() > 0 && status.account.is_none() {
            // A file that was edited goes on with the same account.
            status.account = theirs.as_ref().and_then(|it| it.account.clone());
        }
    }
    refuse_if_sending(&stored, &kept.lacking)?;
    let repeated = kept.repeated();
    kept.store(&batch).map_err(cannot("write", &results))?;

    if status.counts.sum() < status.items {
        draft.write(&requests).map_err(cannot("write", &requests))?;
    } else {
        status.ended_at = Some(status.created_at);
        fs::remove_file(&requests).ok();
    }
    fs::remove_file(batch.file(CANCEL)).ok();
    batch.write_status(&status)?;
    Ok(Resumed { batch, status, repeated })
}

/// Joins the run of another program, unless this one asks for something else.
fn follow(batch: Batch, new: &Status, again: Again) -> Result<Resumed> {
    let status = batch.read_status()?;
    let is_same_account = new.account.is_none() || new.account == status.account;
    if again != Again::Unlucky || !is_same_account {
        let message = "another program is running these items otherwise; let it end, or stop it";
        return Err(Error::invalid(message));
    }
    Ok(Resumed { status, batch, repeated: 0 })
}

/// The `new` status with what an earlier run of `batch` has left for the next, and what is then sent again.
fn carry_over(batch: &Batch, new: Status, again: Again) -> Result<(Status, Again)> {
    // A status that is damaged can be made again, since the items and their results are at hand.
    let old = match batch.read_status() {
        Err(error) if error.kind() == ErrorKind::UnsupportedVersion => return Err(error),
        status => status.ok(),
    };
    let account = new.account.or_else(|| old.as_ref()?.account.clone());
    let open = old.filter(|old| old.ended_at.is_none());
    let (was_fresh, is_in_doubt) = open.map_or((false, false), |it| (it.is_fresh, it.is_in_doubt));
    let status = Status { account, is_fresh: was_fresh || again == Again::All, is_in_doubt, ..new };
    // What a fresh run has paid for before it was stopped is fresh too.
    Ok((status, if was_fresh && again == Again::All { Again::Unlucky } else { again }))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// Its results are those of the draft's items, also where they name no digest.
    Own,
    Other,
}

/// The results that a draft keeps, as they are collected. The first one for each item counts.
struct Kept<'a> {
    file: BufWriter<NamedTempFile>,
    again: Again,
    digests: HashMap<&'a str, &'a ItemDigest>,
    /// The items that have none yet.
    lacking: HashSet<&'a ItemDigest>,
    /// The items of which one was passed over.
    dropped: HashSet<&'a ItemDigest>,
}

impl<'a> Kept<'a> {
    fn new(batch: &Batch, draft: &'a Draft, again: Again) -> io::Result<Self> {
        let (file, digests) = (NamedTempFile::new_in(batch.file(""))?, draft.digests());
        let (lacking, dropped) = (digests.values().copied().collect(), HashSet::new());
        Ok(Self { file: BufWriter::new(file), again, digests, lacking, dropped })
    }

    /// Takes what `batch` has for the items that lack a result, and counts it in `status`.
    fn take_from(&mut self, batch: &Batch, source: Source, status: &mut Status) -> io::Result<()> {
        let Ok(Some(mut lines)) = batch.result_lines() else { return Ok(()) };
        while !self.lacking.is_empty()
            && let Ok(Some(line)) = lines.next_whole()
        {
            let is_wanted = source == Source::Own
                || StoredResult::digest_on(&line).is_some_and(|it| self.lacking.contains(&it));
            let result = is_wanted.then(|| serde_json::from_slice::<StoredResult>(&line));
            let Some(Ok(mut result)) = result else { continue };
            let Some(&digest) = self.digests.get(result.custom_id()) else { continue };
            if !self.again.keeps(result.outcome()) {
                self.dropped.insert(digest);
            } else if self.lacking.remove(digest) {
                result.item = Some(digest.clone());
                self.file.write_all(&result.to_line()?)?;
                status.count(result.outcome());
            }
        }
        Ok(())
    }

    /// How many items are sent again although they have had a result.
    fn repeated(&self) -> usize {
        self.dropped.intersection(&self.lacking).count()
    }

    /// Makes these the results of `batch`.
    fn store(self, batch: &Batch) -> io::Result<()> {
        let file = self.file.into_inner()?;
        file.as_file().sync_all()?;
        Ok(file.persist(batch.file(RESULTS)).map(drop)?)
    }
}

/// Fails if a runner has another batch with any of these `items`, which would then be paid for twice.
fn refuse_if_sending(others: &[Stored], items: &HashSet<&ItemDigest>) -> Result<()> {
    let mut known = others.iter().filter_map(|(batch, status)| Some((batch, status.as_ref()?)));
    match known.find(|(batch, _)| is_sending(batch, items)) {
        Some((_, Status { id, .. })) => Err(Error::invalid(format!(
            "another program is sending some of these items in {id}; let it end, or stop it"
        ))),
        None => Ok(()),
    }
}

fn is_sending(batch: &Batch, items: &HashSet<&ItemDigest>) -> bool {
    let Ok(mut lines) = Lines::open(&batch.file(REQUESTS)) else { return false };
    let all = std::iter::from_fn(|| lines.next_whole().ok()?);
    let mut all = all.filter_map(|line| serde_json::from_slice::<Item>(&line).ok());
    matches!(batch.own(), Ok(None)) && all.any(|item| items.contains(&item.digest()))
}
