//! `tether pi install` and `uninstall`.

use std::fs;

use super::driver::{NEWEST, Pi};
use crate::host::{Machine, TETHER, finish};

#[tokio::test]
async fn any_path_is_data_and_pis_folder_can_be_moved() {
    let machine = Machine::new().await;
    let folder = machine.sandbox.data().join("a \"b\" 'c' \\ `${d}` $& é\u{2028}\n*/");
    let program = folder.join("tether");
    fs::create_dir(&folder).unwrap();
    // Another process copies it, so that no fork of this one holds it open for writing.
    let program = program.to_str().unwrap();
    assert_eq!(finish(&mut machine.command("cp", &[TETHER, program]), "").await.code, Some(0));

    let moved = [("PI_CODING_AGENT_DIR", "~/my agent")];
    let file = machine.sandbox.home().join("my agent/extensions/tether.ts");
    let installed = finish(machine.command(program, &["pi", "install"]).envs(moved), "").await;
    assert!(installed.stdout.contains(file.to_str().unwrap()), "{}", installed.stderr);
    let answered = finish(machine.pi(NEWEST, &["-p", "Hi"]).envs(moved), "").await;
    assert_eq!(answered.stdout, "ok\n", "{}", answered.stderr);

    for said in ["Removed", "Nothing to remove"] {
        let removed = finish(machine.tether(&["pi", "uninstall"]).envs(moved), "").await;
        assert!(removed.stdout.starts_with(said) && removed.code == Some(0) && !file.exists());
    }
}

#[tokio::test]
async fn an_extension_from_another_release_is_told_what_to_do() {
    let machine = Machine::new().await;
    let refused = finish(&mut machine.tether(&["pi", "serve", "--protocol", "0"]), "").await;
    assert!(refused.code == Some(1) && refused.stderr.contains("`tether pi install`"));
}

#[tokio::test]
async fn the_doctor_notices_that_the_extensions_program_is_gone() {
    let machine = Machine::with_pi().await;
    let verdict = async || {
        let report = machine.report(&["doctor"]).await;
        let mut checks = report["checks"].as_array().unwrap().iter();
        checks.find(|check| check["topic"] == "pi").unwrap()["verdict"].clone()
    };
    assert_eq!(verdict().await, "ok");
    let extension = tether_pi::Extension::in_folder(&machine.agent_dir()).unwrap();
    extension.install(&machine.sandbox.data().join("moved away")).unwrap();
    assert_eq!(verdict().await, "warning");
}

on_each_pi!(a_second_copy_is_named_at_the_start);

async fn a_second_copy_is_named_at_the_start(version: &str) {
    let machine = Machine::with_pi().await;
    let copy = tether_pi::Extension::in_folder(machine.sandbox.data()).unwrap();
    copy.install(TETHER.as_ref()).unwrap();
    let [first, second] = [&machine.agent_dir().join("extensions/tether.ts"), copy.path()]
        .map(|path| path.to_str().unwrap().to_owned());
    let start = async || {
        let mut pi = Pi::start(&mut machine.pi(version, &["--extension", &second]));
        assert_eq!(pi.ask("One").await, "ok");
        pi
    };
    let pi = start().await;
    assert!(pi.told[0].contains(&first) && pi.told[0].contains(&second), "{:?}", pi.told);
    pi.stop().await;

    fs::remove_file(first).unwrap();
    let mut pi = start().await;
    assert!(pi.command("/tether").await.contains("default"));
    assert_eq!((pi.times_told("more than once"), machine.upstream.count()), (0, 2));
}
