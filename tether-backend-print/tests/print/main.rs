//! What is particular to this backend. The behaviour that all share is in `suite.rs`.
#![cfg(unix)]
#![allow(clippy::unwrap_used)]

mod faults;
mod notes;
mod options;
mod probe;
mod record;
mod versions;

use tether_backend_print::{Config, PrintBackend};
use tether_core::{Message, Request, Tether};
use tether_testkit::sandbox::{PASSED, Sandbox};
use tether_testkit::tools;
use tether_testkit::upstream::Upstream;

const FAULTY_CLAUDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/faulty-claude");

struct Fixture {
    upstream: Upstream,
    sandbox: Sandbox,
}

impl Fixture {
    async fn new() -> Self {
        Self { upstream: Upstream::start().await.unwrap(), sandbox: Sandbox::new().unwrap() }
    }

    fn config(&self) -> Config {
        Config::new()
            .claude(tools::claude(tools::CEILING))
            .home(self.sandbox.data())
            .working_dir(self.sandbox.work())
            .environment(self.sandbox.env(self.upstream.url()))
            .pass_env(PASSED)
    }

    /// With a CLI that has one of the faults in `faulty-claude`.
    fn faulty(&self, fault: &str) -> Config {
        let mut variables = self.sandbox.env(self.upstream.url());
        variables.push(("FAULT".into(), fault.into()));
        variables.push(("REAL_CLAUDE".into(), tools::claude(tools::CEILING).into()));
        let tracked = self.sandbox.tracked(FAULTY_CLAUDE.as_ref()).unwrap();
        self.config().claude(tracked).environment(variables)
    }
}

fn tether(config: Config) -> Tether {
    Tether::builder(PrintBackend::with_config(config)).spares(false).build()
}

fn hello(model: &str) -> Request {
    Request::new(model, [Message::user("Hello.")])
}
