//! A scratch machine with no Rust on `PATH`, and the service's side of every scenario.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tether_core::clock;
use tether_testkit::sandbox::{PASSED, Sandbox, eventually};
use tether_testkit::tools;
use tether_testkit::upstream::{Gate, Recorded, Response, Upstream, call};
use tokio::process::Command;

pub(crate) struct Machine {
    pub(crate) sandbox: Sandbox,
    pub(crate) upstream: Upstream,
}

impl Machine {
    pub(crate) async fn new() -> Self {
        let upstream = Upstream::start().await.unwrap();
        let sandbox = Sandbox::new().unwrap();
        let folder = sandbox.work().to_owned();
        upstream.respond_with(move |request| answer(request, &folder));
        upstream.set_cache_minimum(1);
        Self { sandbox, upstream }
    }

    pub(crate) fn command(&self, program: PathBuf, arguments: &[&str]) -> Command {
        let Self { sandbox, upstream } = self;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(sandbox.work()).stdin(Stdio::null()).kill_on_drop(true);
        command.env_clear().envs(sandbox.env(upstream.url()));
        command.env("PATH", format!("{}:/usr/bin:/bin", tools::find("npm-test/bin").display()));
        command.env("TETHER_CLAUDE", sandbox.tracked(&tools::claude(tools::CEILING)).unwrap());
        command.env("TETHER_HOME", sandbox.data()).env("TETHER_PASS_ENV", PASSED.join(","));
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        command
    }

    /// `tether run`, from the archive. The home's name has a space, as on macOS.
    pub(crate) fn hooked(&self, program: PathBuf, arguments: &[&str]) -> Command {
        self.hooked_with(&[], program, arguments)
    }

    pub(crate) fn hooked_with(
        &self,
        flags: &[&str],
        program: PathBuf,
        arguments: &[&str],
    ) -> Command {
        let mut command =
            self.command(tools::find("archive-test/tether"), &["run", "--home", "the home"]);
        command.args(flags).arg("--").arg(program).args(arguments);
        command
    }

    /// Runs a program that must succeed and leave nothing running, and gives its output.
    pub(crate) async fn finish(&self, command: &mut Command) -> String {
        let Self { sandbox, upstream } = self;
        let output = tokio::time::timeout(Duration::from_secs(120), command.output()).await;
        let output = output.expect("it has not ended").unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(
            output.status.success() && !stderr.contains("no call has come"),
            "{stdout}{stderr}"
        );
        assert!(eventually(|| sandbox.alive().is_empty()).await);
        assert!(upstream.requests().iter().all(|request| request.rejection.is_none()));
        stdout
    }
}

/// The model, which goes by the user's last words.
fn answer(request: &Recorded, folder: &Path) -> Response {
    let now = clock::to_unix(SystemTime::now());
    let (in_an_hour, is_first) =
        (now + 3600, |name: &str| std::fs::File::create_new(folder.join(name)).is_ok());
    let blocks = request.blocks("user");
    let is_hosts = |block: &&Value| !block["text"].as_str().is_some_and(|it| it.starts_with('<'));
    let last = blocks.iter().rfind(is_hosts).unwrap();
    match last["text"].as_str().map(str::trim) {
        None => {
            let result = request.result_text(last["tool_use_id"].as_str().unwrap());
            Response::text(format!("It is {}", result.unwrap().trim()))
        }
        Some("Add") => Response::blocks([call("toolu_a", "add", json!({"a": 2, "b": 3}))]),
        Some("Run") => Response::blocks([call("toolu_a", "bash", json!({"command": "echo 5"}))]),
        Some("Name a knot") if request.body["output_config"]["format"].is_object() => {
            Response::text(r#"{"name": "bowline"}"#)
        }
        Some("Name a knot") => Response::blocks([call(
            "toolu_b",
            &request.tool_names()[0],
            json!({"name": "bowline"}),
        )]),
        Some("Hold") => {
            std::fs::write(folder.join("held"), "").unwrap();
            Response::text("Never finished").hold(&Gate::new(), 3)
        }
        Some("Hold once") if is_first("held") => {
            Response::text("Never finished").hold(&Gate::new(), 3)
        }
        Some("Full once") if is_first("full") => Response::usage_limit(now + 4),
        Some("Full once") => Response::text("Slowly").pace(Duration::from_millis(900)),
        Some("Overloaded") => Response::error(529, "overloaded_error", "Overloaded"),
        Some("Limit") => Response::usage_limit(in_an_hour),
        Some("Overage") => Response::text("Billed").overage(in_an_hour),
        Some("Betas") => Response::text(request.header("anthropic-beta").unwrap()),
        Some(words) => Response::text(format!("Echo {words}")).utilization(0.25, in_an_hour),
    }
}

pub(crate) fn packages() -> &'static Path {
    concat!(env!("CARGO_MANIFEST_DIR"), "/../packages").as_ref()
}
