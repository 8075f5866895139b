//! The behaviour suite and the soak, on the newest and the oldest supported CLI.

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    use tether_backend_print::{Config, PrintBackend};
    use tether_testkit::suite::{self, Part, Site, Subject};
    use tether_testkit::{sandbox, tools};

    let subject = |name, version| {
        Subject::with_cli(name, tools::claude(version), |site: &Site| {
            let config = Config::new()
                .claude(&site.claude)
                .home(&site.home)
                .working_dir(&site.working_dir)
                .claude_notes(site.claude_notes)
                .environment(site.environment.clone())
                .pass_env(sandbox::PASSED);
            PrintBackend::with_config(config)
        })
    };
    let floor = subject("floor", tools::FLOOR)
        .differs_in(Part::CliVersion)
        .known_limit(
            "models::a_conversation_at_sonnet_5_6s_earlier_effort_keeps_its_thinking",
            "this CLI sends that model no effort message, so the change costs the cache once",
        )
        .known_limit("directives::tools_come_and_go", "this CLI sends no change of tools")
        .known_limit("options::a_reference_loads_a_deferred_tool", "this CLI sends a placeholder");
    suite::main([subject("ceiling", tools::CEILING), floor])
}

#[cfg(not(unix))]
fn main() {}
