//! One request on its way to a response: which endpoint answers it, and the head of that answer.

use std::collections::HashMap;
use std::sync::Arc;

use http::request::Parts;
use http::{HeaderName, HeaderValue, StatusCode};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::json;
use tether_core::{Allowance, Error, ErrorKind, Json, Request, Result};

use crate::hints::Hints;
use crate::page::Query;
use crate::refusal::{Failure, Refusal};
use crate::{Api, Body, models};

const CHAT: &str = "chat/completions";

pub(crate) struct Exchange {
    pub(crate) api: Api,
    pub(crate) head: Parts,
    pub(crate) body: Json,
    /// The account whose limits the response carries, unless that is the selected one.
    pub(crate) account: Option<Arc<str>>,
    /// The response's headers so far.
    pub(crate) headers: HashMap<&'static str, String>,
}

/// What an endpoint answers with.
pub(crate) struct Content {
    pub(crate) media_type: &'static str,
    pub(crate) body: Body,
}

impl Content {
    pub(crate) fn json(value: &impl Serialize) -> Result<Self> {
        Ok(Self { media_type: "application/json", body: Body::whole(encode(value)?.to_string()) })
    }
}

impl Exchange {
    pub(crate) fn new(api: Api, head: Parts) -> Self {
        Self { api, head, body: Json::NULL, account: None, headers: HashMap::new() }
    }

    /// Answers the request, whose `body` may have been unreadable.
    pub(crate) async fn respond(mut self, body: Result<Json>) -> http::Response<Body> {
        let (status, content) = match self.route(body).await {
            Ok(content) => (StatusCode::OK, content),
            Err(failure) => {
                let Refusal { status, headers, body } = self.refusal(failure);
                self.headers.extend(headers);
                let body = Body::whole(body.to_string());
                (status, Content { media_type: "application/json", body })
            }
        };
        // OpenAI's clients read the id under this name.
        let id = self.headers.get("request-id").filter(|_| self.endpoint() == CHAT).cloned();
        self.headers.extend(id.map(|id| ("x-request-id", id)));
        let allowance = self.api.tether.allowance(self.account.as_deref()).await.ok().flatten();
        let own = self.headers.into_iter().chain([("content-type", content.media_type.into())]);
        let own = own.map(|(name, value)| (name.to_owned(), value));
        let mut response = http::Response::new(content.body);
        *response.status_mut() = status;
        for (name, value) in allowance.iter().flat_map(Allowance::headers).chain(own) {
            // Some come from the CLI, and one that no header can hold must not cost the reply.
            if let (Ok(name), Ok(value)) =
                (HeaderName::try_from(name), HeaderValue::try_from(value))
            {
                response.headers_mut().insert(name, value);
            }
        }
        response
    }

    /// The path after the version. A client's base URL may have a path of its own, and may stand for the
    /// version too.
    fn endpoint(&self) -> &str {
        let path = self.head.uri.path();
        path.rsplit_once("/v1/").map_or(path.trim_start_matches('/'), |(_, it)| it)
    }

    async fn route(&mut self, body: Result<Json>) -> Result<Content, Failure> {
        let (method, uri) = (self.head.method.clone(), self.head.uri.clone());
        let (path, query) = (uri.path(), Query::parse(uri.query().unwrap_or_default()));
        let endpoint = self.endpoint().to_owned();
        // An upload is no JSON, and is better told that its endpoint is not served.
        if endpoint.starts_with("messages") || endpoint == CHAT {
            self.body = body?;
        }
        let segments = endpoint.split('/').map(|it| percent_decode_str(it).decode_utf8_lossy());
        let segments = Vec::from_iter(segments);
        let tether = self.api.tether.clone();
        let document = match (method.as_str(), &*Vec::from_iter(segments.iter().map(|it| &**it))) {
            // An SDK goes on without a thread once it is told this.
            ("POST", ["messages"]) if self.body.get("thread").is_some() => {
                return Err(Refusal::thread().into());
            }
            ("POST", ["messages"]) => return Ok(self.message().await?),
            ("POST", ["chat", "completions"]) => return self.chat().await,
            ("POST", ["messages", "count_tokens"]) => {
                json!({"input_tokens": tether.count_tokens(self.request()?).await?})
            }
            ("POST", ["messages", "batches"]) => self.create_batch().await?,
            ("GET", ["messages", "batches"]) => self.list_batches(&query).await?,
            ("GET", ["messages", "batches", id]) => self.attend(&self.batch(id).await?).await?,
            ("GET", ["messages", "batches", id, "results"]) => {
                return Ok(Self::batch_results(&self.batch(id).await?).await?);
            }
            ("POST", ["messages", "batches", id, "cancel"]) => {
                self.cancel_batch(&self.batch(id).await?).await?
            }
            ("DELETE", ["messages", "batches", id]) => {
                self.batch(id).await?.delete().await?;
                json!({"id": id, "message_batch_id": id, "type": "message_batch_deleted"})
            }
            ("GET", ["models"]) => models::list(&tether.models(None).await?, &query)?,
            ("GET", ["models", name]) => models::find(&tether.models(None).await?, name)
                .ok_or_else(|| Refusal::missing("model", name))?,
            (method, _) => return Err(Refusal::endpoint(method, path).into()),
        };
        Ok(Content::json(&document)?)
    }

    /// The call that the body and the headers ask for.
    pub(crate) fn request(&self) -> Result<Request> {
        self.completed(Request::try_from(self.body.clone())?)
    }

    /// Adds to `request` what the headers and the host say.
    pub(crate) fn completed(&self, request: Request) -> Result<Request> {
        let request = Hints::read(&self.head.headers)?.onto_call(request.betas(self.model_betas()));
        Ok((self.api.prepare)(request))
    }

    /// The betas of the header that concern the model, and not an endpoint that tether stands in for.
    pub(crate) fn model_betas(&self) -> impl Iterator<Item = &str> {
        const OURS: [&str; 3] = ["message-threads-", "message-batches-", "token-counting-"];
        let lists = self.head.headers.get_all("anthropic-beta").into_iter();
        let betas = lists.filter_map(|list| list.to_str().ok()).flat_map(|list| list.split(','));
        betas.map(str::trim).filter(|beta| !OURS.iter().any(|ours| beta.starts_with(ours)))
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    pub(crate) fn refusal(&self, failure: Failure) -> Refusal {
        let refusal = match failure {
            Failure::Refused(refusal) => refusal,
            Failure::Failed(error) => {
                let user_agent = self.header("user-agent").unwrap_or_default();
                Refusal::of(&error, &(self.api.explain)(&error), user_agent)
            }
        };
        if self.endpoint() == CHAT { refusal.in_openai_shape() } else { refusal }
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Json> {
    Json::encode(value).map_err(|error| Error::new(ErrorKind::Internal, error.to_string()))
}
