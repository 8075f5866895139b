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
        .known_limit("truth::many_images_arrive", "this CLI would send 80, so they are refused")
        .known_limit("options::each_call_has_its_own_working_directory", "this CLI names no folder")
        .known_limit("directives::tools_come_and_go", "this CLI sends no change of tools")
        .known_limit("directives::an_effort_is_set", "this CLI does not mark a change of effort")
        .known_limit("options::a_reference_loads_a_deferred_tool", "this CLI sends a placeholder");
    let on_a_new_day = [
        "rewinds::another_conversation_gets_none_of_the_notes",
        "surroundings::a_new_date_keeps_the_cache",
        "thinking::conversations_with_the_same_words_keep_their_own_notes",
        "thinking::it_lasts_for_months",
        "thinking::it_lasts_in_a_reply_that_broke_off",
        "thinking::it_lasts_on_an_old_branch",
        "subscriber::thinking::it_lasts_on_another_account",
    ];
    let floor = on_a_new_day.into_iter().fold(floor, |floor, case| {
        floor.known_limit(case, "this CLI puts the date and the address before the first message")
    });
    let on_a_new_effort = [
        "rewinds::a_new_effort_survives_a_screenshot",
        "thinking::a_new_effort_keeps_the_prefix",
        "thinking::a_new_effort_within_a_tool_loop_applies_or_gives_a_notice",
    ];
    let floor = on_a_new_effort.into_iter().fold(floor, |floor, case| {
        floor.known_limit(case, "this CLI does not mark a change of effort in the prefix")
    });
    suite::main([subject("ceiling", tools::CEILING), floor])
}

#[cfg(not(unix))]
fn main() {}
