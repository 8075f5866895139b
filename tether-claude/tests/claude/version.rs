use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;
use tether_claude::{CEILING, Claude, Config, FLOOR};
use tether_core::{ErrorKind, NoticeKind, Remedy};

/// Installs a program that only answers `--version`, and logs that it was asked.
fn install(dir: &Path, answer: &str) -> PathBuf {
    fs::create_dir_all(dir).unwrap();
    let script = format!("#!/bin/sh\necho >>\"$0.asked\"\necho '{answer}'\n");
    // A file that this process had open for writing may not be run while another test forks.
    let write = r#"printf %s "$1" >new && chmod +x new && mv new claude"#;
    let status = Command::new("sh").args(["-c", write, "sh", &script]).current_dir(dir).status();
    assert!(status.unwrap().success());
    dir.join("claude")
}

fn config(dir: &TempDir) -> Config {
    Config::new().home(dir.path().join("home")).environment([("PATH", dir.path().join("bin"))])
}

#[tokio::test]
async fn the_named_cli_comes_first_then_our_own_then_the_one_on_path() {
    let dir = TempDir::new().unwrap();
    let found = async |config| Claude::new(config).locate().await.map(|cli| cli.path);

    let error = found(config(&dir)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotInstalled);
    assert!(error.to_string().contains("install"), "{error}");

    let on_path = install(&dir.path().join("bin"), "2.1.300 (Claude Code)");
    assert_eq!(found(config(&dir)).await.unwrap(), on_path);
    let own = install(&dir.path().join("home/cli/current/node_modules/.bin"), "2.1.300");
    assert_eq!(found(config(&dir)).await.unwrap(), own);
    assert_eq!(found(config(&dir).claude(&on_path)).await.unwrap(), on_path);

    let error = found(config(&dir).claude(dir.path().join("nonesuch"))).await.unwrap_err();
    assert!(error.to_string().contains("nonesuch"), "a named CLI has no fallback: {error}");
}

#[tokio::test]
async fn the_gate_has_a_floor_and_in_strict_mode_a_ceiling() {
    let dir = TempDir::new().unwrap();
    let unsupported = Some(ErrorKind::UnsupportedVersion);
    let cases = [
        ("2.1.262".to_owned(), false, unsupported),
        (FLOOR.to_string(), true, None),
        (CEILING.to_string(), true, None),
        ("2.1.1000".to_owned(), false, None),
        ("2.1.1000".to_owned(), true, unsupported),
        ("hello".to_owned(), false, Some(ErrorKind::NotInstalled)),
    ];
    for (version, strict, refusal) in cases {
        install(&dir.path().join("bin"), &version);
        let located = Claude::new(config(&dir).strict_version(strict)).locate().await;
        assert_eq!(located.err().map(|error| error.kind()), refusal, "{version}");
    }
}

#[tokio::test]
async fn the_remedy_is_one_that_changes_which_cli_runs() {
    let dir = TempDir::new().unwrap();
    let own = dir.path().join("home/cli/current/node_modules/.bin");
    let refusal = async |config| Claude::new(config).locate().await.unwrap_err().remedy().cloned();
    for answer in [None, Some("2.0.0"), Some("broken")] {
        let path = answer.map_or(own.join("claude"), |answer| install(&own, answer));
        let (found, named) =
            (refusal(config(&dir)).await, refusal(config(&dir).claude(path)).await);
        assert_eq!((found, named), (Some(Remedy::InstallCli), Some(Remedy::NameCli)));
    }
}

#[tokio::test]
async fn an_untested_version_gives_one_notice() {
    let dir = TempDir::new().unwrap();
    install(&dir.path().join("bin"), "3.0.0");
    let claude = Claude::new(config(&dir));
    let cli = claude.locate().await.unwrap();
    let kinds = || {
        claude.first_notices(&cli, Vec::new()).iter().map(|notice| notice.kind).collect::<Vec<_>>()
    };
    assert_eq!((kinds(), kinds()), (vec![NoticeKind::UntestedVersion], vec![]));
}

#[tokio::test]
async fn the_probe_runs_once_for_each_binary() {
    let dir = TempDir::new().unwrap();
    let bin = dir.path().join("bin");
    let probes = || fs::read(bin.join("claude.asked")).unwrap().len();
    install(&bin, "2.1.300");
    let claude = Claude::new(config(&dir));
    let (first, second) = tokio::join!(claude.locate(), claude.locate());
    let old = first.unwrap();
    assert_eq!((&old, probes()), (&second.unwrap(), 1));

    let file = fs::File::open(install(&bin, "2.1.301")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    let new = claude.locate().await.unwrap();
    assert_eq!((new.version.patch, probes()), (301, 2));
    let identity = async |cli| claude.identity("any", cli, &Default::default()).await.unwrap();
    assert_ne!(identity(&old).await, identity(&new).await);
}

#[tokio::test]
async fn the_native_installers_cli_is_found_off_the_path() {
    let dir = TempDir::new().unwrap();
    let native = install(&dir.path().join(".local/bin"), "2.1.300");
    let config = config(&dir).environment([("HOME", dir.path()), ("PATH", "/nonesuch".as_ref())]);
    assert_eq!(Claude::new(config).locate().await.unwrap().path, native);
}

#[tokio::test]
async fn npms_placeholder_is_explained() {
    let dir = TempDir::new().unwrap();
    let path = install(&dir.path().join("bin"), "");
    let unscripted = Command::new("sed").args(["-i.old", "1d"]).arg(path).status();
    assert!(unscripted.unwrap().success());
    let error = Claude::new(config(&dir)).locate().await.unwrap_err();
    assert!(error.to_string().contains("install script"), "{error}");
}

#[tokio::test]
async fn a_new_variable_in_the_profile_is_another_identity() {
    let home = tempfile::tempdir().unwrap();
    let program = install(home.path(), &format!("{CEILING} (Claude Code)"));
    let claude = Claude::new(Config::new().claude(program).environment([("HOME", home.path())]));
    let cli = claude.locate().await.unwrap();
    let identity = async |profile: &str| {
        std::fs::write(home.path().join(".claude.json"), profile).unwrap();
        claude.identity("any", &cli, &Default::default()).await
    };
    let plain = identity("{}").await.unwrap();
    assert_eq!(identity("\u{feff}{\"env\": {\"EDITOR\": \"ed\"}}\r\n").await.unwrap(), plain);
    assert_ne!(identity(r#"{"env": {"ANTHROPIC_BASE_URL": "x"}}"#).await.unwrap(), plain);
    let broken = identity(r#"{"env": "sk-secret"}"#).await.unwrap_err().to_string();
    assert!(broken.contains(".claude.json") && !broken.contains("secret"), "{broken}");
}
