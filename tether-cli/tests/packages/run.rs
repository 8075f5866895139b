//! Programs that know nothing of tether, under `tether run`.

use std::fs;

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
