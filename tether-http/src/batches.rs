//! The endpoints of the Message Batches API, on batches that run in this process.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use futures::stream;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tether_batch::{Batch, Batches, Item, Progress, Runner, Status};
use tether_core::told::Told;
use tether_core::{Error, Json, Notice, NoticeKind, Result};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::exchange::{Content, Exchange, encode};
use crate::hints::Hints;
use crate::page::Query;
use crate::refusal::{Failure, Refusal};
use crate::{Api, Body};

/// How many notices of a batch wait for the host's next question about it.
const KEPT_NOTICES: usize = 16;

/// The batches that this host has made or asked about, which run until the program ends.
#[derive(Debug, Default)]
pub(crate) struct Attended {
    runs: Mutex<HashMap<String, Run>>,
    leave: CancellationToken,
}

#[derive(Debug)]
struct Run {
    batch: Batch,
    task: JoinHandle<()>,
    news: Arc<Mutex<News>>,
    /// Cancelled once it has begun, or could not.
    start: CancellationToken,
}

/// What a run has to tell the host.
#[derive(Debug, Default)]
struct News {
    notices: Vec<Notice>,
    verdict: Option<Result<Status>>,
}

impl Run {
    fn start(api: &Api, batch: Batch) -> Self {
        let (prepare, leave) = (api.prepare.clone(), api.attended.leave.clone().cancelled_owned());
        let runner = Runner::new(api.tether.clone()).prepare(move |request| prepare(request));
        let (news, start) = (Arc::<Mutex<News>>::default(), CancellationToken::new());
        let task = tokio::spawn({
            let (batch, news, start) = (batch.clone(), news.clone(), start.clone());
            async move {
                let (_at_the_latest, told) = (start.drop_guard_ref(), Told::default());
                let hear = |progress: Progress<'_>| {
                    start.cancel();
                    let notices = &mut news.lock().notices;
                    if let Progress::Notice(notice) = progress
                        && notices.len() < KEPT_NOTICES
                        && told.is_news(&notice.message)
                    {
                        notices.push(notice.clone());
                    }
                };
                let verdict = runner.run_until(&batch, leave, hear).await;
                news.lock().verdict = Some(verdict);
            }
        });
        Self { batch, task, news, start }
    }
}

impl Api {
    /// Has the batches that run here start no further item, and waits until the replies that have begun
    /// are stored. They are paid for, so call this before [`Tether::shutdown`](tether_core::Tether::shutdown).
    pub async fn leave_batches(&self) {
        self.attended.leave.cancel();
        let runs = std::mem::take(&mut *self.attended.runs.lock());
        for Run { batch, task, news, .. } in runs.into_values() {
            task.await.ok();
            let verdict = news.lock().verdict.take();
            // The next host may not stay long enough to meet the failure itself.
            if let Some(Err(error)) = verdict {
                batch.keep_failure(&error).await.ok();
            }
        }
    }
}

impl Exchange {
    fn store(&self) -> Result<&Batches> {
        let none = || Error::invalid("this tether has no home, so it can store no batch");
        self.api.batches.as_ref().ok_or_else(none)
    }

    pub(crate) async fn batch(&self, id: &str) -> Result<Batch, Failure> {
        self.store()?.get(id).await?.ok_or_else(|| Refusal::missing("batch", id).into())
    }

    pub(crate) async fn create_batch(&self) -> Result<Value> {
        let requests = self.body["requests"]
            .as_array()
            .ok_or_else(|| Error::invalid("`requests` must be a list"))?;
        let betas = Vec::from_iter(self.model_betas().map(Json::from));
        let betas = (!betas.is_empty()).then(|| Json::array(betas));
        let read = move |(index, request): (usize, Json)| {
            let unusable =
                |error| Error::invalid(format!("cannot use item {}: {error}", index + 1));
            let mut item = Item::try_from(&request).map_err(unusable)?;
            if let Some(betas) = &betas {
                item.params = item.params.with("betas", betas.clone());
            }
            Ok(item)
        };
        let items = Vec::from(requests).into_iter().enumerate().map(read);
        // An account that does not exist must not be stored with the batch.
        self.api.tether.standing(None).await?;
        let store = Hints::read(&self.head.headers)?.onto_batches(self.store()?.clone());
        let batch = store.submit(items).await?;
        let message = "A batch runs only while the program that has made it, or one that has retrieved \
                       it, keeps running. Each item is an ordinary call, with no discount.";
        self.api.notify(Notice::new(NoticeKind::LocalBatch, message)).await;
        self.attend(&batch).await
    }

    /// Runs `batch` from now on, and describes it. A run that has failed gives its error once.
    pub(crate) async fn attend(&self, batch: &Batch) -> Result<Value> {
        let status = batch.status().await?;
        let runs = &self.api.attended.runs;
        let (news, start) = {
            let mut runs = runs.lock();
            let run = runs.entry(status.id.clone());
            let run = run.or_insert_with(|| Run::start(&self.api, batch.clone()));
            (run.news.clone(), run.start.clone())
        };
        // On a full disk a run cannot begin, and cannot keep that failure for a later host either.
        start.cancelled().await;
        let News { notices, verdict } = std::mem::take(&mut *news.lock());
        if verdict.is_some() || status.ended_at.is_some() {
            runs.lock().remove(&status.id);
        }
        for notice in notices {
            self.api.notify(notice).await;
        }
        if status.ended_at.is_none() && status.cancelled_at.is_none() {
            batch.take_failure().await?;
        }
        let latest = verdict.transpose()?;
        Ok(self.describe(&latest.unwrap_or(status)))
    }

    pub(crate) async fn cancel_batch(&self, batch: &Batch) -> Result<Value> {
        if batch.status().await?.ended_at.is_none() {
            batch.cancel().await?;
        }
        self.attend(batch).await
    }

    pub(crate) async fn list_batches(&self, query: &Query<'_>) -> Result<Value, Failure> {
        let all = self.store()?.list().await?;
        query.page("batch", &Vec::from_iter(all.iter().map(|it| self.describe(it))))
    }

    pub(crate) async fn batch_results(batch: &Batch) -> Result<Content> {
        let lines = stream::try_unfold(batch.results().await?, async |mut results| {
            let Some(result) = results.next().await? else { return Ok(None) };
            Ok(Some((format!("{}\n", encode(&result)?), results)))
        });
        Ok(Content { media_type: "application/x-jsonl", body: Body::streamed(lines) })
    }

    fn describe(&self, status: &Status) -> Value {
        // A client fetches the results from the address that it is given, so that is the one it has used.
        let origin = self.head.uri.scheme().zip(self.head.uri.authority());
        let origin = origin.map(|(scheme, host)| format!("{scheme}://{host}")).unwrap_or_default();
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
            "results_url": ended_at.map(|_| format!("{origin}/v1/messages/batches/{id}/results")),
        })
    }
}
