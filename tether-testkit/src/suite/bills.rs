//! What calls on a document cost through tether, and what the same bodies would on the API.

use serde_json::json;
use tether_core::{Block, CacheLifetime, Message, NoticeKind, Reply, Request};

use super::fixtures::has_notice;
use super::host::Host;
use super::simulator::{Call, Cost, Program};
use crate::upstream::{Response, Usage};

pub(super) const DOCUMENT: usize = 40_000;
/// The tokens that the CLI may add to a call.
pub(super) const ADDED: u64 = 700;

pub(super) fn marked(text: impl Into<Block>) -> Block {
    text.into().cached(CacheLifetime::Default)
}

pub(super) fn question(host: &Host, document: Block, number: usize) -> Request {
    host.chat.request_for([Message::user(document).with(format!("Question {number}?"))])
}

pub(super) fn tokens(bytes: usize) -> u64 {
    bytes as u64 / 4
}

/// The bills of some calls.
#[derive(Default)]
pub(super) struct Bills {
    pub(super) through: Vec<Usage>,
    pub(super) direct: Vec<Usage>,
    pub(super) is_limited: bool,
}

impl Bills {
    pub(super) async fn call(&mut self, host: &mut Host, request: Request) -> Reply {
        self.answer(host, request, Response::text("ok")).await
    }

    pub(super) async fn answer(
        &mut self,
        host: &mut Host,
        request: Request,
        response: Response,
    ) -> Reply {
        host.upstream.script([response]);
        host.requests += 1;
        self.direct.push(host.upstream.bill_directly("", &json!(request)));
        let reply = host.tether.complete(request).await.expect("a reply");
        assert!(!host.sent().contains("scope"), "the host's text is cached beyond its account");
        self.through.push(host.sent().usage);
        self.is_limited |= has_notice(&reply, NoticeKind::CacheLimited);
        reply
    }

    pub(super) fn leave_unread(&self, tokens: u64) {
        let unread: u64 = self.through.iter().map(Usage::unread).sum();
        assert!(
            unread <= tokens + ADDED * self.through.len() as u64,
            "{tokens}: {:#?}",
            self.through
        );
    }

    /// The most that the calls may cost, as a share of the API's price: at list prices, and on a plan.
    pub(super) fn cost_at_most(&self, host: &Host, (list, plan): (f64, f64)) {
        let [through, direct] = [&self.through, &self.direct].map(|usages| {
            let mut sum = Cost::default();
            usages.iter().for_each(|usage| sum += Cost::of(host.chat.model, *usage));
            sum
        });
        let ratio = through / direct;
        assert!(ratio.list <= list && ratio.plan <= plan, "{ratio:?}: {:#?}", self.through);
    }

    /// Makes the calls of a program that says nothing of the cache.
    pub(super) async fn of(host: &mut Host, program: Program, count: usize) -> Self {
        let mut bills = Self::default();
        for Call { body, reply, is_new_host, .. } in
            program.calls_of_size(host.chat.model, 1, count, DOCUMENT)
        {
            if is_new_host {
                host.restart().await;
            }
            let request = serde_json::from_value(body).expect("a request");
            bills.answer(host, request, Response::blocks(reply)).await;
        }
        bills
    }

    pub(super) fn read_as_the_api(&self) {
        self.leave_unread(self.direct.iter().map(Usage::unread).sum());
    }
}
