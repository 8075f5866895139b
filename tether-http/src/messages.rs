//! `POST /v1/messages`, whole and streamed.

use futures::{Stream, StreamExt, stream};
use serde::Serialize;
use tether_core::{Confirmed, Error, ErrorKind, Event, Json, Reply, Request, Result};

use crate::exchange::{Content, Exchange, encode};
use crate::refusal::Refusal;
use crate::{Api, Body};

/// A call whose reply has begun, so that its response can have a head.
pub(crate) struct Begun {
    api: Api,
    turn: Confirmed,
    /// The event that has shown the reply to begin, until it is passed on.
    first: Option<Event>,
}

impl Exchange {
    pub(crate) async fn message(&mut self) -> Result<Content> {
        let call = self.begin(self.request()?).await?;
        if self.body["stream"].as_bool() != Some(true) {
            return Content::json(&encode(&self.finish(call).await?)?.with("tether", Json::NULL));
        }
        let explain = self.api.explain.clone();
        let chunks = call.events().map(move |event| match event {
            Ok(event) => server_sent(&event),
            Err(error) => server_sent(&Refusal::of(&error, &explain(&error), "").body),
        });
        Ok(Content { media_type: "text/event-stream", body: Body::streamed(chunks) })
    }

    /// Makes the call, and waits for its first event. Until then a failure can still be a status.
    pub(crate) async fn begin(&mut self, request: Request) -> Result<Begun> {
        let turn = self.api.tether.stream(request).confirmed();
        let mut waiting = turn.turn().waiting();
        waiting.mark_changed();
        let mut call = Begun { api: self.api.clone(), turn, first: None };
        let first = loop {
            let event = tokio::select! {
                biased;
                Ok(()) = waiting.changed() => {
                    let is_waiting = *waiting.borrow_and_update();
                    self.api.listener.waiting(is_waiting).await;
                    continue;
                }
                event = call.turn.next() => event,
            };
            match event {
                Some(Ok(Event::Notice(notice))) => self.api.notify(notice).await,
                event => break event.transpose(),
            }
        };
        self.follow(&call);
        call.first = first?;
        Ok(call)
    }

    /// Waits for the whole reply.
    pub(crate) async fn finish(&mut self, mut call: Begun) -> Result<Reply> {
        while call.next().await.transpose()?.is_some() {}
        // The CLI names the request only with the reply's first finished block.
        self.follow(&call);
        let reply = call.verdict().cloned();
        reply.ok_or_else(|| Error::new(ErrorKind::Internal, "the call has ended with no verdict"))
    }

    /// Puts what is known of the call so far into the response's head.
    fn follow(&mut self, call: &Begun) {
        let turn = call.turn.turn();
        self.account = turn.account();
        self.headers.extend(turn.route().map(|route| ("tether-route", route.to_string())));
        self.headers.extend(turn.request_id().map(|id| ("request-id", id.to_string())));
    }
}

impl Begun {
    /// The reply's events. An error is the last of them.
    pub(crate) fn events(self) -> impl Stream<Item = Result<Event>> + Send {
        stream::unfold(self, async |mut call| Some((call.next().await?, call)))
    }

    /// The reply, once its last events have begun.
    pub(crate) fn verdict(&self) -> Option<&Reply> {
        self.turn.reply()
    }

    pub(crate) async fn next(&mut self) -> Option<Result<Event>> {
        if let Some(first) = self.first.take() {
            return Some(Ok(first));
        }
        loop {
            match self.turn.next().await? {
                Ok(Event::Notice(notice)) => self.api.notify(notice).await,
                event => return Some(event),
            }
        }
    }
}

/// An event of the Messages API, such as an [`Event`], as the text of a server-sent event.
fn server_sent(event: &impl Serialize) -> Result<String> {
    let event = encode(event)?;
    let kind = event.str("type").unwrap_or_default();
    Ok(format!("event: {kind}\ndata: {event}\n\n"))
}
