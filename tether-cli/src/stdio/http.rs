//! The `http` op, which carries a request to the [`Api`] and its response back. A transport for an SDK then
//! only has to carry bytes.

use futures::TryStreamExt;
use tether_core::backend::async_trait;
use tether_core::{Error, Event, Json, Notice, Result};
use tether_frontend::advice::Advice;
use tether_frontend::hooked::NOWHERE;
use tether_frontend::serve::Exchange;
use tether_http::{Api, Listener};

use super::inbound::HttpRequest;
use super::outbound::Body;

/// Every failure of the request itself is a response.
pub(super) async fn carry(
    api: &Api,
    request: HttpRequest,
    advice: &Advice,
    exchange: &Exchange<Body>,
) -> Result<()> {
    let reports_waits = request.report_waits == Some(true);
    let listener =
        Frames { exchange: exchange.clone(), advice: advice.without_flags(), reports_waits };
    let (head, mut body) =
        api.clone().listener(listener).respond(request.try_into()?).await.into_parts();
    let headers = head.headers.iter();
    let headers =
        headers.filter_map(|(name, it)| Some((name.to_string(), it.to_str().ok()?.into())));
    let mut frame = Some(Body::Head { status: head.status.as_u16(), headers: headers.collect() });
    while let Some(next) = frame {
        // A shutdown has ended the call, and that is the op's verdict and no response.
        exchange.check_cancel()?;
        exchange.send(next).await;
        frame = body.try_next().await?.map(Body::Chunk);
    }
    Ok(())
}

impl TryFrom<HttpRequest> for http::Request<Json> {
    type Error = Error;

    fn try_from(
        HttpRequest { method, path, betas, user_agent, headers, body, .. }: HttpRequest,
    ) -> Result<Self> {
        let address = format!("{NOWHERE}/{}", path.trim_start_matches('/'));
        let mut request = http::Request::builder().method(&*method).uri(address);
        for (name, value) in [("anthropic-beta", betas), ("user-agent", user_agent)] {
            request = value.into_iter().fold(request, |request, value| request.header(name, value));
        }
        let is_ours = |(name, _): &(String, String)| name.to_lowercase().starts_with("tether-");
        for (name, value) in headers.into_iter().flatten().filter(is_ours) {
            // As text, a value could hold only ASCII.
            request = request.header(name, value.into_bytes());
        }
        request
            .body(body)
            .map_err(|error| Error::invalid(format!("this is no HTTP request: {error}")))
    }
}

/// Sends what happens beside a response as frames of its op.
struct Frames {
    exchange: Exchange<Body>,
    advice: Advice,
    reports_waits: bool,
}

#[async_trait]
impl Listener for Frames {
    async fn notice(&self, notice: Notice) {
        self.exchange.send(Body::of(Event::Notice(notice), &self.advice)).await;
    }

    async fn waiting(&self, is_waiting: bool) {
        if self.reports_waits {
            self.exchange.send(Body::Waiting(is_waiting)).await;
        }
    }
}
