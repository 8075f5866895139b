//! The API behind reqwest, and behind the clients that are built on it.

use std::task::{Context, Poll};

use futures::future::BoxFuture;
use reqwest::ResponseBuilderExt;
use tower_service::Service;

use crate::Api;

impl Api {
    /// Takes the place of [`RequestBuilder::send`](reqwest::RequestBuilder::send). Whatever the URL's host,
    /// no connection is opened, so the client's timeouts, proxies and default headers do not apply.
    pub async fn send(
        &self,
        request: reqwest::RequestBuilder,
    ) -> reqwest::Result<reqwest::Response> {
        self.execute(request.build()?).await
    }

    /// Takes the place of [`Client::execute`](reqwest::Client::execute).
    pub async fn execute(&self, request: reqwest::Request) -> reqwest::Result<reqwest::Response> {
        let url = request.url().clone();
        let Ok(response) =
            self.clone().call(http::Request::<reqwest::Body>::try_from(request)?).await;
        let mut response = response.map(reqwest::Body::wrap);
        // An error from `error_for_status` names the URL, and only a builder can set that.
        let mut named = http::Response::builder().url(url);
        response
            .extensions_mut()
            .extend(named.extensions_mut().map(std::mem::take).unwrap_or_default());
        Ok(response.into())
    }
}

impl Service<reqwest::Request> for Api {
    type Response = reqwest::Response;
    type Error = reqwest::Error;
    type Future = BoxFuture<'static, reqwest::Result<reqwest::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<reqwest::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: reqwest::Request) -> Self::Future {
        let api = self.clone();
        Box::pin(async move { api.execute(request).await })
    }
}

/// Whether `response` is a failure that no retry would mend.
#[cfg(any(feature = "reqwest-middleware", feature = "async-openai"))]
fn is_final(response: &reqwest::Response) -> bool {
    response.headers().get("x-should-retry").is_some_and(|value| value == "false")
}

#[cfg(feature = "reqwest-middleware")]
mod middleware {
    use bytes::Bytes;
    use http::Extensions;
    use reqwest::{Request, Response, ResponseBuilderExt};
    use reqwest_middleware::{Error, Middleware, Next, Result};
    use tether_core::backend::async_trait;

    use super::is_final;
    use crate::Api;

    /// A final failure, and a digest of its request. A client keeps its extensions across the retries of
    /// one call, also those that change it.
    #[derive(Clone)]
    struct Refused(http::Response<Bytes>, blake3::Hash);

    /// Answers what is addressed to Anthropic's API, and passes all else on. Add it last.
    ///
    /// A retry layer goes by the status alone, and would send a call again at a usage limit. Such a retry
    /// gets the same answer, with no request.
    #[async_trait]
    impl Middleware for Api {
        async fn handle(
            &self,
            request: Request,
            extensions: &mut Extensions,
            next: Next<'_>,
        ) -> Result<Response> {
            if !matches!(request.url().host_str(), Some("api.anthropic.com" | "tether.invalid")) {
                return next.run(request, extensions).await;
            }
            let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
            let digest = blake3::Hasher::new()
                .update(request.url().as_str().as_bytes())
                .update(body)
                .finalize();
            if let Some(Refused(response, _)) =
                extensions.get().filter(|it: &&Refused| it.1 == digest)
            {
                return Ok(response.clone().into());
            }
            let mut response = self.execute(request).await?;
            if !is_final(&response) {
                return Ok(response);
            }
            let head =
                http::Response::builder().status(response.status()).url(response.url().clone());
            let headers = std::mem::take(response.headers_mut());
            let mut refused = head.body(response.bytes().await?).map_err(Error::middleware)?;
            *refused.headers_mut() = headers;
            extensions.insert(Refused(refused.clone(), digest));
            Ok(refused.into())
        }
    }
}

#[cfg(feature = "async-openai")]
mod openai {
    use async_openai::error::OpenAIError;
    use async_openai::middleware::HttpRequestFactory;

    use super::{Api, BoxFuture, Context, Poll, Service, is_final};

    /// For `Client::with_http_service`.
    impl Service<HttpRequestFactory> for Api {
        type Response = reqwest::Response;
        type Error = OpenAIError;
        type Future = BoxFuture<'static, Result<reqwest::Response, OpenAIError>>;

        fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), OpenAIError>> {
            Poll::Ready(Ok(()))
        }

        fn call(&mut self, request: HttpRequestFactory) -> Self::Future {
            let api = self.clone();
            Box::pin(async move {
                let response = api.execute(request.build().await?).await?;
                if !response.status().is_server_error() || !is_final(&response) {
                    return Ok(response);
                }
                // Its retry layer sends a call again after any error of the server.
                let mut response = http::Response::<reqwest::Body>::from(response);
                *response.status_mut() = http::StatusCode::FAILED_DEPENDENCY;
                Ok(response.into())
            })
        }
    }
}
