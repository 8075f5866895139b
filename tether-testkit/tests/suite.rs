//! The behaviour suite on the in-memory backend, which tests the suite itself with no CLI.

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    use tether_core::backend::{Capabilities, Reuse};
    use tether_testkit::suite::{self, Subject};

    let mut cold = Capabilities::default();
    cold.sends_everything = true;
    let subjects = [
        ("warm", Capabilities::new(Reuse::Append)),
        ("rewinding", Capabilities::new(Reuse::Standby)),
        ("cold", cold),
    ];
    suite::main(subjects.map(|(name, capabilities)| {
        Subject::in_memory(name, capabilities)
            .known_limit("tools::odd_names_come_back_as_the_hosts", "it gives tools no aliases")
            .known_limit(
                "directives::an_older_model_gets_a_changed_prompt_and_tools",
                "it fits no request to its model",
            )
    }))
}

#[cfg(not(unix))]
fn main() {}
