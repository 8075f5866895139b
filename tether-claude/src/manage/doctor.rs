//! Finds what would stop a call, or change who pays for it.
//!
//! [`examine`] and [`examine_accounts`] make no request. [`measure_cache`] spends a few.

mod live;

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use tether_core::{Account, Backend, Error, ErrorKind, Json, Remedy, Result, private};

pub use self::live::{CacheReport, Measured, measure_cache};
use crate::accounts::{self, Listed, Overview, Roster, Status};
use crate::cli::claude::unblock;
use crate::cli::{Policy, policy};
use crate::login::Payer;
use crate::manage::settings::Settings;
use crate::stream::wire::LIVE;
use crate::{CEILING, Claude, SettingsFile};

/// What an examination has found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// In the order in which to deal with them.
    pub checks: Vec<Check>,
}

/// One finding.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// What was looked at, such as `login`.
    pub topic: &'static str,
    /// How much it matters.
    pub verdict: Verdict,
    /// What was found, and the remedy if it needs one.
    pub message: String,
    /// The remedy, if it takes a setting or a command of the host's.
    pub remedy: Option<Remedy>,
}

impl Check {
    /// A finding of the host's own, with no remedy.
    pub fn new(topic: &'static str, verdict: Verdict, message: impl Into<String>) -> Self {
        Self { topic, verdict, message: message.into(), remedy: None }
    }
}

/// How much a finding matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// All is well.
    Ok,
    /// Calls work, but perhaps not as the user expects.
    Warning,
    /// Calls fail.
    #[strum(to_string = "FAILED")]
    Failed,
}

/// Checks the CLI, what `backend` needs besides, the folders, the variables and the selected account.
pub async fn examine(roster: &Roster, backend: &dyn Backend) -> Report {
    let mut report = Report::default();
    let has_cli = report.cli(roster.claude()).await;
    if has_cli {
        report.backend(backend).await;
    }
    report.variables(roster.claude());
    if let Some(overview) = report.home(roster).await {
        if has_cli {
            report.account(roster, &overview.selected, Verdict::Failed).await;
            report.claude_settings(roster.claude(), &overview).await;
        }
        report.guard(roster, |name| name == overview.selected).await;
    }
    report
}

/// Checks each account's login, profile and latch, and whether failover can work.
pub async fn examine_accounts(roster: &Roster) -> Report {
    let mut report = Report::default();
    let has_cli = report.cli(roster.claude()).await;
    let Some(overview) = report.home(roster).await.filter(|_| has_cli) else { return report };

    let mut statuses = vec![report.account(roster, &overview.selected, Verdict::Failed).await];
    for Listed { name, .. } in overview.accounts.iter().filter(|a| a.name != overview.selected) {
        statuses.push(report.account(roster, name, Verdict::Warning).await);
    }
    report.twins(&statuses.into_iter().flatten().collect::<Vec<_>>());
    // The logins that were just checked decide where calls can move.
    let overview = roster.list().await.unwrap_or(overview);
    if overview.failover && overview.fallbacks.is_empty() {
        let message = "on, but no other subscription is ready; add one";
        report.advise("failover", Verdict::Warning, message, Remedy::AddAccount);
    }
    report.profiles(roster, overview).await;
    report.guard(roster, |_| true).await;
    report
}

impl Report {
    /// Whether no check has failed.
    pub fn is_healthy(&self) -> bool {
        self.checks.iter().all(|check| check.verdict != Verdict::Failed)
    }

    fn add(&mut self, topic: &'static str, verdict: Verdict, message: impl ToString) {
        self.advise(topic, verdict, message, None);
    }

    fn advise(
        &mut self,
        topic: &'static str,
        verdict: Verdict,
        message: impl ToString,
        remedy: impl Into<Option<Remedy>>,
    ) {
        let check = Check::new(topic, verdict, message.to_string());
        self.checks.push(Check { remedy: remedy.into(), ..check });
    }

    fn unless_failed<T>(&mut self, topic: &'static str, outcome: Result<T>) -> Option<T> {
        outcome
            .map_err(|error| self.advise(topic, Verdict::Failed, &error, error.remedy().cloned()))
            .ok()
    }

    async fn cli(&mut self, claude: &Claude) -> bool {
        let Some(cli) = self.unless_failed("cli", claude.locate().await) else { return false };
        if cli.is_untested() {
            let message = format!(
                "{cli} is newer than the tested {CEILING}; install that if calls misbehave"
            );
            self.advise("cli", Verdict::Warning, message, Remedy::InstallCli);
        } else {
            self.add("cli", Verdict::Ok, cli);
        }
        true
    }

    async fn backend(&mut self, backend: &dyn Backend) {
        let identity = backend.identity(&Account::default()).await;
        if let Some(identity) = self.unless_failed("backend", identity) {
            self.add("backend", Verdict::Ok, identity.backend);
        }
    }

    fn variables(&mut self, claude: &Claude) {
        let (withheld, passed) = (claude.withheld(), claude.config().environment.let_through());
        if withheld.is_empty() {
            self.add("variables", Verdict::Ok, "none is withheld");
        } else {
            let message = format!("withheld from Claude Code: {}", withheld.join(", "));
            self.add("variables", Verdict::Ok, message);
        }
        if !passed.is_empty() {
            let message = format!(
                "passed on, and able to change who pays or what is sent: {}",
                passed.join(", "),
            );
            self.advise("variables", Verdict::Warning, message, Remedy::PassEnv);
        }
    }

