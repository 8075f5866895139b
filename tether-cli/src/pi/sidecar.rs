//! `tether pi serve`: the ops of Pi's extension.

mod slash;

use tether_claude::accounts::Roster;
use tether_core::backend::async_trait;
use tether_core::{Error, ErrorKind, Json, Result};
use tether_pi::{Call, Frame, Outlet, PROTOCOL, Provider, Questions, catalog};

use crate::options::{Options, set};
use crate::serve::{AtEnd, Dialect, Exchange, serve};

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
    serve(&options, AtEnd::Cancel, |tether| {
        let roster = options.access.roster();
        let provider = Provider::new(tether, roster.clone());
        let provider = set(provider, options.thinking_display(), Provider::thinking_display);
        Sidecar { provider, roster, questions: Questions::default() }
    })
    .await
}

struct Sidecar {
    provider: Provider,
    roster: Roster,
    questions: Questions,
}

struct Op {
    task: Task,
    asker: Asker,
}

enum Task {
    Turn(Box<Call>),
    Status,
    StoredModels,
    RefreshModels,
    Command { name: String, line: String },
    Answer { key: u64, text: Option<String> },
}

/// What a frame says about the Pi that has sent it.
struct Asker {
    session: String,
    account: Option<String>,
    known_models: Vec<String>,
}

impl TryFrom<&Json> for Op {
    type Error = Error;

    fn try_from(frame: &Json) -> Result<Self> {
        let text = |key| frame.str(key).map(str::to_owned);
        let task = match (frame.str("op"), frame.get("key").and_then(Json::as_u64)) {
            (Some("turn"), _) => Task::Turn(Box::new(Call::try_from(frame)?)),
            (Some("status"), _) => Task::Status,
            (Some("stored_models"), _) => Task::StoredModels,
            (Some("refresh_models"), _) => Task::RefreshModels,
            (Some("command"), _) => Task::Command {
                name: text("name").unwrap_or_default(),
                line: text("line").unwrap_or_default(),
            },
            (Some("answer"), Some(key)) => Task::Answer { key, text: text("text") },
            _ => return Err(Error::invalid("the op is unknown; run `tether pi install` again")),
        };
        let asker = Asker {
            session: text("session").unwrap_or_default(),
            account: text("account"),
            known_models: frame.get("known").and_then(|ids| ids.decode().ok()).unwrap_or_default(),
        };
        Ok(Self { task, asker })
    }
}

impl Dialect for Sidecar {
    type Op = Op;
    type Body = Frame;

    async fn serve(&self, op: Op, exchange: &Exchange<Frame>) -> Result<Frame> {
        match exchange.unless_cancelled(self.perform(op, exchange)).await {
            Err(_) if exchange.cancel.is_cancelled() => Ok(Frame::Stopped {}),
            outcome => outcome.map(|()| Frame::Done {}),
        }
    }

    fn failure(error: Error) -> Frame {
        Frame::Error(error.into())
    }
}

impl Sidecar {
    async fn perform(&self, Op { task, asker }: Op, outlet: &dyn Outlet) -> Result<()> {
        match task {
            Task::Turn(call) => self.provider.answer(*call, outlet).await?,
            Task::Status => self.provider.show_status(asker.account.as_deref(), outlet).await,
            Task::StoredModels => self.send_models(&asker, outlet).await?,
            Task::RefreshModels => self.refresh_models(&asker, outlet).await?,
            Task::Command { name, line } => self.command(&name, &line, asker, outlet).await?,
            Task::Answer { key, text } => self.questions.answer(key, text),
        }
        Ok(())
    }

    fn roster_of(&self, asker: &Asker) -> Roster {
        set(self.roster.clone(), asker.account.as_deref(), Roster::prefer)
    }

    async fn refresh_models(&self, asker: &Asker, outlet: &dyn Outlet) -> Result<()> {
        catalog::refresh(&self.roster_of(asker)).await?;
        self.send_models(asker, outlet).await
    }

    async fn send_models(&self, asker: &Asker, outlet: &dyn Outlet) -> Result<()> {
        let models = catalog::stored(&self.roster, &asker.known_models).await?;
        outlet.send(Frame::Models(models)).await;
        Ok(())
    }
}

#[async_trait]
impl Outlet for Exchange<Frame> {
    async fn send(&self, frame: Frame) {
        Exchange::send(self, frame).await;
    }
}
