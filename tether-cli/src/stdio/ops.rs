//! What each op does. A new one is a variant of [`Op`], one of [`Done`], and an arm below.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};

use tether_core::{Account, Error, ErrorKind, Result, Tether};
use tether_frontend::advice::Advice;
use tether_frontend::options::Options;
use tether_frontend::serve::{Dialect, Exchange};
use tether_frontend::terminal;
use tether_http::Api;

use super::http;
use super::inbound::{CallFrame, Op};
use super::outbound::{Body, Done, ErrorFrame, Hello, TurnDone, headers};
use crate::run;

/// What all ops share.
#[derive(Debug)]
pub(super) struct Service {
    tether: Tether,
    api: Api,
    options: Options,
    advice: Advice,
    has_witnessed: AtomicBool,
}

impl Dialect for Service {
    type Op = Op;
    type Body = Body;

    async fn serve(&self, op: Op, exchange: &Exchange<Body>) -> Result<Body> {
        match self.perform(op, exchange).await {
            Err(error)
                if error.kind() == ErrorKind::Cancelled && exchange.input_ended.is_cancelled() =>
            {
                Ok(Body::Error(ErrorFrame::new(&error, &self.advice).at_end_of_input()))
            }
            outcome => outcome.map(Body::Done),
        }
    }

    fn failure(&self, error: Error) -> Body {
        Body::Error(ErrorFrame::new(&error, &self.advice))
    }

    async fn wind_down(&self) {
        self.api.leave_batches().await;
    }
}

impl Service {
    pub(super) fn new(tether: Tether, options: Options, advice: Advice) -> Result<Self> {
        let (defaults, wording) = (options.clone(), advice.without_flags());
        let api = Api::new(tether.clone())
            .batches(options.batches()?)
            .prepare(move |request| defaults.complete(request, None))
            .explain(move |error| wording.explain(error));
        Ok(Self { tether, api, options, advice, has_witnessed: AtomicBool::new(false) })
    }

    async fn perform(&self, op: Op, exchange: &Exchange<Body>) -> Result<Done> {
        match op {
            Op::Turn(call) => self.turn(call, exchange).await,
            Op::Prewarm(call) => {
                exchange
                    .unless_cancelled(self.tether.prewarm(call.into_request(&self.options)))
                    .await?;
                Ok(Done::Prewarm {})
            }
            Op::CountTokens(call) => {
                let count = self.tether.count_tokens(call.into_request(&self.options));
                Ok(Done::CountTokens { input_tokens: exchange.unless_cancelled(count).await? })
            }
            Op::Warm { conversation } => {
                let probed = exchange.unless_cancelled(self.tether.warm(&conversation)).await?;
                Ok(Done::Warm { hit: probed.hit, usage: probed.usage })
            }
            Op::Warming => Ok(Done::Warming {
                leases: self.tether.leases().into_iter().map(Into::into).collect(),
            }),
            Op::Hello => {
                let backend = self.options.backend(self.options.config()?);
                let identity = backend.identity(&Account::default()).await;
                let identity = identity.map_err(|error| ErrorFrame::new(&error, &self.advice));
                let name = self.options.access.installation.backend;
                Ok(Done::Hello(Box::new(Hello::new(name, backend.capabilities(), identity))))
            }
            Op::Models { account } => {
                let models =
                    exchange.unless_cancelled(self.tether.models(account.as_deref())).await?;
                Ok(Done::Models(models.into()))
            }
            Op::Http(request) => {
                if !self.has_witnessed.swap(true, Ordering::Relaxed) {
                    terminal::blocking(run::hooks::bear_witness).await;
                }
                exchange
                    .unless_cancelled(http::carry(&self.api, request, &self.advice, exchange))
                    .await?;
                Ok(Done::Http {})
            }
            Op::Allowance { account } => {
                let allowance = self.tether.allowance(account.as_deref()).await?;
                Ok(Done::Allowance { headers: headers(allowance.as_ref()), allowance })
            }
        }
    }

    async fn turn(&self, call: CallFrame, exchange: &Exchange<Body>) -> Result<Done> {
        let mut turn = self.tether.stream(call.into_request(&self.options));
        // A cancel takes effect during either wait, and loses none of the events before it.
        loop {
            let event = match exchange.cancel.run_until_cancelled(turn.next()).await {
                Some(event) => event,
                None => {
                    turn.cancel();
                    turn.next().await
                }
            };
            let Some(event) = event else { break };
            let mut sent = pin!(exchange.send(Body::of(event, &self.advice)));
            if exchange.cancel.run_until_cancelled(&mut sent).await.is_none() {
                turn.cancel();
                sent.await;
            }
        }
        let reply = turn.finish().await?;
        // The reply is paid for, so it is not lost to a store that cannot be read.
        let allowance = self.tether.allowance(Some(&reply.account)).await.ok().flatten();
        Ok(Done::Turn(Box::new(TurnDone::new(reply, allowance.as_ref()))))
    }
}
