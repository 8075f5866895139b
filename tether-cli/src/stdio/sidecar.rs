//! `tether pi serve`: the ops of Pi's extension.

use tether_core::backend::async_trait;
use tether_core::{Error, ErrorKind, Json, Result};
use tether_pi::{Call, Frame, Outlet, PROTOCOL, Provider};

use super::ops::Exchange;
use super::outbound::Body;
use super::server::Dialect;
use crate::options::{Options, set};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The version of the frames that the extension speaks
    #[arg(long)]
    protocol: u32,
    #[command(flatten)]
    options: Options,
}

pub(crate) async fn run(Args { protocol, options }: Args) -> Result<()> {
    if protocol != PROTOCOL {
        let message = "Pi's extension is from another release; run `tether pi install` again";
        return Err(Error::new(ErrorKind::Config, message));
    }
    let display = options.thinking_display();
    let provider = |tether| set(Provider::new(tether), display, Provider::thinking_display);
    super::serve(&options, |tether| Sidecar { provider: provider(tether) }).await
}

struct Sidecar {
    provider: Provider,
}

enum Op {
    Turn(Call),
    Status { account: Option<String> },
    Report { session: String },
    Warm { session: String },
}

impl TryFrom<&Json> for Op {
    type Error = Error;

    fn try_from(frame: &Json) -> Result<Self> {
        let text = |key| frame.str(key).map(str::to_owned);
        let session = text("session").unwrap_or_default();
        match (frame.str("op"), frame.str("name")) {
            (Some("turn"), _) => Call::try_from(frame).map(Self::Turn),
            (Some("status"), _) => Ok(Self::Status { account: text("account") }),
            (Some("command"), Some("tether")) => Ok(Self::Report { session }),
            (Some("command"), Some("warm")) => Ok(Self::Warm { session }),
            _ => Err(Error::invalid("the op is unknown; run `tether pi install` again")),
        }
    }
}

impl Dialect for Sidecar {
    type Op = Op;

    async fn serve(&self, op: Op, exchange: &Exchange) -> Result<Body> {
        exchange.unless_cancelled(self.perform(op, exchange)).await?;
        Ok(Body::Pi(Frame::Done {}))
    }

    fn failure(error: Error) -> Body {
        Body::Pi(Frame::Error(error.into()))
    }
}

impl Sidecar {
    async fn perform(&self, op: Op, outlet: &dyn Outlet) -> Result<()> {
        let provider = &self.provider;
        match op {
            Op::Turn(call) => provider.answer(call, outlet).await?,
            Op::Status { account } => provider.show_status(account.as_deref(), outlet).await,
            Op::Report { session } => outlet.send(Frame::Tell(provider.report(&session))).await,
            Op::Warm { session } => outlet.send(Frame::Tell(provider.warm(&session).await?)).await,
        }
        Ok(())
    }
}

#[async_trait]
impl Outlet for Exchange {
    async fn send(&self, frame: Frame) {
        self.send(Body::Pi(frame)).await;
    }
}
