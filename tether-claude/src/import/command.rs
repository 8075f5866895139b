//! The variables, flags and settings that an import's process starts with.

use std::ffi::OsStr;
use std::process::Command;

use tether_core::model::Model;
use tether_core::{Cause, Error, ErrorKind, Json, Result};

use super::Import;
use crate::Claude;
use crate::request::tuning::Tuning;

const CAPABILITIES: &str = "CLAUDE_CODE_MODEL_CAPABILITIES";
const BETAS: &str = "ANTHROPIC_BETAS";

impl Import {
    /// The variable whose JSON object replaces fields of each request.
    pub const BODY_VARIABLE: &str = "CLAUDE_CODE_EXTRA_BODY";

    /// A command in the working directory, with the environment of a model process and `more`.
    ///
    /// That environment holds no text of the host's, so the process has yet to get the [`body`](Self::body).
    pub fn command(&self, program: impl AsRef<OsStr>, more: &[(&str, &str)]) -> Result<Command> {
        let mut command = self.claude.command(program, &self.launch.account);
        command.current_dir(&self.working_dir);
        let environment = &self.claude.config().environment;
        environment.fix(&mut command, more)?;
        // The CLI logs the text of each failed tool. On Linux that log then goes with the process.
        command.env("XDG_CACHE_HOME", self.folder.dir.path());
        command.env(Self::BODY_VARIABLE, self.launch_body());
        if withholds_system_messages(&self.model) {
            environment.default_to(&mut command, &[(CAPABILITIES, "-mid_conv_system")]);
        }
        if self.adds_tools() {
            command.env("CLAUDE_CODE_INLINE_TOOLS", "1");
        }
        if self.tools.needs_search() {
            command.env("ENABLE_TOOL_SEARCH", "true");
        }
        let betas = Vec::from_iter(
            environment.passed_value(BETAS).into_iter().chain(self.tuning.betas.clone()),
        );
        if !betas.is_empty() {
            command.env(BETAS, betas.join(","));
        }
        Ok(command)
    }

    /// Whether the commands of the two differ only in what a live CLI can be told.
    pub(crate) fn starts_as(&self, other: &Self) -> bool {
        self.tuning.suits(&other.tuning)
            && (&self.transcript, &self.model, self.adds_tools(), self.own_tool())
                == (&other.transcript, &other.model, other.adds_tools(), other.own_tool())
    }

    /// The flags for the model, thinking and effort, each with its value and without its dashes.
    pub fn model_flags(&self) -> Vec<(&'static str, String)> {
        let model = ("model", self.launch.setup.model.to_string());
        let effort = self.tuning.effort.map(|effort| ("effort", effort.to_string()));
        [model, self.tuning.thinking_flag()].into_iter().chain(effort).collect()
    }

    /// Whether a system message in its transcript adds a tool. The CLI sends that only while its
    /// attachments are on.
    pub fn adds_tools(&self) -> bool {
        !self.directives.late_tools.is_empty()
    }

    /// The one tool of its own that the CLI has to be started with, if any. The model is not offered it.
    pub fn own_tool(&self) -> Option<&'static str> {
        self.tools.needs_search().then_some("ToolSearch")
    }

    /// The value of [`BODY_VARIABLE`](Self::BODY_VARIABLE) for the call that it was launched for.
    pub fn body(&self) -> String {
        self.body_for(&self.tuning)
    }

    pub(crate) fn body_for(&self, tuning: &Tuning) -> String {
        tuning.body(self.with_own(tuning.launch_body()), &self.tools).to_string()
    }

    pub(crate) fn launch_body(&self) -> String {
        self.with_own(self.tuning.launch_body()).to_string()
    }

    fn with_own(&self, body: Json) -> Json {
        self.own_body.fields().fold(body, |body, (key, it)| body.with(key, it.clone()))
    }
}

/// The CLI would send its notes as system messages to Sonnet 5, which takes none.
pub(super) fn withholds_system_messages(model: &str) -> bool {
    let model = Model::of(model);
    !model.is_guess && !model.takes_system_messages
}

/// The explicit settings, and the fields that the host's own variable adds to each request.
pub(super) fn settings(claude: &Claude, cause: Cause) -> Result<(Option<Json>, Json)> {
    const BODY: &str = Import::BODY_VARIABLE;
    let wrong = |what| Error::new(ErrorKind::Config, format!("{what} must be a JSON object"));
    let mut settings = claude.config().settings.clone();
    let mut body = claude.config().environment.passed_value(BODY);
    if let Some(settings) = &mut settings {
        if !settings.is_object() {
            return Err(wrong("Claude settings"));
        }
        // Left there, it would outrank the fields of each call.
        if let Some(own) = settings["env"].str(BODY) {
            body = Some(own.to_owned());
            *settings = settings.with("env", settings["env"].with(BODY, Json::NULL));
        }
        if cause == Cause::Probe {
            *settings = settings.with("disableAllHooks", true);
        }
    }
    let body =
        body.map(|body| body.parse().ok().filter(Json::is_object).ok_or_else(|| wrong(BODY)));
    Ok((settings, body.transpose()?.unwrap_or_default()))
}
