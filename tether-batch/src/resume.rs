//! A batch is its items: it starts from the results that equal items have had, in any batch. All of this
//! blocks.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::{BufWriter, Write};

use tether_core::{Error, Result};

use crate::batch::{REQUESTS, RESULTS};
use crate::draft::Draft;
use crate::item::{ItemDigest, StoredResult};
use crate::lines::{Lines, cannot};
use crate::{Batch, Item, Outcome, Status};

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

/// Gives `batch` the results of `draft` that are to be kept, and counts them in `status`. Each is the latest
/// that it or one of the `others` has. Those are ordered from the newest. Returns how many are not kept.
pub(crate) fn gather(
    batch: &Batch,
    others: &[(Batch, Option<Status>)],
    draft: &Draft,
    again: Again,
    status: &mut Status,
) -> Result<usize> {
    let path = batch.file(RESULTS);
    let failed = cannot("write", &path);
    let mut file =
        BufWriter::new(tempfile::NamedTempFile::new_in(batch.file("")).map_err(&failed)?);
    let digests: HashMap<&str, &ItemDigest> = draft.digests();
    let mut lacking: HashSet<ItemDigest> = digests.values().copied().cloned().collect();
    let mut dropped = HashSet::new();
    let sources = if status.is_fresh { &[] } else { others };
    let sources = sources.iter().map(|(other, status)| (other, status.as_ref()));
    for (index, (source, theirs)) in [(batch, None)].into_iter().chain(sources).enumerate() {
        let Some(mut lines) = source.result_lines().ok().flatten() else { continue };
        while !lacking.is_empty()
            && let Ok(Some(line)) = lines.next_whole()
        {
            if index > 0 && !StoredResult::digest_on(&line).is_some_and(|it| lacking.contains(&it))
            {
                continue;
            }
            let Ok(mut result) = serde_json::from_slice::<StoredResult>(&line) else { continue };
            // The batch's own results are those of its items, also where they do not say so.
            let Some(digest) = digests.get(result.custom_id()).copied() else { continue };
            if !again.keeps(result.outcome()) {
                dropped.insert(digest);
            } else if lacking.remove(digest) {
                result.item = Some(digest.clone());
                result.to_line().and_then(|line| file.write_all(&line)).map_err(&failed)?;
                if status.counts.sum() == 0 && status.account.is_none() {
                    // A file that was edited goes on with the same account.
                    status.account = theirs.and_then(|it| it.account.clone());
                }
                status.count(result.outcome());
            }
        }
    }
    if let Some(Status { id, .. }) = others
        .iter()
        .find_map(|(other, status)| status.as_ref().filter(|_| is_sending(other, &lacking)))
    {
        return Err(Error::invalid(format!(
            "another program is sending some of these items in {id}; let it end, or stop it"
        )));
    }
    let file = file.into_inner().map_err(|error| failed(error.into_error()))?;
    file.as_file().sync_all().and_then(|()| fs::rename(file.path(), &path)).map_err(&failed)?;
    Ok(dropped.into_iter().filter(|digest| lacking.contains(*digest)).count())
}

/// Whether a runner has `batch`, and that has any of these `items`.
fn is_sending(batch: &Batch, items: &HashSet<ItemDigest>) -> bool {
    let Ok(mut lines) = Lines::open(&batch.file(REQUESTS)) else { return false };
    let all = std::iter::from_fn(|| lines.next_whole().ok()?);
    let mut all = all.filter_map(|line| serde_json::from_slice::<Item>(&line).ok());
    matches!(batch.own(), Ok(None)) && all.any(|item| items.contains(&item.digest()))
}
