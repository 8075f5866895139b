//! The npm package, once a bundler has taken it apart.

use tether_testkit::tools;

use crate::machine::Machine;
use crate::{BUN, NODE};

/// Runs a bundler, and gives the path of its bundle. That is within the project, as a build's would be.
async fn bundle(machine: &Machine, tool: &str, name: &str, arguments: &[&str]) -> String {
    let project = tools::find("npm-test");
    let mut command = machine.command(project.join("node_modules/.bin").join(tool), arguments);
    machine.finish(command.current_dir(&project)).await;
    project.join("bundles").join(name).to_str().unwrap().into()
}

#[tokio::test]
async fn esbuild_and_webpack() {
    let machine = Machine::new().await;
    let esbuild = ["app.mjs", "--bundle", "--platform=node"];
    let webpack = [
        "./app.mjs",
        "--target=node",
        "--mode=production",
        "--no-optimization-minimize",
        "--output-path=bundles",
    ];
    for (tool, name, arguments) in [
        ("esbuild", "e.cjs", [&esbuild[..], &["--format=cjs", "--outfile=bundles/e.cjs"]].concat()),
        ("esbuild", "e.mjs", [&esbuild[..], &["--format=esm", "--outfile=bundles/e.mjs"]].concat()),
        ("webpack", "w.cjs", [&webpack[..], &["--output-filename=w.cjs"]].concat()),
    ] {
        let bundle = bundle(&machine, tool, name, &arguments).await;
        assert_eq!(machine.run(tools::find(NODE), &[&bundle]).await, "Echo Bundled\n", "{name}");
    }
}

#[tokio::test]
async fn a_compiled_bun_app_is_told_the_program() {
    let machine = Machine::new().await;
    let (script, app) = (tools::find("npm-test/app.mjs"), machine.sandbox.work().join("app"));
    let [script, path] = [&script, &app].map(|it| it.to_str().unwrap());
    machine.run(tools::find(BUN), &["build", "--compile", script, "--outfile", path]).await;
    let mut command = machine.command(app, &[]);
    command.env("TETHER_PROGRAM", tools::find("archive-test/tether"));
    assert_eq!(machine.finish(&mut command).await, "Echo Bundled\n");
}
