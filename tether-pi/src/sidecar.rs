//! `tether pi serve`: the ops of Pi's extension.

mod accounts;
mod budget;
mod completion;
mod limit;
mod settings;
mod slash;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tether_claude::accounts::Roster;
use tether_core::backend::async_trait;
use tether_core::{Error, Json, Result, Tether};
use tether_frontend::advice::Advice;
use tether_frontend::options::{BackendName, Options, set};
use tether_frontend::serve::{AtEnd, Dialect, Exchange, serve};

use self::budget::Budget;
use self::limit::LastChoice;
use self::settings::PiSettings;
pub use self::settings::facts;
pub use self::slash::is_command;
use super::call::PiCall;
use super::catalog;
use super::extension::{PROTOCOL, outdated};
use super::instruction::{Instruction, Recipient};
use super::provider::Provider;
use super::questions::Questions;
use super::recache::NextTurn;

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
        return Err(outdated());
    }
    let served = async {
        let launch = PiSettings::stored(&options).await?.onto(&options);
        let backend = launch.access.installation.backend;
        serve(&launch, AtEnd::Cancel, |tether| Ok(Sidecar::new(tether, options, backend))).await
    };
    served.await.map_err(|error| Error::new(error.kind(), Advice::Pi.explain(&error)))
}

struct Sidecar {
    backend: BackendName,
    tether: Tether,
    budget: Arc<Budget>,
    provider: Provider,
    roster: Roster,
    questions: Questions,
    last_choice: LastChoice,
    is_checked: AtomicBool,
}

struct Op {
    task: Task,
    asker: Asker,
}

enum Task {
    Turn(Box<PiCall>),
    Prepare(Box<PiCall>),
    Status(Option<NextTurn>),
    End,
    StoredModels,
    RefreshModels,
    Command { name: String, line: String },
    Complete { name: String, line: String },
    Answer { key: u64, text: Option<String> },
}

/// What a frame says about the Pi that has sent it.
struct Asker {
    session: String,
    account: Option<String>,
    known_models: Vec<String>,
    is_interactive: bool,
    model: String,
    pi_version: Option<String>,
}

impl TryFrom<&Json> for Op {
    type Error = Error;

    fn try_from(frame: &Json) -> Result<Self> {
        let text = |key| frame.str(key).map(str::to_owned);
        let name = format!("/{}", frame.str("name").unwrap_or_default());
        let line = text("line").unwrap_or_default();
        let task = match (frame.str("op"), frame.get("key").and_then(Json::as_u64)) {
            (Some("turn"), _) => Task::Turn(Box::new(PiCall::try_from(frame)?)),
            (Some("status"), _) => Task::Status(frame["next"].decode().ok()),
            (Some("end"), _) => Task::End,
            (Some("stored_models"), _) => Task::StoredModels,
            (Some("refresh_models"), _) => Task::RefreshModels,
            (Some("prepare"), _) => Task::Prepare(Box::new(PiCall::try_from(frame)?)),
            (Some("command"), _) => Task::Command { name, line },
            (Some("complete"), _) => Task::Complete { name, line },
            (Some("answer"), Some(key)) => Task::Answer { key, text: text("text") },
            _ => return Err(outdated()),
        };
        let asker = Asker {
            session: text("session").unwrap_or_default(),
            account: text("account"),
            known_models: frame.get("known").and_then(|ids| ids.decode().ok()).unwrap_or_default(),
            is_interactive: frame["interactive"].as_bool().unwrap_or_default(),
            model: text("model").unwrap_or_default(),
            pi_version: text("pi"),
        };
        Ok(Self { task, asker })
    }
}

impl Dialect for Sidecar {
    type Op = Op;
    type Body = Instruction;

    async fn serve(&self, op: Op, exchange: &Exchange<Instruction>) -> Result<Instruction> {
        match exchange.unless_cancelled(self.perform(op, exchange)).await {
            Err(_) if exchange.cancel.is_cancelled() => Ok(Instruction::Stopped {}),
            outcome => outcome.map(|()| Instruction::Done {}),
        }
    }

    fn failure(&self, error: Error) -> Instruction {
        Instruction::Error(error.into())
    }
}

impl Sidecar {
    fn new(tether: Tether, options: Options, backend: BackendName) -> Self {
        let roster = options.access.roster();
        let provider = Provider::new(tether.clone(), roster.clone(), options.clone());
        let (questions, last_choice, is_checked) = Default::default();
        let budget = Budget::follow(tether.clone(), options);
        Self { backend, tether, budget, provider, roster, questions, last_choice, is_checked }
    }

    async fn perform(&self, Op { task, asker }: Op, outlet: &dyn Recipient) -> Result<()> {
        match task {
            Task::Turn(call) => self.answer(*call, &asker, outlet).await?,
            Task::Prepare(call) => self.prepare(*call, &asker, outlet).await?,
            Task::Status(next) => {
                let next = next.as_ref().map(|turn| (&*asker.session, turn));
                self.provider.show_status(asker.account.as_deref(), next, outlet).await;
            }
            Task::End => self.provider.end(&asker.session).await,
            Task::StoredModels => self.send_models(&asker, outlet).await?,
            Task::RefreshModels => self.refresh_models(&asker, outlet).await?,
            Task::Command { name, line } => self.command(&name, &line, asker, outlet).await?,
            Task::Complete { name, line } => {
                let accounts = self.roster.list().await?.accounts.into_iter().map(|it| it.name);
                let found = completion::find(&name, &line, &Vec::from_iter(accounts));
                if !found.is_empty() {
                    outlet.send(Instruction::Completions(found)).await;
                }
            }
            Task::Answer { key, text } => self.questions.answer(key, text),
        }
        Ok(())
    }

    /// The process comes first, since the user may be typing already.
    async fn prepare(&self, call: PiCall, asker: &Asker, outlet: &dyn Recipient) -> Result<()> {
        let prepared = self.provider.prepare(call, outlet).await;
        if self.is_checked.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        prepared?;
        self.roster_of(asker).check().await?;
        // Pi's own models serve, also if Claude Code will not list its.
        self.refresh_models(asker, outlet).await.ok();
        Ok(())
    }

    fn roster_of(&self, asker: &Asker) -> Roster {
        set(self.roster.clone(), asker.account.as_deref(), Roster::prefer)
    }

    async fn refresh_models(&self, asker: &Asker, outlet: &dyn Recipient) -> Result<()> {
        catalog::refresh(&self.roster_of(asker)).await?;
        self.send_models(asker, outlet).await
    }

    async fn send_models(&self, asker: &Asker, outlet: &dyn Recipient) -> Result<()> {
        let models = catalog::stored(&self.roster, &asker.known_models).await?;
        outlet.send(Instruction::Models(models)).await;
        Ok(())
    }
}

#[async_trait]
impl Recipient for Exchange<Instruction> {
    async fn send(&self, frame: Instruction) {
        Exchange::send(self, frame).await;
    }
}
