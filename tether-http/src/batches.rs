//! The endpoints of the Message Batches API, on batches that run in this process.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tether_batch::{Batch, Item, Progress, Runner, Status};
use tether_claude::told::Told;
use tether_core::{Error, Json, Notice, NoticeKind, Result};
use tokio::task::JoinHandle;

use super::{Failure, Query, Response, encode, missing};
use crate::run::variables::NOWHERE;
use crate::stdio::inbound::HttpRequest;
use crate::stdio::outbound::{Body, Headers};

/// How many notices of a batch wait for the host's next question about it.
const KEPT_NOTICES: usize = 16;

/// The batches that this host has made or asked about, which run until the program ends.
#[derive(Debug, Default)]
pub(in crate::stdio) struct Attended(Mutex<HashMap<String, Run>>);

#[derive(Debug)]
struct Run {
    task: JoinHandle<Result<Status>>,
    notices: Arc<Mutex<Vec<Notice>>>,
}

impl Run {
    fn start(runner: Runner, batch: Batch) -> Self {
        let (notices, told) = (Arc::<Mutex<Vec<Notice>>>::default(), Told::default());
        let kept = notices.clone();
        let keep = move |progress: Progress<'_>| {
            if let Progress::Notice(notice) = progress
                && kept.lock().len() < KEPT_NOTICES
                && told.is_news(&notice.message)
            {
                kept.lock().push(notice.clone());
            }
        };
        Self { task: tokio::spawn(async move { runner.run(&batch, keep).await }), notices }
    }
}

impl Response<'_> {
    pub(super) async fn batch(&self, id: &str) -> Result<Batch, Failure> {
        self.service.options.batches()?.get(id).await?.ok_or_else(|| missing("batch", id))
    }

    pub(super) async fn create_batch(&self, http: &HttpRequest) -> Result<Value> {
        let requests = http.body["requests"]
            .as_array()
            .ok_or_else(|| Error::invalid("`requests` must be a list"))?;
        let betas = Vec::from_iter(http.model_betas().map(Json::from));
        let betas = (!betas.is_empty()).then(|| Json::array(betas));
        let read = move |(index, request): (usize, Json)| {
            let mut item: Item = serde_json::from_str(&request.to_string()).map_err(|_| {
                Error::invalid(format!(
                    "cannot use item {}: it needs `custom_id` and `params`",
                    index + 1
                ))
            })?;
            if let Some(betas) = &betas {
                item.params = item.params.with("betas", betas.clone());
            }
            Ok(item)
        };
        let items = Vec::from(requests).into_iter().enumerate().map(read);
        let batch = self.service.options.batches()?.create(items).await?;
        let message = "A batch runs only while the program that has made it, or one that has retrieved \
                       it, keeps running. Each item is an ordinary call, with no discount.";
        self.notify(Notice::new(NoticeKind::LocalBatch, message)).await;
        self.attend(&batch).await
    }

    /// Runs `batch` from now on, and describes it. A run that has failed gives its error once.
    pub(super) async fn attend(&self, batch: &Batch) -> Result<Value> {
        let status = batch.status().await?;
        let (notices, verdict) = {
            let mut runs = self.service.attended.0.lock();
            let run = runs.entry(status.id.clone());
            let run = run.or_insert_with(|| {
                Run::start(Runner::new(self.service.tether.clone()), batch.clone())
            });
            let (notices, verdict) =
                (std::mem::take(&mut *run.notices.lock()), (&mut run.task).now_or_never());
            if verdict.is_some() || status.ended_at.is_some() {
                runs.remove(&status.id);
            }
            (notices, verdict)
        };
        for notice in notices {
            self.notify(notice).await;
        }
        let latest = verdict.and_then(Result::ok).transpose()?;
        Ok(describe(&latest.unwrap_or(status)))
    }

    pub(super) async fn cancel_batch(&self, batch: &Batch) -> Result<Value> {
        if batch.status().await?.ended_at.is_none() {
            batch.cancel().await?;
        }
        self.attend(batch).await
    }

    pub(super) async fn list_batches(&self, query: &Query<'_>) -> Result<Value, Failure> {
        let all = self.service.options.batches()?.list().await?;
        query.page("batch", &Vec::from_iter(all.iter().map(describe)))
    }

    pub(super) async fn batch_results(&mut self, batch: &Batch) -> Result<()> {
        let mut results = batch.results().await?;
        self.head(200, "application/x-jsonl", Headers::new()).await;
        while let Some(result) = results.next().await? {
            self.exchange.send(Body::Chunk(format!("{}\n", encode(&result)?))).await;
        }
        Ok(())
    }
}

fn describe(status: &Status) -> Value {
    let Status { id, created_at, cancelled_at, ended_at, items, counts, .. } = status;
    let time = |time: &SystemTime| humantime::format_rfc3339_millis(*time).to_string();
    let state = match (ended_at, cancelled_at) {
        (Some(_), _) => "ended",
        (None, Some(_)) => "canceling",
        (None, None) => "in_progress",
    };
    let mut counts_by_state = json!(counts);
    counts_by_state["processing"] = items.saturating_sub(counts.sum()).into();
    json!({
        "id": id, "type": "message_batch", "processing_status": state, "request_counts": counts_by_state,
        "created_at": time(created_at), "expires_at": time(&status.expires_at()),
        "ended_at": ended_at.as_ref().map(time), "cancel_initiated_at": cancelled_at.as_ref().map(time),
        "archived_at": null,
        "results_url": ended_at.map(|_| format!("{NOWHERE}/v1/messages/batches/{id}/results")),
    })
}
