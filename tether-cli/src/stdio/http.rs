//! The `http` op: a request of the Messages API, answered as the service would answer it. A transport
//! for an SDK then only has to carry bytes.

mod batches;
mod models;
mod page;
mod refusal;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::json;
use tether_core::{Error, ErrorKind, Event, Json, Notice, NoticeKind, Request, Result, Turn};

pub(super) use self::batches::Attended;
use self::page::Query;
use self::refusal::Refusal;
use super::inbound::HttpRequest;
use super::ops::Service;
use super::outbound::{Body, Headers, headers};
use crate::serve::Exchange;
use crate::{run, terminal};

impl Service {
    /// Every failure but a cancel is a response.
    pub(super) async fn http(&self, http: &HttpRequest, exchange: &Exchange<Body>) -> Result<()> {
        if !self.has_witnessed.swap(true, Ordering::Relaxed) {
            terminal::blocking(run::variables::bear_witness).await;
        }
        let mut response = Response {
            service: self,
            exchange,
            account: None,
            of_the_call: Headers::new(),
            has_head: false,
        };
        let refusal = match response.answer(http).await {
            Ok(()) => return Ok(()),
            Err(Failure::Refused(refusal)) => refusal,
            Err(Failure::Failed(error)) if error.kind() == ErrorKind::Cancelled => {
                return Err(error);
            }
            Err(Failure::Failed(error)) => {
                Refusal::of(&error, http.user_agent.as_deref().unwrap_or_default(), &self.advice)
            }
        };
        match response.has_head {
            true => response.event(&refusal.body).await,
            false => response.whole(refusal.status, refusal.headers, &refusal.body).await,
        }
    }
}

enum Failure {
    Failed(Error),
    /// For what no error of a call stands for.
    Refused(Refusal),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl HttpRequest {
    /// The betas of the header that concern the model, and not an endpoint that tether stands in for.
    fn model_betas(&self) -> impl Iterator<Item = &str> {
        let is_ours = |beta: &str| {
            ["message-threads-", "message-batches-", "token-counting-"]
                .iter()
                .any(|it| beta.starts_with(it))
        };
        self.betas
            .iter()
            .flat_map(|header| header.split(','))
            .map(str::trim)
            .filter(move |beta| !is_ours(beta))
    }
}

struct Response<'a> {
    service: &'a Service,
    exchange: &'a Exchange<Body>,
    /// The account whose limits the head carries, unless that is the selected one.
    account: Option<Arc<str>>,
    of_the_call: Headers,
    has_head: bool,
}

