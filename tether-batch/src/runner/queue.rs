//! The items that are still to be sent. Those of a family whose week is full are passed over for now.

use std::collections::HashSet;

use tether_core::Result;
use tether_core::model::{Family, Model};

use crate::batch::REQUESTS;
use crate::lines::{Lines, take_next};
use crate::{Batch, Item};

pub(super) struct Queue<'a> {
    batch: &'a Batch,
    lines: Option<Lines>,
    /// The ids that have a result, or have been given out.
    taken: HashSet<String>,
    /// The families of which this pass over the file has left items out.
    passed_over: Vec<Family>,
}

impl<'a> Queue<'a> {
    pub(super) async fn open(batch: &'a Batch, ended: HashSet<String>) -> Result<Self> {
        Ok(Self { batch, lines: Some(open(batch).await?), taken: ended, passed_over: Vec::new() })
    }

    /// The next item whose family is not among those that `wait`.
    pub(super) async fn next(&mut self, wait: &[Family]) -> Result<Option<Item>> {
        loop {
            match take_next::<Item>(&mut self.lines).await? {
                Some(item) if self.taken.contains(&item.custom_id) => {}
                Some(item) if wait.contains(&family(&item)) => {
                    self.passed_over
                        .extend(Some(family(&item)).filter(|it| !self.passed_over.contains(it)));
                }
                Some(item) => {
                    self.taken.insert(item.custom_id.clone());
                    return Ok(Some(item));
                }
                None if self.passed_over.iter().all(|family| wait.contains(family)) => {
                    self.lines = None;
                    return Ok(None);
                }
                None => {
                    (self.lines, self.passed_over) = (Some(open(self.batch).await?), Vec::new())
                }
            }
        }
    }

    /// The item that would be sent last.
    pub(super) async fn last(&mut self) -> Result<Option<Item>> {
        let (mut lines, mut last) = (Some(open(self.batch).await?), None);
        while let Some(item) = take_next::<Item>(&mut lines).await? {
            last = Some(item).filter(|it| !self.taken.contains(&it.custom_id)).or(last);
        }
        self.taken.extend(last.iter().map(|item| item.custom_id.clone()));
        Ok(last)
    }
}

pub(super) fn family(item: &Item) -> Family {
    Model::of(item.params.str("model").unwrap_or_default()).family
}

async fn open(batch: &Batch) -> Result<Lines> {
    batch.unblock(|batch| Lines::open(&batch.file(REQUESTS))).await
}
