//! Remedies in Pi's terms: its slash commands, and the variables that it is started with.

use std::fmt::Display;

use tether_core::Remedy;

/// `text`, and after it how to carry out each of the `remedies` in Pi.
pub fn with_remedies<'a>(
    text: impl Display,
    remedies: impl IntoIterator<Item = &'a Remedy>,
) -> String {
    let lines = [text.to_string()].into_iter().chain(remedies.into_iter().filter_map(how));
    lines.collect::<Vec<_>>().join("\n")
}

fn how(remedy: &Remedy) -> Option<String> {
    let start_with =
        |purpose: &str, variable: &str| format!("To {purpose}, start Pi with {variable}.");
    Some(match remedy {
        Remedy::AllowOverage => "To allow overage, enter `/tether set overage on`. If the plan has room again, enter `/claude-accounts reset`.".into(),
        Remedy::RaiseThreshold => "To go on, enter `/tether set threshold off`, or give a higher one.".into(),
        Remedy::RaiseIdleTimeout => start_with("wait longer", "another TETHER_IDLE_TIMEOUT"),
        Remedy::LogIn { account } => {
            format!("To log in, enter `/claude-accounts login {account}`.")
        }
        Remedy::AddAccount => "To add an account, enter `/claude-accounts add NAME`.".into(),
        Remedy::PurgeAccount { account } => {
            format!("To purge it, enter `/claude-accounts remove --revoke --purge {account}`.")
        }
        Remedy::InstallCli => "To install Claude Code, enter `/claude-cli install`.".into(),
        Remedy::NameCli => start_with("use another Claude Code", "another TETHER_CLAUDE, or none"),
        Remedy::InstallSdk => "To install the Agent SDK, enter `/claude-cli install --sdk`.".into(),
        Remedy::NameSdk => start_with("use another folder", "another TETHER_AGENT_SDK"),
        Remedy::NameHome => start_with("use another folder", "TETHER_HOME set to it"),
        Remedy::PassEnv => start_with("pass variables on", "their names in TETHER_PASS_ENV"),
        Remedy::TrustWorkingDir => start_with("let tether accept", "TETHER_TRUST_WORKING_DIR=1"),
        Remedy::RunDoctor => "To check the installation, enter `/claude-accounts doctor`.".into(),
        Remedy::UseSdk => "To use it, enter `/tether set backend sdk`.".into(),
        _ => return None,
    })
}
