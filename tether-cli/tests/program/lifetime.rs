//! What is left when a host ends, in whichever way.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;
use tether_testkit::sandbox::eventually;
use tether_testkit::upstream::{Gate, Response};

use crate::host::{Host, Machine, TETHER, a_call, its_result, soon, turn, user};

fn process_folders(machine: &Machine) -> Vec<PathBuf> {
    let entries = fs::read_dir(machine.home().join("run")).unwrap();
    let mut folders: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    folders.sort();
    folders
}

/// Parks a process on a tool call, and gives the history that answers it.
async fn park(machine: &Machine, host: &mut Host, words: &str) -> [Value; 3] {
    machine.upstream.script([a_call()]);
    let done = host.done(turn("1", &[user(words)])).await;
    assert!(!process_folders(machine).is_empty());
    [user(words), done["message"].clone(), its_result()]
}

#[tokio::test]
async fn end_of_input_and_signals_give_each_turn_its_verdict() {
    for signal in [None, Some(Signal::TERM), Some(Signal::INT)] {
        let (machine, gate) = (Machine::new().await, Gate::new());
        let mut host = machine.host();
        park(&machine, &mut host, "PRIVATE-WORDS").await;
        machine.upstream.script([Response::text("Never whole").hold(&gate, 3)]);
        host.send(turn("2", &[user("Talk.")])).await;
        soon(gate.reached()).await;

        match signal {
            Some(signal) => host.signal(signal),
            None => host.input = None,
        }
        assert_eq!(host.verdict().await["error"]["kind"], "cancelled", "{signal:?}");
        assert!(host.exit().await.success(), "{signal:?}");
        assert_eq!((machine.sandbox.alive(), machine.upstream.count()), (vec![], 2));
        assert_eq!(machine.sandbox.files_holding("PRIVATE-WORDS"), [] as [PathBuf; 0]);
        assert_eq!(process_folders(&machine), [] as [PathBuf; 0]);
    }
}

#[tokio::test]
async fn a_closed_output_ends_the_program() {
    let machine = Machine::new().await;
    let mut host = machine.host();
    park(&machine, &mut host, "PRIVATE-WORDS").await;
    host.output = None;
    host.write("{}\n").await;
    assert!(host.exit().await.success());
    assert_eq!((machine.sandbox.alive(), machine.upstream.count()), (vec![], 1));
}

#[tokio::test]
async fn a_signal_ends_the_program_though_the_host_never_reads() {
    let machine = Machine::new().await;
    let mut host = machine.host();
    host.write("{}\n".repeat(2000)).await;
    host.verdict().await;
    host.signal(Signal::TERM);
    assert!(host.exit().await.success());
}

#[tokio::test]
async fn a_killed_host_leaves_no_process_and_only_its_files_are_swept() {
    let machine = Machine::new().await;
    let (mut live, mut killed) = (machine.host(), machine.host());
    let history = park(&machine, &mut live, "LIVE-WORDS").await;
    let (survivors, kept) = (machine.sandbox.alive(), process_folders(&machine));
    park(&machine, &mut killed, "KILLED-WORDS").await;

    killed.signal(Signal::KILL);
    killed.exit().await;
    assert!(eventually(|| machine.sandbox.alive() == survivors).await, "the CLI outlived its host");
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_eq!(machine.upstream.count(), 2, "a request that nobody asked for");
    assert_eq!(process_folders(&machine).len(), kept.len() + 1);

    machine.host().stop().await;
    assert_eq!(process_folders(&machine), kept);
    assert_eq!(live.done(turn("2", &history)).await["route"], "handoff");
}

#[tokio::test]
async fn files_are_private_under_any_umask_and_a_long_tmpdir() {
    let machine = Machine::new().await;
    let tmp = machine.sandbox.tmp().join("long".repeat(50));
    fs::create_dir(&tmp).unwrap();
    let mut command = machine.command("/bin/sh", &["-c", r#"umask 0; exec "$0" stdio"#, TETHER]);
    let mut host = Host::start(command.env("TMPDIR", &tmp));
    let history = park(&machine, &mut host, "PRIVATE-WORDS").await;
    host.done(turn("2", &history)).await;

    let mut ours = tree(&machine.home());
    for file in machine.sandbox.files_holding("PRIVATE-WORDS") {
        ours.extend(file.ancestors().take_while(|path| *path != tmp).map(Path::to_owned));
    }
    ours.retain(|path| path.starts_with(&tmp) || path.starts_with(machine.home()));
    assert!(ours.iter().any(|path| path.is_file()), "{ours:?}");
    for path in ours {
        // A file that is being replaced may be gone by now.
        let Ok(metadata) = fs::metadata(&path) else { continue };
        let private = if metadata.is_dir() { 0o700 } else { 0o600 };
        assert_eq!(metadata.permissions().mode() & 0o777, private, "{}", path.display());
    }
}

fn tree(path: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    entries.flat_map(|entry| tree(&entry.path())).chain([path.to_owned()]).collect()
}

/// macOS gives a program 256.
#[tokio::test]
async fn a_low_limit_on_open_files_stops_no_call() {
    let machine = Machine::new().await;
    let script = ["-c", r#"ulimit -Sn 40 && exec "$0" stdio"#, crate::host::TETHER];
    let mut host = crate::host::Host::start(&mut machine.command("sh", &script));
    for id in 0..6 {
        let mut frame = turn(id, &[user("Hi")]);
        frame["conversation"] = id.to_string().into();
        host.done(frame).await;
    }
}
