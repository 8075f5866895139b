//! The folder that holds all batches.

use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use tether_core::{CachePolicy, Result, private};
use uuid::Uuid;

use crate::batch::REQUESTS;
use crate::draft::Draft;
use crate::lines::cannot;
use crate::resume::Stored;
use crate::status::TIME_TO_KEEP;
use crate::{Again, Batch, Item, Resumed, Status, resume, unblock};

/// The name of that folder in tether's home.
pub const FOLDER_NAME: &str = "batches";

const ID_PREFIX: &str = "msgbatch_";

/// The batches in one private folder, which several processes may share. Each is removed 29 days after it
/// was made.
#[derive(Debug, Clone)]
pub struct Batches {
    folder: PathBuf,
    account: Option<String>,
    label: Option<String>,
    cache_policy: Option<CachePolicy>,
}

impl Batches {
    /// This does no I/O.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), account: None, label: None, cache_policy: None }
    }

    /// Has the batches that it gives run on this account. A host that resumes one and names no account
    /// goes on with the same.
    #[must_use]
    pub fn account(self, name: impl Into<String>) -> Self {
        Self { account: Some(name.into()), ..self }
    }

    /// Gives the batches that it stores this [label](Status::label).
    #[must_use]
    pub fn label(self, label: impl Into<String>) -> Self {
        Self { label: Some(label.into()), ..self }
    }

    /// Has the batches that it stores run with this policy, whichever host runs them.
    #[must_use]
    pub fn cache_policy(self, policy: CachePolicy) -> Self {
        Self { cache_policy: Some(policy), ..self }
    }

    /// Checks all `items`, and stores them as a new batch. It sends nothing.
    pub async fn create(
        &self,
        items: impl IntoIterator<Item = Result<Item>> + Send + 'static,
    ) -> Result<Batch> {
        self.store_new(items, true).await
    }

    /// The same, but as on the API only the ids are checked. An item that is wrong otherwise will be errored.
    pub async fn submit(
        &self,
        items: impl IntoIterator<Item = Result<Item>> + Send + 'static,
    ) -> Result<Batch> {
        self.store_new(items, false).await
    }

    /// [`resume`](Self::resume), with the default for what is sent again.
    pub async fn create_or_resume(
        &self,
        items: impl IntoIterator<Item = Result<Item>> + Send + 'static,
    ) -> Result<Batch> {
        Ok(self.resume(items, Again::default()).await?.batch)
    }

    /// Checks all `items`, and gives their batch. Each that has a stored result, in any batch, keeps that,
    /// unless it is to be sent `again`. Items are equal if their ids and their bodies are.
    pub async fn resume(
        &self,
        items: impl IntoIterator<Item = Result<Item>> + Send + 'static,
        again: Again,
    ) -> Result<Resumed> {
        let this = self.clone();
        unblock(move || {
            let others = this.newest_first();
            let draft = Draft::new(&this.folder, items.into_iter(), true)?;
            let uuid = Uuid::from_bytes(std::array::from_fn(|at| draft.digest.as_bytes()[at]));
            let (batch, status) = this.named(uuid, &draft);
            resume::resume(batch, status, draft, others, again)
        })
        .await
    }

    /// The batch with this id, if there is one.
    pub async fn get(&self, id: &str) -> Result<Option<Batch>> {
        let (this, id) = (self.clone(), id.to_owned());
        unblock(move || Ok(this.kept(&id).filter(Batch::is_stored))).await
    }

    /// How each batch stands, from the newest. One whose status cannot be read is left out.
    pub async fn list(&self) -> Result<Vec<Status>> {
        let this = self.clone();
        unblock(move || {
            Ok(this.newest_first().into_iter().filter_map(|(_, status)| status).collect())
        })
        .await
    }

    /// Removes the batches that are too old, as storing or listing does too.
    pub async fn sweep(&self) -> Result<()> {
        self.list().await.map(drop)
    }

    async fn store_new(
        &self,
        items: impl IntoIterator<Item = Result<Item>> + Send + 'static,
        is_strict: bool,
    ) -> Result<Batch> {
        self.sweep().await?;
        let this = self.clone();
        unblock(move || {
            let draft = Draft::new(&this.folder, items.into_iter(), is_strict)?;
            let (batch, status) = this.named(Uuid::new_v4(), &draft);
            let requests = batch.file(REQUESTS);
            let stored = private::create_dir(&batch.file("")).and_then(|()| draft.write(&requests));
            stored.map_err(cannot("write", &requests))?;
            batch.write_status(&status).map(|()| batch)
        })
        .await
    }

    /// The batch with this name, and the status that it has if it is made of `draft` now.
    fn named(&self, uuid: Uuid, draft: &Draft) -> (Batch, Status) {
        let status = Status {
            id: format!("{ID_PREFIX}{}", uuid.simple()),
            account: self.account.clone(),
            label: self.label.clone(),
            cache_policy: self.cache_policy,
            created_at: SystemTime::now(),
            cancelled_at: None,
            ended_at: None,
            items: draft.len(),
            counts: Default::default(),
            cut: 0,
            usage: Default::default(),
            is_fresh: false,
            is_in_doubt: false,
        };
        (Batch::at(self.folder.join(&status.id), self.account.clone()), status)
    }

    fn newest_first(&self) -> Vec<Stored> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let batches = entries.filter_map(|entry| self.kept(entry.file_name().to_str()?));
        let mut all =
            Vec::from_iter(batches.map(|batch| (batch.clone(), batch.read_status().ok())));
        all.sort_by_key(|(_, status)| std::cmp::Reverse(status.as_ref().map(|it| it.created_at)));
        all
    }

    /// The batch that `id` would name. One that is too old is removed instead.
    fn kept(&self, id: &str) -> Option<Batch> {
        // An id comes from outside, and must not lead to another folder.
        id.strip_prefix(ID_PREFIX).filter(|rest| Uuid::try_parse(rest).is_ok())?;
        let path = self.folder.join(id);
        let batch = Batch::at(path.clone(), self.account.clone());
        // What a kill has left half stored has no status.
        let made = batch.read_status().map(|status| status.created_at);
        let made = made.or_else(|_| path.metadata()?.modified());
        if made.ok()?.elapsed().is_ok_and(|age| age > TIME_TO_KEEP) {
            fs::remove_dir_all(path).ok();
            return None;
        }
        Some(batch)
    }
}