    async fn home(&mut self, roster: &Roster) -> Option<Overview> {
        let home = self.unless_failed("home", roster.claude().config().home_dir())?;
        let inspect = move || {
            private::lock(&Settings::path(&home)).map_err(|error| {
                let message = format!(
                    "cannot write in {}: {error}; correct that, or name another folder",
                    home.display(),
                );
                Error::new(ErrorKind::Io, message).with_remedy(Remedy::NameHome)
            })?;
            Ok(folder("home", &home))
        };
        let check = self.unless_failed("home", unblock(inspect).await)?;
        self.checks.push(check);
        self.unless_failed("settings", roster.list().await)
    }

    async fn account(&mut self, roster: &Roster, name: &str, missing: Verdict) -> Option<Status> {
        let status = self.unless_failed("login", roster.status(Some(name)).await)?;
        let Some(login) = &status.login else {
            self.advise("login", missing, &status, Remedy::log_in(name));
            return None;
        };
        self.add("login", Verdict::Ok, &status);
        let to_plan = "for a plan, withhold any key and log in";
        let (verdict, who) = match login.payer {
            Payer::Subscription => (Verdict::Ok, "count against its subscription".to_owned()),
            Payer::Token => {
                let fault = "use a token from the environment, whichever account is selected";
                (Verdict::Warning, format!("{fault}; to use the login, stop passing it on"))
            }
            Payer::Api | Payer::Provider => {
                (Verdict::Warning, format!("are billed by the token ({}); {to_plan}", login.payer))
            }
            Payer::Unknown => (
                Verdict::Warning,
                format!("use a kind of login that tether does not know; {to_plan}"),
            ),
        };
        let needs_login = !matches!(login.payer, Payer::Subscription | Payer::Token);
        let remedy = needs_login.then(|| Remedy::log_in(name));
        self.advise("payer", verdict, format!("calls on {name:?} {who}"), remedy);
        Some(status)
    }

    async fn claude_settings(&mut self, claude: &Claude, overview: &Overview) {
        let selected = overview.accounts.iter().find(|account| account.name == overview.selected);
        let profile = selected.and_then(|account| account.profile.clone());
        let account =
            profile.map_or_else(Account::default, |it| Account::new(&*overview.selected, it));
        match Policy::of(claude, &account).await {
            Ok(policy) if policy.findings.is_empty() => {
                self.add("policy", Verdict::Ok, "no managed setting changes a call");
            }
            Ok(policy) => {
                policy.findings.iter().for_each(|it| self.add("policy", Verdict::Warning, it));
            }
            Err(error) => self.add("policy", Verdict::Warning, error),
        }
        let claude = claude.clone();
        let inspect = move || {
            claude.pins(&account, &claude.command("", &account), &Json::NULL, &LIVE)?;
            Ok(policy::ignored_settings(&claude, &account))
        };
        for finding in self.unless_failed("profile", unblock(inspect).await).into_iter().flatten() {
            self.add("profile", Verdict::Warning, finding);
        }
    }

    fn twins(&mut self, statuses: &[Status]) {
        let owner = |status: &Status| {
            let login = status.login.clone()?;
            Some((login.email?, login.organization, login.payer))
        };
        for (index, status) in statuses.iter().enumerate().filter(|(_, s)| owner(s).is_some()) {
            if let Some(twin) = statuses[..index].iter().find(|twin| owner(twin) == owner(status)) {
                let message = format!(
                    "{:?} and {:?} are the same login, so they share one allowance, though each has \
                     an overage latch of its own; remove one, or log it in as another user",
                    twin.name, status.name,
                );
                self.add("accounts", Verdict::Warning, message);
            }
        }
    }

    async fn profiles(&mut self, roster: &Roster, overview: Overview) {
        let home = roster.claude().config().home_dir();
        let inspect = move || {
            let found =
                std::fs::read_dir(accounts::profiles(&home?)).into_iter().flatten().flatten();
            let mut paths: Vec<_> =
                found.map(|entry| entry.path()).filter(|p| p.is_dir()).collect();
            paths.sort();
            let check = |path: &PathBuf| {
                if overview.accounts.iter().any(|account| account.profile.as_ref() == Some(path)) {
                    return folder("profile", path);
                }
                let message = format!(
                    "{} belongs to no account, and may hold a login; add it again, or purge it",
                    path.display(),
                );
                let account = path.file_name().unwrap_or_default().to_string_lossy().into();
                let remedy = Some(Remedy::PurgeAccount { account });
                Check { topic: "profile", verdict: Verdict::Warning, message, remedy }
            };
            Ok(paths.iter().map(check).collect::<Vec<_>>())
        };
        let checks = self.unless_failed("profile", unblock(inspect).await);
        self.checks.extend(checks.into_iter().flatten());
    }

    async fn guard(&mut self, roster: &Roster, wanted: impl Fn(&str) -> bool) {
        let Some(allowances) = self.unless_failed("guard", roster.allowances(None).await) else {
            return;
        };
        let before = self.checks.len();
        let accounts = allowances.accounts.iter().filter(|account| wanted(&account.name));
        for latch in accounts.flat_map(|account| account.latches()) {
            let message = format!("in overage: {latch}; wait, switch account, or allow overage");
            self.advise("guard", Verdict::Warning, message, Remedy::AllowOverage);
        }
        if self.checks.len() == before {
            self.add("guard", Verdict::Ok, "no overage is latched");
        }
    }
}

/// Whether a folder is private. This blocks.
fn folder(topic: &'static str, path: &Path) -> Check {
    #[cfg(unix)]
    if path.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o077 != 0) {
        let message = format!("{} is open to other users; `chmod 700` it", path.display());
        return Check::new(topic, Verdict::Warning, message);
    }
    Check::new(topic, Verdict::Ok, path.display().to_string())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |Check { topic, verdict, message, .. }: &Check| {
            format!("{verdict:9}{topic:11}{message}")
        };
        f.write_str(&self.checks.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}
