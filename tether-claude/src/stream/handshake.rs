//! The life of the thread that owns a process: start it, check it, serve it, end it.

use std::process::Command;

use serde_json::json;
use tether_core::backend::{Launch, Output};
use tether_core::{Effort, Json, Notice, NoticeKind, Result};
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::frame::Frame;
use super::link::Link;
use super::session::Session;
use crate::owner::{Order, gone, protocol};
use crate::tools::SERVER;
use crate::{Claude, Cli, Disclosures, Import, Mode, Policy};

pub(super) struct Start {
    pub(super) claude: Claude,
    pub(super) backend: &'static str,
    pub(super) cli: Cli,
    pub(super) launch: Launch,
    pub(super) retired: CancellationToken,
}

/// What the CLI says of itself once it has started.
struct Greeting {
    settings: Json,
}

impl Start {
    pub(super) async fn run(
        self,
        command: impl Fn(&Import) -> Result<Command>,
        ready: oneshot::Sender<Result<()>>,
        orders: mpsc::Receiver<Order>,
        outputs: mpsc::Sender<Result<Output>>,
        effort: watch::Receiver<Option<Effort>>,
    ) {
        let (mut link, greeting) = match self.connect(command).await {
            Ok(connected) => connected,
            Err(error) => return drop(ready.send(Err(error))),
        };
        let _ = ready.send(Ok(()));
        let disclosures = greeting.disclosures(&link);
        link.effort = (link.import.tuning.effort, greeting.applied("effort").map(str::to_owned));
        let session = Session::new(&self.claude, &mut link, outputs, disclosures, effort);
        self.retired.run_until_cancelled(session.serve(orders)).await;
        link.close().await;
    }

    /// Only a running CLI can say what an alias means and which notes it opens with. While the store
    /// knows neither, an import can take a second start.
    async fn connect(
        &self,
        command: impl Fn(&Import) -> Result<Command>,
    ) -> Result<(Link, Greeting)> {
        let mut resolved = None;
        loop {
            let is_first = resolved.is_none();
            let (cli, launch) = (self.cli.clone(), self.launch.clone());
            let import = Import::write(
                &self.claude,
                self.backend,
                Mode::Print,
                cli,
                launch,
                resolved.take(),
            )?;
            let command = command(&import)?;
            let mut link = Link::open(
                import,
                command,
                self.claude.pending_notes().register(self.retired.clone()),
            )?;
            let started = async {
                let greeting = greet(&mut link).await?;
                let is_right = greeting.model().is_none_or(|model| link.import.confirm(model));
                let again = is_first && (learn_opening(&mut link).await? || !is_right);
                Ok((greeting, again))
            };
            match self.retired.run_until_cancelled(started).await.unwrap_or_else(|| Err(gone())) {
                Ok((greeting, false)) => return Ok((link, greeting)),
                Ok((_, true)) => {
                    resolved = Some(link.import.model.clone());
                    link.close().await;
                }
                Err(error) => {
                    link.close().await;
                    return Err(error);
                }
            }
        }
    }
}

/// Rehearses a request only to see its notes, if the import lacks them. Returns whether it has some.
async fn learn_opening(link: &mut Link) -> Result<bool> {
    // No call waits for this turn's reply, so the brake has to be one that is known to hold.
    if link.import.cli.is_untested() || !link.import.lacks_opening() {
        return Ok(false);
    }
    link.tracker.stage(&link.import.launch.history);
    link.say(&[])?;
    while !matches!(link.next().await?, Frame::Result(_)) {}
    link.tracker.keep_opening(&link.import);
    Ok(!link.tracker.notes().is_empty())
}

async fn greet(link: &mut Link) -> Result<Greeting> {
    let initialize = link.ask(json!({
        "subtype": "initialize",
        "sdkMcpServers": [SERVER],
        "systemPrompt": [link.import.launch.setup.system],
        "systemPromptSnapshot": false,
    }))?;
    let get_settings = link.ask(json!({ "subtype": "get_settings" }))?;
    let (mut initialized, mut settings) = (None, None);
    loop {
        match link.next().await? {
            Frame::Answer { response: Err(reason), .. } => {
                return Err(protocol(&format!("refused to start ({reason:?})")));
            }
            Frame::Answer { id, response } if id == initialize => initialized = response.ok(),
            Frame::Answer { id, response } if id == get_settings => settings = response.ok(),
            Frame::Result(result) => {
                let reason =
                    result.get("errors").or(result.get("result")).cloned().unwrap_or_default();
                return Err(protocol(&format!("refused the history ({reason})")));
            }
            _ => {}
        }
        if let (Some(_), Some(settings)) = (&initialized, settings.clone()) {
            return Ok(Greeting { settings });
        }
    }
}

impl Greeting {
    fn applied(&self, key: &str) -> Option<&str> {
        self.settings.get("applied")?.str(key)
    }

    /// The model's id, without a suffix such as `[1m]`.
    fn model(&self) -> Option<&str> {
        self.applied("model")?.split('[').next()
    }

    fn disclosures(&self, link: &Link) -> Disclosures {
        let policy = Policy::read(&self.settings);
        let mut disclosures = Disclosures::new(&link.import, link.tools(), &policy);
        let effective = self.settings.get("effective").cloned().unwrap_or_default();
        let settings = link.import.settings.iter().flat_map(Json::fields);
        let refused =
            settings.filter(|(key, value)| !value.is_null() && effective.get(key).is_none());
        let refused: Vec<_> = refused.map(|(key, _)| key).collect();
        if !refused.is_empty() {
            let message =
                format!("Claude Code did not take the settings {refused:?}; check their values.");
            disclosures.push(Notice::new(NoticeKind::OptionIgnored, message));
        }
        disclosures
    }
}
