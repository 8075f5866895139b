//! `tether demo`, without a terminal.

use std::fs;

use tether_testkit::tools;

use crate::host::{Finished, Machine, finish, write_script};

/// Runs the demo where the only program on `PATH` is this `npm`, if any.
async fn on_a_bare_machine(machine: &Machine, npm: Option<&str>) -> Finished {
    let bin = machine.sandbox.home().join("bin");
    fs::create_dir_all(&bin).unwrap();
    if let Some(script) = npm {
        write_script(&bin.join("npm"), &format!("PATH=/usr/bin:/bin\n{script}"));
    }
    finish(machine.tether(&["demo"]).env_remove("TETHER_CLAUDE").env("PATH", bin), "").await
}

#[tokio::test]
async fn it_shows_each_route_and_touches_nothing_of_the_users() {
    let machine = Machine::new().await;
    let run = finish(machine.tether(&["demo"]).env("ANTHROPIC_API_KEY", "inherited"), "").await;
    assert_eq!((run.code, &*run.stderr), (Some(0), ""), "{}", run.stdout);

    let statuses: Vec<Vec<_>> = (run.stdout.lines().filter(|line| line.ends_with("from cache")))
        .map(|line| line.trim().split(" · ").collect())
        .collect();
    let routes: Vec<_> = statuses.iter().map(|parts| parts[0]).collect();
    let expected =
        ["import (new conversation)", "handoff", "handoff", "append", "import (no process)"];
    assert_eq!(routes, expected, "{}", run.stdout);
    let share: u8 = statuses[4][2].split_once('%').unwrap().0.parse().unwrap();
    assert!(share > 80, "{}", run.stdout);
    for said in ["No login and no cost", "5 requests for 5 calls", "4 of 4 began"] {
        assert!(run.stdout.contains(said), "{}", run.stdout);
    }
    assert!(!run.stdout.contains("note:") && !run.stdout.contains('\x1b'), "{}", run.stdout);

    assert_eq!(machine.upstream.count(), 0, "it used the user's base URL");
    assert!(!machine.home().exists());
    assert_eq!(fs::read_dir(machine.sandbox.tmp()).unwrap().count(), 0);
    assert!(machine.sandbox.alive().is_empty());
}

#[tokio::test]
async fn it_installs_the_tested_cli_once_npm_works() {
    let machine = Machine::new().await;
    let failed = on_a_bare_machine(&machine, None).await;
    assert!(failed.code == Some(1) && failed.stderr.contains("needs npm"), "{}", failed.stderr);

    let broken = "mkdir node_modules; echo 'npm error network' >&2; exit 1";
    let failed = on_a_bare_machine(&machine, Some(broken)).await;
    assert!(failed.code == Some(1) && failed.stderr.contains("error network"), "{}", failed.stderr);
    assert!(!machine.home().join("cli/current").exists());

    // The tests have no registry, so this npm links to what the real one has installed.
    let working = format!(
        "for package; do :; done; [ $package = @anthropic-ai/claude-code@{} ] || exit 1\n\
         mkdir -p node_modules/.bin && ln -s '{}' node_modules/.bin/claude",
        tools::CEILING,
        tools::claude(tools::CEILING).display()
    );
    let unusable = machine.home().join("cli/current/node_modules/.bin");
    fs::create_dir_all(&unusable).unwrap();
    write_script(&unusable.join("claude"), "echo 2.0.0");
    let first = on_a_bare_machine(&machine, Some(&working)).await;
    assert!(first.code == Some(0) && first.stdout.contains("Installing"), "{}", first.stderr);
    assert!(machine.home().join("cli/previous/node_modules/.bin/claude").exists());
    let second = on_a_bare_machine(&machine, Some(broken)).await;
    assert!(second.code == Some(0) && !second.stdout.contains("Installing"), "{}", second.stderr);
}

#[tokio::test]
async fn a_named_cli_that_is_missing_is_not_replaced() {
    let run = finish(&mut Machine::new().await.tether(&["demo", "--claude", "./absent"]), "").await;
    assert!(run.code == Some(1) && run.stderr.contains("absent"), "{}", run.stderr);
    assert_eq!(run.stdout, "");
}
