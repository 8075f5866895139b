//! The very command and files that the print backend launches, so that the floor cannot
//! drift from them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tether_backend_print::PrintBackend;
use tether_core::{Message, Tether};
use uuid::Uuid;

use crate::site::Site;
use crate::{Result, workload};

/// Stands in for the CLI: it notes how it was launched, and leaves.
const RECORDER: &str = r#"#!/bin/sh
[ "$1" = --version ] && exec "$0.real" --version
printf '%s\0' "$@" >"$0.arguments"
cp /proc/$$/environ "$0.environment"
for word; do
  case $flag in --resume | --settings) cp "$word" "$0$flag" ;; esac
  flag=$word
done
"#;

/// The floor has no brake.
pub(super) const BRAKE: &str = "CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE";

pub(super) struct Recording {
    pub(super) arguments: Vec<String>,
    pub(super) environment: Vec<(String, String)>,
}

impl Recording {
    /// The launch for `history`. A history that ends in user words is imported whole.
    pub(super) async fn of(site: &Site, history: &[Message]) -> Result<Self> {
        let dir = site.sandbox.tmp().join(Uuid::new_v4().to_string());
        let file = |suffix: &str| -> PathBuf { dir.join(format!("claude{suffix}")) };
        fs::create_dir(&dir)?;
        std::os::unix::fs::symlink(&site.claude, file(".real"))?;
        fs::write(file(""), RECORDER)?;
        fs::set_permissions(file(""), fs::Permissions::from_mode(0o700))?;

        let tether = Tether::new(PrintBackend::with_config(site.config().claude(file(""))));
        let request = workload::request(history).one_off();
        let ended = match history.last().is_some_and(|last| last.role == tether_core::Role::User) {
            true => tether.complete(request).await.map(drop),
            false => tether.prewarm(workload::request(history)).await,
        };
        tether.shutdown().await;
        let list = |suffix| -> Result<Vec<String>> {
            let text = fs::read_to_string(file(suffix))
                .map_err(|_| format!("the print backend launched nothing: {ended:?}"))?;
            Ok(text.split_terminator('\0').map(str::to_owned).collect())
        };

        let mut arguments = list(".arguments")?;
        for flag in ["--resume", "--settings"] {
            let at = arguments.iter().position(|it| it == flag).ok_or(flag)? + 1;
            let copy = dir.join(PathBuf::from(&arguments[at]).file_name().ok_or("no file")?);
            fs::rename(file(flag), &copy)?;
            arguments[at] = copy.display().to_string();
        }
        let variables = list(".environment")?;
        let variables = variables.iter().filter_map(|variable| variable.split_once('='));
        let kept = variables.filter(|(name, _)| *name != BRAKE);
        Ok(Self { arguments, environment: kept.map(|(k, v)| (k.into(), v.into())).collect() })
    }

    pub(super) fn without_stepping(mut self) -> Result<Self> {
        let flag = self.arguments.iter().position(|flag| flag == "--max-turns");
        let flag = flag.ok_or("the print backend no longer steps")?;
        self.arguments.drain(flag..flag + 2);
        Ok(self)
    }
}
