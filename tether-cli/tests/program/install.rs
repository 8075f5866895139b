use std::fs;

use serde_json::Value;
use tether_testkit::sandbox::PASSED;
use tether_testkit::tools::{self, CEILING, FLOOR};

use crate::host::{Finished, Machine, finish, write_script};

/// The real CLI, as a version that takes no notice of one flag.
pub(crate) fn without_flag(flag: &str) -> String {
    wrapper(&format!(r#"for word; do shift; [ "$word" = {flag} ] || set -- "$@" "$word"; done"#))
}

fn wrapper(change: &str) -> String {
    let real = tools::claude(CEILING);
    let version = format!(r#"[ "$1" != --version ] || exec echo {CEILING}"#);
    format!("{version}\n{change}\nexec '{}' \"$@\"", real.display())
}

/// A machine whose `npm` installs the programs in its temporary folder, each named for its version.
pub(crate) async fn with_npm() -> Machine {
    let machine = Machine::new().await;
    let registry = machine.sandbox.tmp();
    for version in [FLOOR, CEILING] {
        std::os::unix::fs::symlink(tools::claude(version), registry.join(version)).unwrap();
    }
    let npm = r#"[ "$1" != view ] || exec echo 2.1.400
for spec; do :; done
program=$TMPDIR/${spec##*@}
[ -e "$program" ] || { echo "npm error notarget" >&2; exit 1; }
mkdir -p node_modules/.bin && ln -s "$program" node_modules/.bin/claude"#;
    write_script(&registry.join("npm"), npm);
    machine
}

async fn cli(machine: &Machine, arguments: &[&str]) -> Finished {
    let mut command = machine.tether(&["cli", "--json"]);
    let path = format!("{}:/usr/bin:/bin", machine.sandbox.tmp().display());
    command.args(arguments).env("PATH", path).env("ANTHROPIC_API_KEY", "sk-mine");
    finish(&mut command, "").await
}

/// The installed version and the previous one.
fn versions(status: &Finished) -> [Value; 2] {
    assert_eq!(status.code, Some(0), "{}", status.stderr);
    let status: Value = status.stdout.parse().unwrap();
    ["installed", "previous"].map(|key| status[key]["version"].clone())
}

#[tokio::test]
async fn an_install_keeps_the_one_before_it_for_a_rollback() {
    let machine = with_npm().await;
    assert!(cli(&machine, &["rollback"]).await.stderr.contains("no working earlier install"));
    assert_eq!(versions(&cli(&machine, &["install", FLOOR]).await), [FLOOR.into(), Value::Null]);
    assert_eq!(versions(&cli(&machine, &["install"]).await), [CEILING, FLOOR]);
    assert_eq!(versions(&cli(&machine, &["install"]).await), [CEILING, FLOOR]);
    assert_eq!(versions(&cli(&machine, &["rollback"]).await), [FLOOR, CEILING]);
    assert_eq!(versions(&cli(&machine, &["rollback"]).await), [CEILING, FLOOR]);
    // The trials ran on a stand-in and in a home of their own.
    assert_eq!(machine.upstream.count(), 0);
    assert!(!machine.home().join("ledger.jsonl").exists());
}

#[tokio::test]
async fn an_upgrade_that_breaks_a_promise_changes_nothing() {
    let machine = with_npm().await;
    let current = machine.home().join("cli/current/node_modules/.bin");
    fs::create_dir_all(&current).unwrap();
    std::os::unix::fs::symlink(tools::claude(FLOOR), current.join("claude")).unwrap();

    let asks_by_itself = format!(
        "env -i HOME=$HOME {} '{}' -p Hello </dev/null >/dev/null",
        PASSED.map(|name| format!("{name}=${name}")).join(" "),
        tools::claude(CEILING).display(),
    );
    let goes_on_after_a_cut = format!(
        r#"'{}' "$@" | while IFS= read -r line; do
case $line in *'"delta":{{"stop_reason":"max_tokens"'*) {asks_by_itself};; esac
printf '%s\n' "$line"
done; exit"#,
        tools::claude(CEILING).display(),
    );
    for (script, fault) in [
        (wrapper(&goes_on_after_a_cut), "requests for 8 call"),
        (without_flag("--session-mirror"), "an import would lose the prompt cache"),
        (wrapper(&asks_by_itself), "requests for 1 call"),
        (wrapper("exit 3"), "failed in the tool loop"),
        ("echo 2.1.300".into(), "says that it is 2.1.300"),
    ] {
        let upgrade = machine.sandbox.tmp().join(CEILING);
        fs::remove_file(&upgrade).unwrap();
        write_script(&upgrade, &script);
        let install = cli(&machine, &["install", CEILING]).await;
        assert!(
            install.code == Some(1) && install.stderr.contains(fault),
            "{fault}: {}",
            install.stderr
        );
        assert_eq!(versions(&cli(&machine, &["status"]).await), [FLOOR.into(), Value::Null]);
        assert!(!machine.home().join("cli/current.staging").exists());
    }
}

#[tokio::test]
async fn only_an_exact_supported_version_reaches_npm() {
    let machine = with_npm().await;
    for text in ["latest", "--global", "^2.1.300", "2.1", "npm:other@1.0.0", "../x", "2.1.300 x"] {
        let refused = cli(&machine, &["install", "--", text]).await;
        assert!(refused.code == Some(2) && refused.stderr.contains("not a version"), "{text}");
    }
    assert!(cli(&machine, &["install", "2.0.0"]).await.stderr.contains(FLOOR));
    assert!(!machine.home().exists());
    assert!(cli(&machine, &["install", "v2.1.998"]).await.stderr.contains("notarget"));
}
