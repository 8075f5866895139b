//! The owning thread's end of its channels to core.

use std::process::ExitStatus;
use std::sync::atomic::Ordering;

use tether_core::backend::{Output, Reporter};
use tether_core::guard::SAVE_TIME;
use tether_core::{Allowance, Event};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{Answer, Order, Owed, gone};
use crate::process::pending::Attention;

/// Takes core's orders, and gives the answers. It starts out owing [`Answer::Launched`].
#[derive(Debug)]
pub struct Responder {
    pub(super) orders: mpsc::Receiver<Order>,
    pub(super) answers: mpsc::Sender<Answer>,
    pub(crate) attention: Attention,
    pub(super) reporter: Reporter,
    /// The reports of an allowance that the guard is still saving.
    pub(super) reporting: JoinSet<()>,
}

impl Responder {
    /// What core wants next. It is safe to use in `select!`.
    pub async fn next(&mut self) -> Order {
        let order = self.orders.recv().await.unwrap_or(Order::Retire);
        if matches!(order, Order::Take(_)) {
            self.attention.is_interrupted.store(false, Ordering::SeqCst);
        }
        order
    }

    /// Cancelled once core has dropped the process, or has stopped taking its answers.
    pub fn retired(&self) -> CancellationToken {
        self.attention.retired.clone()
    }

    /// Gives an answer. Unless a request is under way, the guard first gets every report so far.
    pub async fn answer(&mut self, answer: Answer) {
        if !matches!(answer, Answer::Requested(Ok(())) | Answer::Output(_)) {
            let saved = async { while self.reporting.join_next().await.is_some() {} };
            let _ = tokio::time::timeout(SAVE_TIME, saved).await;
        }
        self.send(answer);
    }

    /// Passes on a piece of the reply.
    pub fn output(&self, output: Output) {
        self.send(Answer::Output(output));
    }

    /// Passes on events of the reply.
    pub fn emit(&self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.output(Output::Event(event)));
    }

    /// Tells the guard, beside the reading, which must not pause.
    pub fn report(&mut self, allowance: Allowance) {
        let reporter = self.reporter.clone();
        self.reporting.spawn(async move { reporter.allowance(allowance).await });
    }

    /// Tells core that the process takes no more orders. Answers can still be given.
    pub fn hang_up(&mut self) {
        self.orders.close();
        while let Ok(order) = self.orders.try_recv() {
            match order {
                Order::Take(_) => self.send(Owed::Stage.fail(gone())),
                Order::Request => self.send(Owed::Request.fail(gone())),
                Order::Interrupt | Order::Retire => {}
            }
        }
    }

    /// Reports the end of the process.
    pub async fn exited(mut self, status: Option<ExitStatus>) {
        while self.reporting.join_next().await.is_some() {}
        self.reporter.exited(status);
    }

    fn send(&self, answer: Answer) {
        // Progress says nothing new while core has more to read.
        let is_needless = matches!(answer, Answer::Output(Output::Progress))
            && self.answers.capacity() < self.answers.max_capacity();
        if !is_needless && self.answers.try_send(answer).is_err() {
            self.attention.retired.cancel();
        }
    }
}
