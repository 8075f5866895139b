//! The API as a [`Service`], for a request with any body.

use std::convert::Infallible;
use std::error::Error as StdError;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::{Error, Json, Result, parse};
use tower_service::Service;

use crate::exchange::Exchange;
use crate::{Api, Body};

/// The largest body of a request.
pub const MAX_BODY_BYTES: usize = MAX_LINE_BYTES;
/// A larger body is parsed on another thread, so that it stalls no other task.
const LARGE_BODY: usize = 1 << 20;

/// Every failure is a response. Dropping the future, or the response's body, cancels the call.
impl<B> Service<http::Request<B>> for Api
where
    B: http_body::Body<Data: Send, Error: Into<Box<dyn StdError + Send + Sync>>> + Send + 'static,
{
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        let (api, (head, body)) = (self.clone(), request.into_parts());
        Box::pin(async move {
            let declared = head.headers.get(http::header::CONTENT_LENGTH);
            let declared = declared.and_then(|length| length.to_str().ok()?.parse().ok());
            let body = read(body, declared).await;
            Ok(Exchange::new(api, head).respond(body).await)
        })
    }
}

async fn read<B>(body: B, declared: Option<u64>) -> Result<Json>
where
    B: http_body::Body<Error: Into<Box<dyn StdError + Send + Sync>>>,
{
    let too_large = || {
        let message =
            format!("the request is larger than {} MiB; shorten it", MAX_BODY_BYTES >> 20);
        Error::invalid(message).with_status(413)
    };
    if body.size_hint().lower().max(declared.unwrap_or_default()) > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let unreadable = |why: String| Error::invalid(format!("cannot read the request's body: {why}"));
    let bytes = match Limited::new(body, MAX_BODY_BYTES).collect().await {
        Ok(collected) => collected.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => return Err(too_large()),
        Err(error) => return Err(unreadable(error.to_string())),
    };
    let parsed = match bytes.len() {
        0 => Ok(Json::NULL),
        1..LARGE_BODY => parse::document(&bytes),
        _ => {
            let parsing = tokio::task::spawn_blocking(move || parse::document(&bytes));
            parsing.await.unwrap_or_else(|error| Err(error.to_string()))
        }
    };
    parsed.map_err(unreadable)
}
