use std::fs;

use serde_json::{Value, json};
use tether_testkit::tools;
use tether_testkit::upstream::Plan;

use crate::host::{Machine, finish, write_script};

fn line<'a>(report: &'a str, topic: &str) -> &'a str {
    let is_it = |line: &&str| line.split_whitespace().nth(1) == Some(topic);
    report.lines().find(is_it).unwrap_or_else(|| panic!("no {topic} in {report}"))
}

#[tokio::test]
async fn who_pays_is_what_a_call_would_find() {
    let machine = Machine::new().await;
    let own = machine.sandbox.home().join(".claude");
    fs::create_dir(&own).unwrap();
    fs::write(own.join("settings.json"), r#"{"env": {"ANTHROPIC_API_KEY": "sk-mine"}}"#).unwrap();
    let run = async |passed| {
        let mut command = machine.tether(&["doctor"]);
        finish(command.env("ANTHROPIC_API_KEY", "sk-mine").env("TETHER_PASS_ENV", passed), "").await
    };

    let signed_out = run("ANTHROPIC_BASE_URL").await;
    assert_eq!(signed_out.code, Some(1));
    assert!(line(&signed_out.stdout, "login").starts_with("FAILED"), "{}", signed_out.stdout);
    assert!(line(&signed_out.stdout, "variables").contains("ANTHROPIC_API_KEY"));

    let metered = run("ANTHROPIC_BASE_URL,ANTHROPIC_API_KEY").await;
    assert_eq!(metered.code, Some(0));
    assert!(line(&metered.stdout, "payer").contains("API billing"), "{}", metered.stdout);
    assert!(!metered.stdout.contains("sk-mine"));
    assert_eq!(machine.upstream.count(), 0);
}

#[tokio::test]
async fn a_managed_policy_is_reported_without_its_values() {
    let machine = Machine::new().await;
    let subscriber = machine.upstream.subscribe(&machine.sandbox, Plan::Team).await.unwrap();
    subscriber.set_managed_settings(json!({"env": {"ANTHROPIC_API_KEY": "sk-theirs"}}));
    let mut command = machine.tether(&["doctor"]);
    let report = finish(command.envs(subscriber.env()).env("TETHER_PASS_ENV", ""), "").await.stdout;
    assert!(line(&report, "policy").contains("supply a key"), "{report}");
    assert!(!report.contains("sk-theirs") && machine.upstream.count() == 0);
}

#[tokio::test]
async fn a_proxy_that_calls_would_bypass_is_reported() {
    let machine = Machine::new().await;
    let own = machine.sandbox.home().join(".claude");
    fs::create_dir(&own).unwrap();
    fs::write(own.join("settings.json"), r#"{"env": {"https_proxy": "http://127.0.0.1:1"}}"#)
        .unwrap();
    let report = finish(&mut machine.tether(&["doctor"]), "").await.stdout;
    assert!(line(&report, "profile").contains("https_proxy"), "{report}");
}

#[tokio::test]
async fn every_fault_is_listed_and_then_nothing_is_spent() {
    let machine = Machine::new().await;
    fs::create_dir(machine.home()).unwrap();
    fs::write(machine.home().join("settings.json"), "{").unwrap();
    let arguments = ["doctor", "--live", "--yes", "--claude", "./nonesuch"];
    let report = finish(&mut machine.tether(&arguments), "").await;
    assert!(
        line(&report.stdout, "cli").contains("nonesuch")
            && report.stdout.contains("tether cli install"),
        "{}",
        report.stdout
    );
    assert!(line(&report.stdout, "settings").contains("settings.json"));
    assert_eq!((report.code, machine.upstream.count()), (Some(1), 0));
}

#[tokio::test]
async fn a_backend_that_cannot_run_is_a_failure() {
    let machine = Machine::new().await;
    let floor = tools::claude(tools::FLOOR);
    for (backend, code, finding) in
        [("print", 0, "print"), ("sdk", 1, "Node"), ("tui", 1, tether_testkit::tools::TUI_FLOOR)]
    {
        let mut command = machine.tether(&["doctor", "--backend", backend, "--claude"]);
        let report = finish(command.arg(&floor).env("PATH", machine.sandbox.tmp()), "").await;
        assert!(line(&report.stdout, "backend").contains(finding), "{}", report.stdout);
        assert_eq!(report.code, Some(code), "{}", report.stdout);
    }
}

#[tokio::test]
async fn the_live_check_asks_first_and_tells_a_kept_cache_from_a_lost_one() {
    let machine = Machine::new().await;
    let declined = finish(&mut machine.tether(&["doctor", "--live"]), "n\n").await;
    assert_eq!((declined.code, machine.upstream.count()), (Some(130), 0));

    let kept = finish(&mut machine.tether(&["doctor", "--live", "--json"]), "y\n").await;
    let live = kept.stdout.parse::<Value>().unwrap()["live"].take();
    assert_eq!(
        (&live["warm"]["route"], &live["import"]["route"]),
        (&json!("append"), &json!("import"))
    );
    assert_eq!((kept.code, &live["cache_kept"]), (Some(0), &json!(true)), "{live}");
    assert!(live["marker"]["cache_share"].as_f64() > Some(0.9), "{live}");
    assert!(live["cut"]["cache_share"].as_f64() > Some(0.9), "{live}");
    assert_eq!(machine.upstream.count(), 9);

    let forgetful = machine.sandbox.tmp().join("claude");
    write_script(&forgetful, &crate::install::without_flag("--session-mirror"));
    let mut command = machine.tether(&["doctor", "--live", "--yes", "--claude-notes", "--claude"]);
    let lost = finish(command.arg(forgetful), "").await;
    assert!(lost.stdout.contains("a new process loses the prompt cache"), "{}", lost.stdout);
    assert_eq!(lost.code, Some(1));
}

#[tokio::test]
async fn models_come_from_the_cli_and_its_catalog_with_no_request() {
    let machine = Machine::new().await;
    let folder = machine.sandbox.home().join(".claude/cache/model-catalog");
    fs::create_dir_all(&folder).unwrap();
    let catalog = |fetched: u64, output: u64| {
        let runtime = json!({"max_input_tokens": 123_000, "max_output_tokens": output});
        let thinking = json!({"type": "effort", "effort_options": [{"id": "low"}]});
        let models = json!([
            {"id": "claude-sonnet-5-5", "runtime": runtime},
            {"id": "claude-novel-9", "name": "Novel 9", "thinking": thinking},
        ]);
        json!({"fetchedAt": fetched, "catalog": {"config": {"models": models}}}).to_string()
    };
    for (name, text) in [("a", catalog(2, 64_000)), ("b", catalog(1, 8_000)), ("c", "{".into())] {
        fs::write(folder.join(format!("{name}-cc.json")), text).unwrap();
    }

    for (version, window, output) in
        [(tools::FLOOR, 1_000_000, json!(64_000)), (tools::CEILING, 1_000_000, Value::Null)]
    {
        let claude = tools::claude(version);
        let report = machine.report(&["models", "--claude", claude.to_str().unwrap()]).await;
        let models = report["models"].as_array().unwrap();
        let find = |name| models.iter().find(|model| model["name"] == name).unwrap();
        let sonnet = find("sonnet");
        assert_eq!(sonnet["effort_levels"], json!(["low", "medium", "high", "xhigh", "max"]));
        assert_eq!(
            (&sonnet["context_window"], &sonnet["max_output_tokens"]),
            (&json!(window), &output)
        );
        let novel = find("claude-novel-9");
        assert_eq!(
            (&novel["effort_levels"], &novel["context_window"]),
            (&json!(["low"]), &Value::Null)
        );
        let strays = machine.upstream.strays();
        assert!(strays.iter().all(|stray| stray.method != "POST"), "{version}: {strays:?}");
        assert_eq!(machine.upstream.count(), 0);
    }
}

#[tokio::test]
async fn variables_in_the_clis_profile_are_named() {
    let machine = Machine::new().await;
    for (name, verdict) in [("ANTHROPIC_MODEL", "warning"), ("CLAUDE_CODE_EXTRA_BODY", "FAILED")] {
        let profile = json!({"env": {name: "{}", "EDITOR": "ed"}});
        fs::write(machine.sandbox.home().join(".claude.json"), profile.to_string()).unwrap();
        let report = finish(&mut machine.tether(&["doctor"]), "").await.stdout;
        let line = line(&report, "profile");
        assert!(
            line.starts_with(verdict) && line.contains(name) && !line.contains("EDITOR"),
            "{report}"
        );
    }
}
