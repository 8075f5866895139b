//! `POST /v1/chat/completions`: OpenAI's format, on Claude's models.
//!
//! | Module | Its job |
//! |---|---|
//! | [`options`] | The fields of a body beside its messages |
//! | [`history`] | Its messages |
//! | [`replies`] | Keeps the thinking that the format has no place for |
//! | [`completion`] | A reply in that format, whole or in chunks |

mod completion;
mod history;
mod options;
mod replies;

use futures::stream;
use tether_core::model::is_alias;
use tether_core::{Error, Json, Notice, NoticeKind, OfferedModel, Request};

use self::completion::Chunker;
use self::history::{Restored, Translated};
pub(crate) use self::replies::Replies;
use crate::Body;
use crate::exchange::{Content, Exchange};
use crate::refusal::{Failure, Refusal};

impl Exchange {
    pub(crate) async fn chat(&mut self) -> Result<Content, Failure> {
        // It is as large as the history, and is not needed while the reply streams.
        let body = std::mem::take(&mut self.body);
        self.check_model(&body).await?;
        let (setup, mut notices) = options::translate(&body)?;
        let Translated { system, messages, ignored: fields } =
            history::translate(&body["messages"])?;
        let request = Request::try_from(setup.with("system", system))?.history(messages);
        let replies = self.api.replies.clone();
        let Restored { request, end, unseen } =
            history::restore(self.completed(request)?, &replies);
        notices.extend(fields.into_iter().map(ignored));
        notices.extend((unseen > 0 && options::may_think(request.setup())).then(|| lost(unseen)));
        for notice in notices {
            self.api.notify(notice).await;
        }
        let is_streamed = body["stream"].as_bool() == Some(true);
        let chunker = Chunker::new(body["stream_options"]["include_usage"].as_bool() == Some(true));
        drop(body);

        let call = self.begin(request).await?;
        if !is_streamed {
            let reply = self.finish(call).await?;
            replies.keep(end, &reply.message);
            return Ok(Content::json(&completion::whole(&reply))?);
        }
        let state = (call, chunker, replies, self.api.explain.clone());
        let chunks = stream::unfold(state, move |mut state| async move {
            let (call, chunker, replies, explain) = &mut state;
            loop {
                let text = match (call.next().await?, call.verdict()) {
                    (Err(error), _) => Some(completion::failure(&error, &explain(&error))),
                    // The reply is kept before the client learns that it is whole, and can call again.
                    (Ok(_), Some(reply)) => {
                        chunker.end(reply).inspect(|_| replies.keep(end, &reply.message))
                    }
                    (Ok(event), None) => chunker.chunk(&event),
                };
                if let Some(text) = text {
                    return Some((Ok(text), state));
                }
            }
        });
        Ok(Content { media_type: "text/event-stream", body: Body::streamed(chunks) })
    }

    /// No model is ever put in the place of another.
    async fn check_model(&self, body: &Json) -> Result<(), Failure> {
        let model =
            body.str("model").ok_or_else(|| Error::invalid("the request has no `model`"))?;
        if model.to_lowercase().contains("claude") || is_alias(model) {
            return Ok(());
        }
        let offered = self.api.tether.models(None).await.unwrap_or_default();
        let ids = OfferedModel::distinct(&offered).map(|(id, _)| id);
        let names = Vec::from_iter(["sonnet", "opus", "haiku"].into_iter().chain(ids)).join(", ");
        let shown: String = model.chars().take(60).collect();
        Err(Refusal::not_found(&format!(
            "{shown:?} is not one of Claude's models; use one of: {names}"
        ))
        .into())
    }
}

fn ignored(field: &str) -> Notice {
    let field: String = field.chars().take(60).collect();
    let message = format!("`{field}` has no effect: Claude has nothing like it.");
    Notice::new(NoticeKind::OptionIgnored, message)
}

fn lost(replies: usize) -> Notice {
    let message = format!(
        "The history has replies that this run of tether does not know, or cannot tell apart ({replies}). Chat Completions has no \
         place for thinking, so the model does not get any that came with them, and the prompt cache is \
         written again from there."
    );
    Notice::new(NoticeKind::ThinkingDropped, message)
}
