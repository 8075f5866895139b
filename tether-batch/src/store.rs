//! The folder that holds all batches.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tether_core::{Result, private};
use uuid::Uuid;

use crate::batch::REQUESTS;
use crate::draft::Draft;
use crate::lines::cannot;
use crate::status::TIME_TO_KEEP;
use crate::{Batch, Item, Status, unblock};

/// The name of that folder in tether's home.
pub const FOLDER_NAME: &str = "batches";

const ID_PREFIX: &str = "msgbatch_";
/// How long another host may take to store the largest batch.
const STORE_TIME: Duration = Duration::from_secs(60);

/// The batches in one private folder, which several processes may share. Each is removed 29 days after it
/// was made.
#[derive(Debug, Clone)]
pub struct Batches {
    folder: PathBuf,
    account: Option<String>,
}

impl Batches {
    /// This does no I/O.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), account: None }
    }

    /// Has new batches run on this account, whichever host resumes them.
    #[must_use]
    pub fn account(self, name: impl Into<String>) -> Self {
        Self { account: Some(name.into()), ..self }
    }

    /// Checks all `items`, and stores them as a new batch. It sends nothing.
    pub async fn create(
        &self,
        items: impl IntoIterator<Item = Result<Item>> + Send + 'static,
    ) -> Result<Batch> {
        self.store(items, |_| Uuid::new_v4()).await
    }

    /// The same, unless this method has already stored equal items: then it gives that batch.
    pub async fn create_or_resume(
        &self,
        items: impl IntoIterator<Item = Result<Item>> + Send + 'static,
    ) -> Result<Batch> {
        self.store(items, |draft| {
            Uuid::from_bytes(std::array::from_fn(|at| draft.digest.as_bytes()[at]))
        })
        .await
    }

    /// The batch with this id, if there is one.
    pub async fn get(&self, id: &str) -> Result<Option<Batch>> {
        let (folder, id) = (self.folder.clone(), id.to_owned());
        unblock(move || Ok(kept(&folder, &id).filter(Batch::is_stored))).await
    }

    /// How each batch stands, from the newest.
    pub async fn list(&self) -> Result<Vec<Status>> {
        let folder = self.folder.clone();
        unblock(move || {
            let stored = all_kept(&folder).filter(Batch::is_stored);
            let mut all = stored.map(|batch| batch.read_status()).collect::<Result<Vec<_>>>()?;
            all.sort_by_key(|status| std::cmp::Reverse(status.created_at));
            Ok(all)
        })
        .await
    }

    /// Removes the batches that are too old, as storing or listing does too.
    pub async fn sweep(&self) -> Result<()> {
        let folder = self.folder.clone();
        unblock(move || {
            all_kept(&folder).for_each(drop);
            Ok(())
        })
        .await
    }

    async fn store(
        &self,
        items: impl IntoIterator<Item = Result<Item>> + Send + 'static,
        name: fn(&Draft) -> Uuid,
    ) -> Result<Batch> {
        self.sweep().await?;
        let Self { folder, account } = self.clone();
        unblock(move || {
            let draft = Draft::new(&folder, items.into_iter())?;
            let id = format!("{ID_PREFIX}{}", name(&draft).simple());
            let batch = Batch::at(folder.join(&id));
            let requests = batch.file(REQUESTS);
            let failed = cannot("write", &requests);
            // Two hosts may be storing the same items.
            let _alone = private::lock_within(&requests, STORE_TIME).map_err(&failed)?;
            if !batch.is_stored() {
                let status = Status {
                    id,
                    account,
                    created_at: SystemTime::now(),
                    cancelled_at: None,
                    ended_at: None,
                    items: draft.len(),
                    counts: Default::default(),
                    usage: Default::default(),
                };
                draft.write(&requests).map_err(&failed)?;
                batch.write_status(&status)?;
            }
            Ok(batch)
        })
        .await
    }
}

fn all_kept(folder: &Path) -> impl Iterator<Item = Batch> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| kept(folder, entry.file_name().to_str()?))
}

/// The batch that `id` would name. One that is too old is removed instead.
fn kept(folder: &Path, id: &str) -> Option<Batch> {
    // An id comes from outside, and must not lead to another folder.
    id.strip_prefix(ID_PREFIX).filter(|rest| Uuid::try_parse(rest).is_ok())?;
    let (path, batch) = (folder.join(id), Batch::at(folder.join(id)));
    // What a kill has left half stored has no status.
    let made = batch
        .read_status()
        .map(|status| status.created_at)
        .or_else(|_| path.metadata()?.modified());
    if made.ok()?.elapsed().is_ok_and(|age| age > TIME_TO_KEEP) {
        fs::remove_dir_all(path).ok();
        return None;
    }
    Some(batch)
}
