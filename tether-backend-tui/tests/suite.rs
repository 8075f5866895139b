//! The behaviour suite and the soak, on the real interactive UI.
//!
//! `TETHER_TEST_CLI` names another version that is installed in `.tools`.

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    use tether_backend_tui::{Config, TuiBackend};
    use tether_testkit::suite::{self, Part, Site, Subject};
    use tether_testkit::{sandbox, tools};

    let version = std::env::var("TETHER_TEST_CLI").unwrap_or_else(|_| tools::CEILING.into());
    let subject = Subject::with_cli("tui", tools::claude(&version), |site: &Site| {
        let config = Config::new()
            .claude(&site.claude)
            .home(&site.home)
            .working_dir(&site.working_dir)
            .claude_notes(site.claude_notes)
            .environment(site.environment.clone())
            .pass_env(sandbox::PASSED);
        TuiBackend::with_config(config)
    });
    let preface = "<command-message>mcp__host__turn</command-message>\n\
                   <command-name>/mcp__host__turn</command-name>\n";
    let subject = subject
        .differs_in(Part::Session)
        .preface(preface)
        .known_limit(
            "options::each_call_has_its_own_working_directory",
            "the UI names its folder only after live input",
        )
        .known_limit(
            "pool::two_calls_on_one_history_both_work",
            "the UI adds its environment note after live results, but not after imported ones",
        )
        .known_limit(
            "subscription::a_managed_policy_applies_and_is_reported",
            "behind the relay the UI would not fetch the policy, so the call is refused",
        );
    suite::main([subject])
}

#[cfg(not(unix))]
fn main() {}
