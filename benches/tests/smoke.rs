//! The harness runs every part and writes its files. No time is judged.
#![cfg(target_os = "linux")]

use std::fs;
use std::process::Command;

use serde_json::Value;

#[test]
fn every_part_runs_and_is_reported() {
    let out = tempfile::tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tether-bench"));
    command.env_clear().args(["--smoke", "--contenders", "floor,unstepped,print,labelled-text"]);
    let run = command.arg("--out").arg(out.path()).output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));

    let read = |name| fs::read_to_string(out.path().join(name)).unwrap();
    assert!(read("benchmarks.md").contains("| tether print |"));
    assert!(read("benchmarks.svg").contains("Warm turn"));
    let report: Value = serde_json::from_str(&read("benchmarks.json")).unwrap();
    let median = |row: &str, contender: &str| {
        let mut tables = report["tables"].as_array().unwrap().iter();
        tables.find_map(|table| table["rows"][row][contender]["median"].as_f64()).unwrap()
    };
    assert!(median("Handoff", "floor") > 0.0 && median("Short history", "tether print") > 0.0);
    assert_eq!(median("Failures, long history", "tether print"), 0.0);
    assert_eq!(median("Tokens re-cached", "tether print"), 0.0);
    assert!(median("Questions on a document, marked", "tether print") < 1.7);
    assert!(median("A document and a question in one string", "tether print") < 1.1);
    assert!(median("After 2 messages", "the service on Chat Completions") > 0.0);
    assert!(median("A body of 20 MB", "the service") > median("A body of 2 MB", "the service"));
    assert!(median("Tokens re-cached", "labelled text") > 0.0, "the measure can see a loss");
}
