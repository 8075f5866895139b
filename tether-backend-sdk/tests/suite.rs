//! The behaviour suite and the soak, through the Agent SDK.

#[cfg(unix)]
fn main() -> std::process::ExitCode {
    use tether_backend_sdk::{Config, SDK_VERSION, SdkBackend};
    use tether_testkit::suite::{self, Part, Site, Subject};
    use tether_testkit::{sandbox, tools};

    let subject = Subject::with_cli("sdk", tools::claude(tools::CEILING), |site: &Site| {
        let config = Config::new()
            .claude(&site.claude)
            .home(&site.home)
            .working_dir(&site.working_dir)
            .claude_notes(site.claude_notes)
            .environment(site.environment.clone())
            .pass_env(sandbox::PASSED);
        SdkBackend::with_config(config).agent_sdk(tools::agent_sdk(SDK_VERSION)).node(tools::node())
    });
    suite::main([subject.differs_in(Part::Transport)])
}

#[cfg(not(unix))]
fn main() {}
