//! Remedies in this program's terms, and which of them each report calls for.

use std::cmp::Reverse;
use std::fmt::Display;
use std::iter::successors;
use std::path::{self, PathBuf};

use clap::Args;
use serde::Serialize;
use tether_claude::accounts::{Added, Allowances, Overview, Removed, Status, Statuses};
use tether_claude::doctor::{self, CacheReport};
use tether_claude::import::notes::Size;
use tether_claude::install::CliStatus;
use tether_claude::models::Models;
use tether_core::Remedy;

use crate::options::Options;

/// `text`, and after it how to carry out each of the `remedies` in a shell.
pub(crate) fn with_remedies<'a>(
    text: impl Display,
    remedies: impl IntoIterator<Item = &'a Remedy>,
) -> String {
    let mut steps: Vec<_> = remedies.into_iter().filter_map(how).collect();
    // In another home, a login or a reset would succeed and change nothing here.
    let has_command = steps.iter().any(|step| step.contains("`tether "));
    if let Some(home) = has_command.then(named_home).flatten() {
        steps.push(format!("The command needs the same home: set TETHER_HOME to {home:?}."));
    }
    let steps = steps.into_iter().map(|step| match is_from_npm() {
        true => step.replace("`tether ", "`npx tether "),
        false => step,
    });
    [text.to_string()].into_iter().chain(steps).collect::<Vec<_>>().join("\n")
}

/// The home that this program was given by flag or variable, which the user's shell may not know.
fn named_home() -> Option<PathBuf> {
    let matches = crate::matches().ok()?;
    let mut levels = successors(Some(&matches), |level| Some(level.subcommand()?.1));
    let home = levels.find_map(|level| level.try_get_one::<PathBuf>("home").ok()?)?;
    path::absolute(home).ok()
}

/// npm does not put a project's programs on `PATH`.
fn is_from_npm() -> bool {
    std::env::current_exe().is_ok_and(|path| path.iter().any(|part| part == "node_modules"))
}

fn how(remedy: &Remedy) -> Option<String> {
    Some(match remedy {
        Remedy::AllowOverage => "To allow overage, pass `--allow-overage`. If the plan has room again, run `tether allowance reset`.".into(),
        Remedy::RaiseThreshold => "The threshold is `--stop-at-utilization`.".into(),
        Remedy::RaiseIdleTimeout => "To wait longer, pass `--idle-timeout TIME`.".into(),
        Remedy::LogIn { account } => format!("To log in, run `tether accounts login {account}`."),
        Remedy::AddAccount => "To add an account, run `tether accounts add NAME`.".into(),
        Remedy::PurgeAccount { account } => {
            format!("To purge it, run `tether accounts remove --revoke --purge {account}`.")
        }
        Remedy::InstallCli => {
            "Run `tether cli install`, or name a Claude Code with `--claude`.".into()
        }
        Remedy::NameCli => {
            "Correct `--claude`, or leave it out and run `tether cli install`.".into()
        }
        Remedy::InstallSdk => "To install the Agent SDK, run `tether cli install --sdk`.".into(),
        Remedy::NameSdk => "To name another folder, pass `--agent-sdk DIR`.".into(),
        Remedy::NameHome => "To name another folder, pass `--home DIR`.".into(),
        Remedy::PassEnv => "To pass variables on, list them in `--pass-env NAME,NAME`.".into(),
        Remedy::TrustWorkingDir => "To let tether accept, pass `--trust-working-dir`.".into(),
        Remedy::RunDoctor => "To check the installation, run `tether doctor`.".into(),
        Remedy::UseSdk => "To use it, pass `--backend sdk`.".into(),
        _ => return None,
    })
}

/// `text` for a user who cannot pass flags: each flag becomes its variable.
pub(crate) fn in_variables(text: &str) -> String {
    let command = Options::augment_args(clap::Command::default());
    let mut options: Vec<_> = command.get_arguments().collect();
    // One name can start with another.
    options.sort_by_key(|option| Reverse(option.get_long()));
    options.into_iter().fold(text.replace("pass `--", "set `--"), |text, option| {
        let (Some(flag), Some(variable)) = (option.get_long(), option.get_env()) else {
            return text;
        };
        let (flag, variable) = (format!("--{flag}"), variable.display());
        match option.get_action().takes_values() {
            true => text
                .replace(&format!("`{flag} "), &format!("`{variable}="))
                .replace(&flag, &variable.to_string()),
            false => text.replace(&flag, &format!("{variable}=1")),
        }
    })
}

