//! Remedies in the words of the place where the user reads them.

use std::fmt::Display;
use std::path::PathBuf;

use tether_core::{Error, Remedy};

/// How the user can reach tether's commands and options.
#[derive(Debug, Clone)]
pub enum Advice {
    /// By commands and flags.
    Flags(Shell),
    /// By commands and variables, since a package starts the program.
    Variables(Shell),
    /// By slash commands, and the variables that Pi is started with.
    Pi,
}

/// What a command needs to work in the user's shell.
#[derive(Debug, Clone, Default)]
pub struct Shell {
    /// npm does not put a project's programs on `PATH`.
    pub needs_npx: bool,
    /// The home that the program was given. In another, a login or a reset would change nothing here.
    pub home: Option<PathBuf>,
}

/// One thing for the user to do.
enum Act<'a> {
    /// A subcommand, and the slash command that does the same.
    Run { command: String, slash: String },
    /// An option and its value, if it takes one, and the slash command that sets it, if there is one.
    Set { flag: &'static str, value: Option<&'a str>, slash: Option<&'static str> },
}

impl Advice {
    /// The same for a user who cannot pass flags.
    pub fn without_flags(&self) -> Self {
        match self {
            Self::Flags(shell) => Self::Variables(shell.clone()),
            other => other.clone(),
        }
    }

    /// The error's message, and how to carry out its remedy.
    pub fn explain(&self, error: &Error) -> String {
        self.add_to(error, error.remedy())
    }

    /// `text`, and after it a line for each of the `remedies`.
    pub fn add_to<'a>(
        &self,
        text: impl Display,
        remedies: impl IntoIterator<Item = &'a Remedy>,
    ) -> String {
        let (mut lines, mut has_command) = (vec![text.to_string()], false);
        for steps in remedies.into_iter().map(steps).filter(|steps| !steps.is_empty()) {
            has_command |= steps.iter().any(|(_, act)| matches!(act, Act::Run { .. }));
            let sentences = steps.iter().map(|(aim, act)| format!("{aim}, {}.", self.word(act)));
            lines.push(sentences.collect::<Vec<_>>().join(" "));
        }
        if let Self::Flags(shell) | Self::Variables(shell) = self
            && let Some(home) = shell.home.as_ref().filter(|_| has_command)
        {
            lines.push(format!("The command needs the same home: set TETHER_HOME to {home:?}."));
        }
        lines.join("\n")
    }

    fn word(&self, act: &Act<'_>) -> String {
        match (self, act) {
            (Self::Flags(shell) | Self::Variables(shell), Act::Run { command, .. }) => {
                format!("run `{}tether {command}`", if shell.needs_npx { "npx " } else { "" })
            }
            (Self::Flags(_), Act::Set { flag, value: None, .. }) => format!("pass `--{flag}`"),
            (Self::Flags(_), Act::Set { flag, value: Some(value), .. }) => {
                format!("pass `--{flag} {value}`")
            }
            (Self::Variables(_), Act::Set { flag, value, .. }) => {
                format!("set `{}={}`", variable(flag), value.unwrap_or("1"))
            }
            (Self::Pi, Act::Run { slash, .. }) => format!("enter `{slash}`"),
            (Self::Pi, Act::Set { slash: Some(slash), .. }) => format!("enter `{slash}`"),
            (Self::Pi, Act::Set { flag, value, slash: None }) => {
                format!("start Pi with `{}={}`", variable(flag), value.unwrap_or("1"))
            }
        }
    }
}

/// The variable that stands for an option.
pub fn variable(flag: &str) -> String {
    format!("TETHER_{}", flag.to_uppercase().replace('-', "_"))
}

/// What each act is for, and the act.
fn steps(remedy: &Remedy) -> Vec<(&'static str, Act<'_>)> {
    let run =
        |command: &str, slash: &str| Act::Run { command: command.into(), slash: slash.into() };
    let accounts =
        |rest: &str| run(&format!("accounts {rest}"), &format!("/claude-accounts {rest}"));
    let cli = |rest: &str| run(&format!("cli {rest}"), &format!("/claude-cli {rest}"));
    let set = |flag, value| Act::Set { flag, value: Some(value), slash: None };
    let set_in_pi = |flag, value, slash| Act::Set { flag, value, slash: Some(slash) };
    match remedy {
        Remedy::AllowOverage => vec![
            ("To allow overage", set_in_pi("allow-overage", None, "/tether set overage on")),
            ("If the plan has room again", run("allowance reset", "/claude-accounts reset")),
        ],
        Remedy::RaiseThreshold => vec![
            (
                "To change the threshold",
                set_in_pi("stop-at-utilization", Some("SHARE"), "/tether set threshold off"),
            ),
            ("To remove a stored one", accounts("threshold off")),
        ],
        Remedy::WaitForReset => vec![(
            "To wait for the reset",
            set_in_pi("wait-for-reset", None, "/tether set wait on"),
        )],
        Remedy::UseAccount { account } => vec![(
            "To use an account that has room",
            Act::Set { flag: "account", value: Some(account), slash: None },
        )],
        Remedy::RaiseIdleTimeout => vec![("To wait longer", set("idle-timeout", "TIME"))],
        Remedy::KeepWarm => {
            vec![("To keep it while you are away", set_in_pi("warm", Some("both"), "/warm on"))]
        }
        Remedy::LogIn { account } => vec![("To log in", accounts(&format!("login {account}")))],
        Remedy::AddAccount => vec![("To add an account", accounts("add NAME"))],
        Remedy::PurgeAccount { account } => {
            vec![("To purge it", accounts(&format!("remove --revoke --purge {account}")))]
        }
        Remedy::InstallCli => vec![
            ("To install Claude Code", cli("install")),
            ("To name one that you have", set("claude", "PATH")),
        ],
        Remedy::NameCli => vec![
            ("To name another Claude Code", set("claude", "PATH")),
            ("To have one installed instead", cli("install")),
        ],
        Remedy::InstallSdk => vec![("To install the Agent SDK", cli("install --sdk"))],
        Remedy::NameSdk => vec![("To name another folder", set("agent-sdk", "DIR"))],
        Remedy::NameHome => vec![("To name another folder", set("home", "DIR"))],
        Remedy::PassEnv => vec![("To pass variables on", set("pass-env", "NAME,NAME"))],
        Remedy::TrustWorkingDir => vec![(
            "To let tether accept",
            Act::Set { flag: "trust-working-dir", value: None, slash: None },
        )],
        Remedy::RunDoctor => {
            vec![("To check the installation", run("doctor", "/claude-accounts doctor"))]
        }
        Remedy::UseSdk => {
            vec![("To use it", set_in_pi("backend", Some("sdk"), "/tether set backend sdk"))]
        }
        _ => Vec::new(),
    }
}
