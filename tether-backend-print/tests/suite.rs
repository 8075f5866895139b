//! The behaviour suite and the soak, on the newest and the oldest supported CLI.

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    use tether_backend_print::{Config, PrintBackend};
    use tether_testkit::suite::{self, Site, Subject};
    use tether_testkit::{sandbox, tools};

    let subject = |name, version| {
        Subject::with_cli(name, tools::claude(version), |site: &Site| {
            let config = Config::new()
                .claude(&site.claude)
                .home(&site.home)
                .working_dir(&site.working_dir)
                .environment(site.environment.clone())
                .pass_env(sandbox::PASSED);
            PrintBackend::with_config(config)
        })
    };
    let floor = subject("floor", tools::FLOOR)
        .known_limit(
            "surroundings::a_new_date_keeps_the_cache",
            "this CLI puts today's date at the head of the first message",
        )
        .known_limit(
            "tools::a_long_description_arrives_whole",
            "this CLI would cut it at 2,048 characters, so the tool is refused",
        );
    suite::main([subject("ceiling", tools::CEILING), floor])
}

#[cfg(not(unix))]
fn main() {}