/// What a command prints, as JSON or as text.
pub(crate) trait Report: Serialize + Display {
    /// What the user can do about it.
    fn remedies(&self) -> Vec<Remedy> {
        Vec::new()
    }
}

impl Report for Models {}
impl Report for Overview {}
impl Report for Removed {}
impl Report for Size {}

impl Report for Added {
    fn remedies(&self) -> Vec<Remedy> {
        vec![Remedy::log_in(&*self.name)]
    }
}

impl Report for Status {
    fn remedies(&self) -> Vec<Remedy> {
        Vec::from_iter(self.login.is_none().then(|| Remedy::log_in(&*self.name)))
    }
}

impl Report for Statuses {
    fn remedies(&self) -> Vec<Remedy> {
        self.accounts.iter().flat_map(Status::remedies).collect()
    }
}

impl Report for Allowances {
    fn remedies(&self) -> Vec<Remedy> {
        let is_latched = self.accounts.iter().any(|account| !account.latches().is_empty());
        Vec::from_iter(is_latched.then_some(Remedy::AllowOverage))
    }
}

impl Report for CliStatus {
    fn remedies(&self) -> Vec<Remedy> {
        Vec::from_iter(self.remedy.clone())
    }
}

impl Report for CacheReport {
    fn remedies(&self) -> Vec<Remedy> {
        Vec::from_iter((!self.cache_kept).then_some(Remedy::InstallCli))
    }
}

impl Report for doctor::Report {
    fn remedies(&self) -> Vec<Remedy> {
        let mut remedies: Vec<_> = self.checks.iter().filter_map(|it| it.remedy.clone()).collect();
        remedies.dedup();
        remedies
    }
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::Program;
    use crate::pi::Slash;

    fn all() -> [Remedy; 15] {
        use Remedy::*;
        let (log_in, purge) = (Remedy::log_in("work"), PurgeAccount { account: "work".into() });
        [
            AllowOverage,
            RaiseThreshold,
            RaiseIdleTimeout,
            log_in,
            AddAccount,
            purge,
            InstallCli,
            NameCli,
            InstallSdk,
            NameSdk,
            NameHome,
            PassEnv,
            TrustWorkingDir,
            RunDoctor,
            UseSdk,
        ]
    }

    /// Fails unless `text` names something, and each command, flag and variable in it exists.
    fn check(text: &str, is_valid: impl Fn(&[&str]) -> bool) {
        let program = Program::command();
        let options = || program.find_subcommand("chat").unwrap().get_arguments();
        let words = text.split(|c: char| !c.is_ascii_uppercase() && c != '_');
        let variables: Vec<_> = words.filter(|word| word.starts_with("TETHER_")).collect();
        let quotes: Vec<_> = text.split('`').skip(1).step_by(2).collect();
        assert!(variables.len() + quotes.len() > 0, "{text}");
        for variable in variables {
            assert!(options().any(|it| it.get_env() == Some(variable.as_ref())), "{text}");
        }
        for quote in quotes {
            assert!(is_valid(&quote.split(' ').collect::<Vec<_>>()), "{quote} in {text}");
        }
    }

    fn is_command(words: &[&str]) -> bool {
        words[0] == "tether" && Program::try_parse_from(words).is_ok()
    }

    #[test]
    fn each_remedy_works_where_it_is_shown() {
        let program = Program::command();
        let is_flag = |word: &str| {
            let mut options = program.find_subcommand("chat").unwrap().get_arguments();
            options.any(|option| option.get_long().is_some_and(|it| word == format!("--{it}")))
        };
        for remedy in all() {
            check(&with_remedies("", [&remedy]), |words| is_command(words) || is_flag(words[0]));
            check(&in_variables(&with_remedies("", [&remedy])), |words| {
                is_command(words) || words[0].starts_with("TETHER_")
            });
            check(&tether_pi::with_remedies("", [&remedy]), |words| {
                Slash::try_parse_from(words).is_ok()
            });
        }
    }
}
