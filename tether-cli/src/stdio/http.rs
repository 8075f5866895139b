//! The `http` op: a request of the Messages API, answered as the service would answer it. A transport
//! for an SDK then only has to carry bytes.

mod refusal;

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use tether_claude::models::Models;
use tether_core::{Error, ErrorKind, Event, Json, NoticeKind, Request, Result, Turn};

use self::refusal::Refusal;
use super::inbound::HttpRequest;
use super::ops::Service;
use super::outbound::{Body, Headers, headers};
use crate::serve::Exchange;

impl Service {
    /// Every failure but a cancel is a response.
    pub(super) async fn http(&self, http: &HttpRequest, exchange: &Exchange<Body>) -> Result<()> {
        let mut response = Response {
            service: self,
            exchange,
            account: None,
            of_the_call: Headers::new(),
            has_head: false,
        };
        // The client's base URL may have a path of its own, and may stand for the version too.
        let endpoint =
            http.path.rsplit_once("/v1/").map_or(http.path.trim_start_matches('/'), |(_, it)| it);
        let outcome = match (http.method.as_str(), endpoint) {
            // An SDK goes on without a thread once it is told this.
            ("POST", "messages") if http.body.get("thread").is_some() => {
                Ok(Some(Refusal::thread()))
            }
            ("POST", "messages") => response.message(http).await.map(|()| None),
            ("GET", "models") => response.models().await.map(|()| None),
            (method, _) => Ok(Some(Refusal::endpoint(method, &http.path))),
        };
        let refusal = match outcome {
            Ok(None) => return Ok(()),
            Ok(Some(refusal)) => refusal,
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(error) => {
                Refusal::of(&error, http.user_agent.as_deref().unwrap_or_default(), &self.advice)
            }
        };
        match response.has_head {
            true => response.event(&refusal.body).await,
            false => response.whole(refusal.status, refusal.headers, &refusal.body).await,
        }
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
    async fn message(&mut self, http: &HttpRequest) -> Result<()> {
        let Service { tether, options, advice, told } = self.service;
        let betas = http.betas.iter().flat_map(|header| header.split(','));
        let betas = betas.filter(|beta| !beta.trim().starts_with("message-threads-"));
        let request = options.complete(Request::try_from(http.body.clone())?.betas(betas), None);
        let is_streamed = http.body["stream"].as_bool().unwrap_or_default();

        let mut turn = tether.stream(request).confirmed();
        while let Some(event) = turn.next().await {
            if !self.has_head {
                self.follow(turn.turn());
            }
            match event? {
                Event::Notice(notice) if !recurs(notice.kind) || told.is_news(&notice.message) => {
                    self.exchange
                        .send(Body::of(Event::Notice(notice), &advice.without_flags()))
                        .await;
                }
                Event::Notice(_) => {}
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

    async fn models(&mut self) -> Result<()> {
        let page = page(&self.service.models(None).await?);
        self.whole(200, Headers::new(), &page).await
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

/// The API's list of models. Claude Code does not say when one was released.
fn page(models: &Models) -> Value {
    let data = models.distinct().map(|(id, model)| {
        json!({
            "type": "model", "id": id, "display_name": model.title(),
            "created_at": "1970-01-01T00:00:00Z",
            "max_input_tokens": model.context_window, "max_tokens": model.max_output_tokens,
        })
    });
    let data: Vec<_> = data.collect();
    let [first, last] = [data.first(), data.last()].map(|model| model.map(|model| &model["id"]));
    json!({"data": data, "has_more": false, "first_id": first, "last_id": last})
}

/// Whether a notice of this kind would come again with every call.
fn recurs(kind: NoticeKind) -> bool {
    use NoticeKind::{
        CacheLimited, ClaudeSettings, EnvironmentWithheld, InputAdjusted, OptionIgnored,
        UntestedVersion,
    };
    matches!(
        kind,
        OptionIgnored
            | InputAdjusted
            | EnvironmentWithheld
            | UntestedVersion
            | ClaudeSettings
            | CacheLimited
    )
}
