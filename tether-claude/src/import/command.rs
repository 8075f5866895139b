//! The variables, flags and settings that an import's process starts with.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use tether_core::backend::Purpose;
use tether_core::{Error, ErrorKind, Json, Result};

use super::Import;
use crate::Claude;
use crate::cli::Mode;
use crate::request::caching;
use crate::stream::wire::LIVE;

const CAPABILITIES: &str = "CLAUDE_CODE_MODEL_CAPABILITIES";
/// These take away the notes on the environment, the model, the tools and the date.
const NO_NOTES: [(&str, &str); 2] =
    [("CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO", "1"), ("CLAUDE_CODE_DISABLE_CURRENT_DATE", "1")];
const BETAS: &str = "ANTHROPIC_BETAS";

impl Import {
    /// The variable whose JSON object replaces fields of each request.
    pub const BODY_VARIABLE: &str = "CLAUDE_CODE_EXTRA_BODY";

    /// A command in the working directory, with the environment of a model process and `more`.
    ///
    /// That environment holds no text of the host's, so the process has yet to get the [`body`](crate::request::Fit::body).
    pub fn command(&self, program: impl AsRef<OsStr>, more: &[(&str, &str)]) -> Result<Command> {
        let mut command = self.claude.command(program, &self.launch.account);
        command.current_dir(&self.working_dir);
        let environment = &self.claude.config().environment;
        environment.fix(&mut command, more)?;
        // The CLI logs the text of each failed tool. On Linux that log then goes with the process.
        command.env("XDG_CACHE_HOME", self.files.folder());
        command.env(Self::BODY_VARIABLE, self.fit.launch_body());
        for (name, value) in &self.caching.switches {
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        if !self.claude.config().has_notes {
            environment.default_to(&mut command, &NO_NOTES);
        }
        if let Some(capabilities) = self.fit.capabilities() {
            environment.default_to(&mut command, &[(CAPABILITIES, capabilities)]);
        }
        if self.fit.adds_tools() {
            command.env("CLAUDE_CODE_INLINE_TOOLS", "1");
        }
        if self.fit.tools.needs_search() {
            command.env("ENABLE_TOOL_SEARCH", "true");
        }
        let betas = Vec::from_iter(
            environment.passed_value(BETAS).into_iter().chain(self.fit.tuning.betas.clone()),
        );
        if !betas.is_empty() {
            command.env(BETAS, betas.join(","));
        }
        Ok(command)
    }

    /// The host's explicit settings, and those that make the variables of `command` hold.
    pub fn settings_for(&self, command: &Command) -> Result<Json> {
        let live = match self.fit.target.mode {
            Mode::Print => &LIVE[..],
            Mode::Interactive => &[],
        };
        let own = self.settings.clone().unwrap_or_default();
        Ok(own.with("env", self.claude.pins(&self.launch.account, command, &own["env"], live)?))
    }

    /// Writes [those settings](Self::settings_for) into a file, for `--settings`.
    pub fn settings_file(&self, command: &Command) -> Result<PathBuf> {
        self.files.add("settings.json", self.settings_for(command)?.to_string().as_bytes())
    }
}

/// The explicit settings, and the fields that the host's own variable adds to each request.
pub(super) fn settings(claude: &Claude, purpose: Purpose) -> Result<(Option<Json>, Json)> {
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
        // Left there, these would outrank the breakpoints of the launch.
        let env = caching::SWITCHES.iter().fold(settings["env"].clone(), |env, name| {
            match env.get(name) {
                Some(_) => env.with(name, Json::NULL),
                None => env,
            }
        });
        *settings = settings.with("env", env);
        if purpose == Purpose::Probe {
            *settings = settings.with("disableAllHooks", true);
        }
    }
    let body =
        body.map(|body| body.parse().ok().filter(Json::is_object).ok_or_else(|| wrong(BODY)));
    Ok((settings, body.transpose()?.unwrap_or_default()))
}
