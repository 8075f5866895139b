//! A request as one model can be sent it through one CLI. This is the only place that fits one.

use std::sync::Arc;

use tether_core::backend::History;
use tether_core::model::{self, Model};
use tether_core::{Effort, Notice, Result, Setup};

use super::caching::Caching;
use super::directives::Directives;
use super::fidelity;
use super::target::Target;
use super::tools::Toolset;
use super::tuning::Tuning;

/// The setup and the system messages of a launch, fitted to its model.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Fit {
    /// The model's id, or an alias until the CLI has said what that means.
    pub model: String,
    /// The setup, with the system messages that cannot be sent as such.
    pub setup: Arc<Setup>,
    /// The host's tools.
    pub tools: Toolset,
    pub(crate) directives: Directives,
    /// The options of the call that the process was launched for.
    pub(crate) tuning: Tuning,
    pub(crate) target: Target,
    /// The setup as core gave it.
    asked: Arc<Setup>,
    /// The window that the CLI gives the model, once it has said.
    cli_window: Option<u64>,
}

impl Fit {
    /// Fails for what the model cannot answer or the CLI cannot send.
    pub(crate) fn new(
        asked: Arc<Setup>,
        history: &History,
        model: String,
        target: Target,
    ) -> Result<Self> {
        let mut setup = Setup::clone(&asked);
        let directives = Directives::new(&mut setup, history, &model, &target)?;
        let tools = Toolset::exact(&setup.tools, &directives.late_tools, history, &model, &target)?;
        let tuning = Tuning::new(&setup, &model, target.effort, None);
        let setup = Arc::new(setup);
        let this =
            Self { model, setup, tools, directives, tuning, target, asked, cli_window: None };
        this.check_media(history)?;
        if !model::is_alias(&this.model) {
            this.check()?;
        }
        Ok(this)
    }

    /// Fails if the model cannot answer the call that the process was launched for.
    pub fn check(&self) -> Result<()> {
        self.tuning.check()
    }

    /// The options of a call with `setup`, in a conversation whose last effort message has `stated`.
    pub(crate) fn tuning_for(&self, setup: &Setup, stated: Option<Effort>) -> Tuning {
        Tuning::new(setup, &self.model, self.target.effort, stated)
    }

    /// Takes the model that the CLI really runs, and says whether that is sent the same.
    pub(crate) fn adopt(&mut self, model: &str, history: &History, stated: Option<Effort>) -> bool {
        let before = self.clone();
        self.model = model.to_owned();
        self.tuning = self.tuning_for(&self.setup, stated);
        self.serves(history)
            && self.refit(history).is_ok_and(|it| it.directives == self.directives)
            && self.tuning.sends_as(&before.tuning)
            && self.capabilities() == before.capabilities()
    }

    /// Whether a launch for `history` would give the CLI the same prompt and tools.
    pub(crate) fn serves(&self, history: &History) -> bool {
        let is_same = |other: Self| {
            (&other.setup, &other.tools, &other.directives.notices)
                == (&self.setup, &self.tools, &self.directives.notices)
        };
        self.refit(history).is_ok_and(is_same) && self.check_media(history).is_ok()
    }

    fn refit(&self, history: &History) -> Result<Self> {
        Self::new(self.asked.clone(), history, self.model.clone(), self.target.clone())
    }

    /// Whether the commands for the two differ only in what a live CLI can be told.
    #[cfg(target_os = "linux")]
    pub(crate) fn starts_as(&self, other: &Self) -> bool {
        self.tuning.suits(&other.tuning)
            && (&self.model, self.adds_tools(), self.own_tool())
                == (&other.model, other.adds_tools(), other.own_tool())
    }

    /// The window of the model, in tokens.
    pub fn context_window(&self) -> u64 {
        let reported = self.cli_window.filter(|_| Model::of(&self.model).is_guess);
        reported.unwrap_or_else(|| model::window(&self.asked.model, &self.model))
    }

    /// Takes the window that the launched CLI gives the model.
    pub(crate) fn report_window(&mut self, tokens: Option<u64>) {
        self.cli_window = tokens;
    }

    /// Refuses a history with more images and documents than the CLI would send.
    pub(crate) fn check_media(&self, history: &History) -> Result<()> {
        let window = self.cli_window.unwrap_or_else(|| self.context_window());
        fidelity::check_media(history.messages(), &self.model, window)
    }

    /// A notice for each way in which the model does not get the tools and system messages as given.
    pub(crate) fn notices(&self) -> impl Iterator<Item = Notice> {
        self.directives.notices.iter().chain(&self.tools.notices).cloned()
    }

    /// The text that the CLI sends for the host's system messages.
    pub fn directive_texts(&self) -> impl Iterator<Item = &str> {
        self.directives.texts()
    }

    /// The flags for the model, thinking and effort, each with its value and without its dashes.
    pub fn model_flags(&self) -> Vec<(&'static str, String)> {
        let model = ("model", self.setup.model.to_string());
        let effort = self.tuning.effort.map(|effort| ("effort", effort.to_string()));
        [model, self.tuning.thinking_flag()].into_iter().chain(effort).collect()
    }

    /// Whether a system message adds a tool. The CLI sends that only while its attachments are on.
    pub fn adds_tools(&self) -> bool {
        !self.directives.late_tools.is_empty()
    }

    /// The one tool of its own that the CLI has to be started with, if any. The model is not offered it.
    pub fn own_tool(&self) -> Option<&'static str> {
        self.tools.needs_search().then_some("ToolSearch")
    }

    /// What the CLI has to be told about the model, where its own table differs from the API's pages.
    pub(crate) fn capabilities(&self) -> Option<&'static str> {
        match Model::of(&self.model) {
            Model { is_guess: true, .. } => None,
            // It would send its notes as system messages to Sonnet 5.
            Model { takes_system_messages: false, .. } => Some("-mid_conv_system"),
            // It sends an effort message only to the models that bind their thinking.
            Model { takes_effort_messages: true, binds_thinking: false, .. } => {
                Some("per_turn_effort")
            }
            _ => None,
        }
    }

    /// The fields that replace those of the CLI's request, for the call that it was launched for.
    pub fn body(&self) -> String {
        self.body_for(&self.tuning, &Caching::default())
    }

    pub(crate) fn body_for(&self, tuning: &Tuning, caching: &Caching) -> String {
        let base = tuning.launch_body().with("cache_control", caching.end);
        tuning.body(base.merged(&self.target.own_body), &self.tools).to_string()
    }

    /// Those of these fields that hold no text of the host's, and so may be in the environment.
    pub(crate) fn launch_body(&self) -> String {
        self.tuning.launch_body().merged(&self.target.own_body).to_string()
    }
}
