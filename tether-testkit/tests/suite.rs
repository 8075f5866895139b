//! The behaviour suite on the in-memory backend, which tests the suite itself with no CLI.

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    use tether_core::backend::Capabilities;
    use tether_testkit::suite::{self, Subject};

    let subjects = [
        ("warm", Capabilities::WARM.with_fields()),
        ("rewinding", Capabilities::WARM.with_rewind().with_standby()),
        ("cold", Capabilities::default().with_fields()),
    ];
    suite::main(subjects.map(|(name, capabilities)| {
        Subject::in_memory(name, capabilities)
            .known_limit("tools::odd_names_come_back_as_the_hosts", "it gives tools no aliases")
    }))
}

#[cfg(not(unix))]
fn main() {}
