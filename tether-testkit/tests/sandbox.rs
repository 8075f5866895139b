//! The sandbox, with the system's shell in the place of the CLI.

#![cfg(test)]
#![cfg(unix)]

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{fs, io, thread};

use serde_json::Value;
use tether_testkit::sandbox::{PASSED, Sandbox, eventually};

const SHELL: &str = "/bin/sh";

/// A shell that runs until its input is closed.
fn waiting(program: impl AsRef<Path>) -> Child {
    Command::new(program.as_ref()).env_clear().stdin(Stdio::piped()).spawn().unwrap()
}

#[test]
fn the_environment_is_complete_and_points_inside() {
    let sandbox = Sandbox::new().unwrap();
    let variables = BTreeMap::from_iter(sandbox.env("http://127.0.0.1:1"));
    let value = |name| variables[OsStr::new(name)].as_os_str();
    assert_eq!(["HOME", "TMPDIR"].map(value), [sandbox.home(), sandbox.tmp()]);
    assert_eq!(["PATH", "LANG"].map(value), ["/usr/bin:/bin", "C.UTF-8"]);
    assert_eq!(PASSED.map(value), ["http://127.0.0.1:1", "placeholder", "1"]);
    assert_eq!(variables.len(), 7);
}

#[test]
fn the_profile_is_onboarded_and_trusts_the_working_directory() {
    let sandbox = Sandbox::new().unwrap();
    let profile = fs::read(sandbox.home().join(".claude.json")).unwrap();
    let profile: Value = serde_json::from_slice(&profile).unwrap();
    assert_eq!(profile["hasCompletedOnboarding"], true);
    assert_eq!(
        profile["projects"][sandbox.work().to_str().unwrap()]["hasTrustDialogAccepted"],
        true
    );
}

#[test]
fn finds_text_in_nested_and_binary_files_but_not_through_links() {
    let sandbox = Sandbox::new().unwrap();
    let file = sandbox.data().join("deep/file");
    fs::create_dir(sandbox.data().join("deep")).unwrap();
    fs::write(&file, b"\xff\xe4needle\0").unwrap();
    symlink(sandbox.data(), sandbox.work().join("link")).unwrap();
    assert_eq!(sandbox.files_holding("needle"), [file]);
    assert!(sandbox.files_holding("absent").is_empty());
}

#[test]
fn the_wrapper_passes_arguments_and_skips_probes() {
    let sandbox = Sandbox::new().unwrap();
    let folder = sandbox.work().join("it's $odd");
    fs::create_dir(&folder).unwrap();
    symlink("/bin/echo", folder.join("echo")).unwrap();
    let wrapper = sandbox.tracked(&folder.join("echo")).unwrap();
    assert_eq!(sandbox.tracked(&folder.join("echo")).unwrap(), wrapper);

    let run = |args: &[&str]| Command::new(&wrapper).args(args).output().unwrap().stdout;
    run(&["--version"]);
    run(&["auth", "status"]);
    assert!(sandbox.launches().is_empty());
    assert_eq!(run(&["-p", "two  words", "", "auth"]), b"-p two  words  auth\n");
    assert_eq!(sandbox.launches().len(), 1);
}

#[test]
fn a_program_is_never_looked_up_on_the_path() {
    let error = Sandbox::new().unwrap().tracked(Path::new("sh")).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::NotFound);
}

#[test]
fn a_new_wrapper_runs_while_other_threads_fork() {
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _ in 0..10 {
                    let sandbox = Sandbox::new().unwrap();
                    let mut child = waiting(sandbox.tracked(Path::new(SHELL)).unwrap());
                    assert!(child.wait().unwrap().success());
                }
            });
        }
    });
}

#[tokio::test]
async fn a_zombie_is_not_alive() {
    let sandbox = Sandbox::new().unwrap();
    let mut child = waiting(sandbox.tracked(Path::new(SHELL)).unwrap());
    assert!(eventually(|| sandbox.alive() == [child.id()]).await);
    drop(child.stdin.take());
    assert!(eventually(|| sandbox.alive().is_empty()).await);
    assert_eq!(sandbox.launches(), [child.id()]);
    assert!(child.wait().unwrap().success());
}

#[tokio::test]
async fn only_tracked_processes_are_killed() {
    let sandbox = Sandbox::new().unwrap();
    let mut tracked = waiting(sandbox.tracked(Path::new(SHELL)).unwrap());
    let mut bystander = waiting(SHELL);
    assert!(eventually(|| sandbox.alive() == [tracked.id()]).await);
    sandbox.kill_clis();
    assert!(sandbox.alive().is_empty());
    assert_eq!(tracked.wait().unwrap().signal(), Some(9));
    assert!(bystander.wait().unwrap().success());
}

#[tokio::test]
async fn dropping_leaves_no_process_and_no_folder() {
    let sandbox = Sandbox::new().unwrap();
    let root = sandbox.home().parent().unwrap().to_owned();
    let mut child = waiting(sandbox.tracked(Path::new(SHELL)).unwrap());
    assert!(eventually(|| sandbox.alive() == [child.id()]).await);
    drop(sandbox);
    assert_eq!(child.wait().unwrap().signal(), Some(9));
    assert!(!root.exists());
}
