//! Programs that know nothing of tether, under `tether run`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use tether_testkit::tools;

use crate::machine::{Machine, packages};
use crate::{BUN, NODE, OLD_PYTHON};

#[tokio::test]
async fn python_and_its_children() {
    for python in [OLD_PYTHON, "python-test/bin/python"] {
        let (machine, script) =
            (Machine::new().await, packages().join("python/tests/unchanged.py"));
        let own = machine.sandbox.work().join("own");
        fs::create_dir(&own).unwrap();
        fs::write(own.join("sitecustomize.py"), "MARK = 'own'").unwrap();
        let mut command = machine.hooked(tools::find(python), &[script.to_str().unwrap(), "sdk"]);
        machine
            .finish(command.env("PYTHONPATH", own).env("ANTHROPIC_API_KEY", "the-users-key"))
            .await;
        assert_eq!(machine.upstream.count(), 5);
    }
}

#[tokio::test]
async fn node_and_bun_and_their_children() {
    for (runtime, variable, flag) in
        [(NODE, "NODE_OPTIONS", "--require"), (BUN, "BUN_OPTIONS", "--preload")]
    {
        let (machine, script) = (Machine::new().await, tools::find("npm-test/unchanged.mjs"));
        let own = machine.sandbox.work().join("own.cjs");
        fs::write(&own, "globalThis.mark = 'own';").unwrap();
        let mut command = machine.hooked(tools::find(runtime), &[script.to_str().unwrap()]);
        command
            .env(variable, format!("{flag} {}", own.display()))
            .env("ANTHROPIC_API_KEY", "the-users-key");
        machine.finish(&mut command).await;
        assert_eq!(machine.upstream.count(), 4, "{runtime}");
    }
}

const MOCKS_PYTHON: &str = "python-mocks/bin/python";
/// The stand-in's first reply reports more than this.
const THRESHOLD: [&str; 2] = ["--stop-at-utilization", "10%"];

fn python_clients() -> String {
    packages().join("python/tests/clients.py").display().to_string()
}

fn node_clients() -> String {
    tools::find("npm-test/clients.mjs").display().to_string()
}

async fn hooked(flags: &[&str], program: &str, arguments: &[&str]) -> Machine {
    let machine = Machine::new().await;
    machine.finish(&mut machine.hooked_with(flags, tools::find(program), arguments)).await;
    machine
}

#[tokio::test]
async fn a_mock_stays_a_mock() {
    let tests = packages().join("python/tests/mocks.py");
    let pytest = ["-m", "pytest", "-p", "no:cacheprovider", tests.to_str().unwrap()];
    assert_eq!(hooked(&[], MOCKS_PYTHON, &pytest).await.upstream.count(), 1);
}

#[tokio::test]
async fn requests_aiohttp_and_trio() {
    for client in ["with_requests", "with_aiohttp", "with_trio"] {
        let machine = hooked(&[], "python-test/bin/python", &[&python_clients(), client]).await;
        assert_eq!(machine.upstream.count(), 2, "{client}");
    }
}

#[tokio::test]
async fn undici_and_a_client_that_has_no_fetch() {
    for (client, requests) in [("undici", 2), ("https", 1)] {
        assert_eq!(hooked(&[], NODE, &[&node_clients(), client]).await.upstream.count(), requests);
    }
}

#[tokio::test]
async fn the_packages_of_openai() {
    for (runtime, file, client, requests) in [
        ("python-test/bin/python", python_clients(), "with_openai", 2),
        ("python-test/bin/python", python_clients(), "with_openai_agents", 2),
        (NODE, node_clients(), "openai", 3),
    ] {
        let machine = hooked(&["--openai"], runtime, &[&file, client]).await;
        assert_eq!(machine.upstream.count(), requests, "{client}");
        machine.assert_prefix_kept(2);
    }
}

#[tokio::test]
async fn the_subcommands_of_bun() {
    let machine = hooked(&THRESHOLD, BUN, &["run", &node_clients(), "threshold"]).await;
    assert_eq!(machine.upstream.count(), 1);
}

#[tokio::test]
async fn a_run_within_a_run_counts_for_both() {
    let node = tools::find(NODE);
    let inner = ["run", "--home", "inner", node.to_str().unwrap(), &node_clients(), "threshold"];
    assert_eq!(hooked(&THRESHOLD, "archive-test/tether", &inner).await.upstream.count(), 1);
}

/// `launcher` is run in a folder that has these `files`. Its task fails unless the threshold has come along.
async fn launched(launcher: &str, arguments: &[&str], files: &[(&str, String)]) {
    let machine = Machine::new().await;
    for (name, text) in files {
        fs::write(machine.sandbox.work().join(name), text).unwrap();
    }
    let mut command = machine.hooked_with(&THRESHOLD, tools::find(launcher), arguments);
    machine.finish(command.env("TURBO_TELEMETRY_DISABLED", "1")).await;
    assert_eq!(machine.upstream.count(), 1);
}

#[tokio::test]
async fn turbo_keeps_the_hook_and_the_options() {
    let python = format!("{} {}", tools::find(MOCKS_PYTHON).display(), python_clients());
    for task in [format!("node {}", node_clients()), python] {
        let scripts = json!({"ask": format!("{task} threshold")});
        let package = json!({"name": "app", "packageManager": "npm@10.0.0", "scripts": scripts});
        let turbo = json!({"tasks": {"ask": {"cache": false}}});
        let files = [("package.json", package.to_string()), ("turbo.json", turbo.to_string())];
        launched("npm-test/node_modules/.bin/turbo", &["run", "ask"], &files).await;
    }
}

#[tokio::test]
async fn tox_keeps_the_hook_and_the_options() {
    let task = format!("{} {} threshold", tools::find(MOCKS_PYTHON).display(), python_clients());
    let ini = format!(
        "[testenv]\nskip_install = true\nallowlist_externals = *\ncommands = {task}\npass_env = HOME"
    );
    let toml = format!(
        "env_run_base]\nskip_install = true\nallowlist_externals = ['*']\ncommands = [{}]\npass_env = ['HOME']",
        json!(Vec::from_iter(task.split(' ')))
    );
    let own_lists =
        "\n[tox]\nenv_list = own\n[testenv:own]\npass_env = HOME\nset_env = PYTHONPATH=src";
    for file in [
        ("tox.ini", format!("{ini}{own_lists}")),
        ("tox.ini", ini),
        ("tox.toml", format!("[{toml}")),
        ("pyproject.toml", format!("[tool.tox.{toml}")),
    ] {
        launched("python-mocks/bin/tox", &[], &[file]).await;
    }
}

#[tokio::test]
async fn a_script_whose_python_ignores_the_environment() {
    let machine = Machine::new().await;
    // pipx gives each program that it installs such a first line.
    let first_line = format!("#!{} -E", tools::find(MOCKS_PYTHON).display());
    let script = machine.sandbox.work().join("program");
    fs::write(&script, first_line + "\n" + &fs::read_to_string(python_clients()).unwrap()).unwrap();
    fs::set_permissions(&script, PermissionsExt::from_mode(0o700)).unwrap();
    machine.finish(&mut machine.hooked_with(&THRESHOLD, script, &["threshold"])).await;
    assert_eq!(machine.upstream.count(), 1);
}