impl Response<'_> {
    async fn answer(&mut self, http: &HttpRequest) -> Result<(), Failure> {
        let (path, query) = http.path.split_once('?').unwrap_or((&http.path, ""));
        // The client's base URL may have a path of its own, and may stand for the version too.
        let endpoint = path.rsplit_once("/v1/").map_or(path.trim_start_matches('/'), |(_, it)| it);
        let Service { tether, options, .. } = self.service;
        let request = || -> Result<_> {
            Ok(options
                .complete(Request::try_from(http.body.clone())?.betas(http.model_betas()), None))
        };
        let segments = endpoint.split('/').map(|it| percent_decode_str(it).decode_utf8_lossy());
        let (segments, query) = (Vec::from_iter(segments), Query::parse(query));
        let body = match (http.method.as_str(), &*Vec::from_iter(segments.iter().map(|it| &**it))) {
            // An SDK goes on without a thread once it is told this.
            ("POST", ["messages"]) if http.body.get("thread").is_some() => {
                return Err(Failure::Refused(Refusal::thread()));
            }
            ("POST", ["messages"]) => return Ok(self.message(request()?, http).await?),
            ("POST", ["messages", "count_tokens"]) => {
                json!({"input_tokens": tether.count_tokens(request()?).await?})
            }
            ("POST", ["messages", "batches"]) => self.create_batch(http).await?,
            ("GET", ["messages", "batches"]) => self.list_batches(&query).await?,
            ("GET", ["messages", "batches", id]) => self.attend(&self.batch(id).await?).await?,
            ("GET", ["messages", "batches", id, "results"]) => {
                return Ok(self.batch_results(&self.batch(id).await?).await?);
            }
            ("POST", ["messages", "batches", id, "cancel"]) => {
                self.cancel_batch(&self.batch(id).await?).await?
            }
            ("DELETE", ["messages", "batches", id]) => {
                self.batch(id).await?.delete().await?;
                json!({"id": id, "message_batch_id": id, "type": "message_batch_deleted"})
            }
            ("GET", ["models"]) => models::list(&self.service.models(None).await?, &query)?,
            ("GET", ["models", name]) => models::find(&self.service.models(None).await?, name)
                .ok_or_else(|| missing("model", name))?,
            (method, _) => return Err(Failure::Refused(Refusal::endpoint(method, path))),
        };
        Ok(self.whole(200, Headers::new(), &body).await?)
    }

    async fn message(&mut self, request: Request, http: &HttpRequest) -> Result<()> {
        let is_streamed = http.body["stream"].as_bool().unwrap_or_default();
        let mut turn = self.service.tether.stream(request).confirmed();
        let mut waiting = turn.turn().waiting();
        waiting.mark_changed();
        loop {
            let event = tokio::select! {
                biased;
                Ok(()) = waiting.changed(), if http.report_waits == Some(true) && !self.has_head => {
                    let is_waiting = *waiting.borrow_and_update();
                    self.exchange.send(Body::Waiting(is_waiting)).await;
                    continue;
                }
                event = turn.next() => event,
            };
            let Some(event) = event else { break };
            if !self.has_head {
                self.follow(turn.turn());
            }
            match event? {
                Event::Notice(notice) => self.notify(notice).await,
                event if is_streamed => self.event(&event).await?,
                _ => {}
            }
        }
        match turn.reply().filter(|_| !is_streamed) {
            Some(reply) => {
                self.whole(200, Headers::new(), &encode(reply)?.with("tether", Json::NULL)).await
            }
            None => Ok(()),
        }
    }

    fn follow(&mut self, turn: &Turn) {
        self.account = turn.account();
        let route = turn.route().map(|route| ("tether-route".into(), route.to_string()));
        let id = turn.request_id().map(|id| ("request-id".into(), id.to_string()));
        self.of_the_call.extend(route.into_iter().chain(id));
    }

    async fn notify(&self, notice: Notice) {
        let Service { advice, told, .. } = self.service;
        if !recurs(notice.kind) || told.is_news(&notice.message) {
            self.exchange.send(Body::of(Event::Notice(notice), &advice.without_flags())).await;
        }
    }

    async fn event(&mut self, event: &impl Serialize) -> Result<()> {
        if !self.has_head {
            self.head(200, "text/event-stream", Headers::new()).await;
        }
        let event = encode(event)?;
        let kind = event.str("type").unwrap_or_default();
        self.exchange.send(Body::Chunk(format!("event: {kind}\ndata: {event}\n\n"))).await;
        Ok(())
    }

    async fn whole(&mut self, status: u16, headers: Headers, body: &impl Serialize) -> Result<()> {
        let body = encode(body)?.to_string();
        self.head(status, "application/json", headers).await;
        self.exchange.send(Body::Chunk(body)).await;
        Ok(())
    }

    async fn head(&mut self, status: u16, content_type: &str, mut own: Headers) {
        let allowance = self.service.tether.allowance(self.account.as_deref()).await.ok().flatten();
        own.extend(headers(allowance.as_ref()));
        own.append(&mut self.of_the_call);
        own.insert("content-type".into(), content_type.into());
        self.has_head = true;
        self.exchange.send(Body::Head { status, headers: own }).await;
    }
}

fn encode(value: &impl Serialize) -> Result<Json> {
    Json::encode(value).map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))
}

fn missing(kind: &str, name: &str) -> Failure {
    Failure::Refused(Refusal::not_found(&format!("there is no {kind} {name:?}")))
}

/// Whether a notice of this kind would come again with every call.
fn recurs(kind: NoticeKind) -> bool {
    use NoticeKind::{
        CacheLimited, ClaudeSettings, EnvironmentWithheld, InputAdjusted, LocalBatch,
        OptionIgnored, UntestedVersion,
    };
    matches!(
        kind,
        OptionIgnored
            | InputAdjusted
            | EnvironmentWithheld
            | UntestedVersion
            | ClaudeSettings
            | CacheLimited
            | LocalBatch
    )
}
