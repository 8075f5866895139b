use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::json;
use tempfile::TempDir;
use tether_claude::import::notes::{Note, Store};
use tether_core::Message;
use tether_core::backend::{Digest, History};

const MODEL: &str = "claude-sonnet-5-5";

fn store(home: &TempDir, working_dir: &str) -> Store {
    Store::new(home.path(), Digest::of([]), Path::new(working_dir))
}

fn history(texts: &[&str]) -> History {
    let message = |(index, text): (usize, &&str)| match index % 2 {
        0 => Message::user(*text),
        _ => Message::assistant(*text),
    };
    History::new(texts.iter().enumerate().map(message).collect()).unwrap()
}

fn date(after: usize, date: &str) -> Note {
    let entry = json!({ "type": "attachment", "attachment": { "type": "date", "date": date } });
    Note::from_entry(after, &entry.into()).unwrap()
}

fn files(home: &TempDir) -> Vec<PathBuf> {
    let entries = fs::read_dir(home.path().join("notes/recent")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// A store with the notes of a request that opened with "hi".
fn greeted() -> (TempDir, Store) {
    let home = TempDir::new().unwrap();
    let store = store(&home, "/srv/project");
    store.save(MODEL, history(&["hi"]).end().digest, vec![date(0, "Monday")]);
    (home, store)
}

#[test]
fn the_longest_requested_prefix_decides() {
    let (_home, store) = greeted();
    let both = vec![date(0, "Monday"), date(2, "Tuesday")];
    store.save(MODEL, history(&["hi", "hello", "more"]).end().digest, both.clone());

    assert_eq!(store.find(MODEL, &history(&["hi", "hello", "more", "ok", "on"])), both);
    assert_eq!(store.find(MODEL, &history(&["hi", "hello", "a branch"])), both[..1]);
    assert_eq!(store.find(MODEL, &history(&["other"])), []);
    assert_eq!(store.find("claude-haiku-4-5", &history(&["hi"])), []);
}

#[test]
fn notes_follow_a_conversation_to_another_folder_but_do_not_start_one_there() {
    let (home, _) = greeted();
    let elsewhere = store(&home, "/srv/other");
    assert_eq!(elsewhere.find(MODEL, &history(&["hi"])), []);
    assert_eq!(elsewhere.find(MODEL, &history(&["hi", "hello", "more"])), [date(0, "Monday")]);
}

#[test]
fn format_1_is_read_from_its_released_place_after_months() {
    let home = TempDir::new().unwrap();
    let (store, request) = (store(&home, "/srv/project"), history(&["hi"]).end().digest);
    let name = Digest::of([Digest::of([]).as_bytes(), MODEL.as_bytes(), request.as_bytes()]);
    let path = home.path().join(format!("notes/{name:.40}.notes"));
    tether_core::private::replace(&path, include_bytes!("../fixtures/notes-v1.json")).unwrap();
    let file = File::options().write(true).open(&path).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_hours(24 * 180)).unwrap();
    store.sweep();

    let notes = store.find(MODEL, &history(&["hi", "hello", "more"]));
    assert_eq!(notes[0].entry.get("attachment").unwrap().str("date"), Some("2026-12-25"));
    assert_eq!(notes[0].entry.str("renderedRole"), Some("system"));
}

#[test]
fn a_broken_record_is_a_miss_and_cannot_add_a_message() {
    let (home, store) = greeted();
    let message = r#"{"version":1,"working_dir":"/srv/project","notes":[{"after":0,"entry":{"type":"user"}}]}"#;
    let newer =
        include_str!("../fixtures/notes-v1.json").replace(r#""version":1"#, r#""version":2"#);
    for content in ["", "\0\0\0", r#"{"version":1,"notes":["#, message, &newer] {
        fs::write(&files(&home)[0], content).unwrap();
        assert_eq!(store.find(MODEL, &history(&["hi"])), [], "{content:?}");
    }
}

#[test]
fn an_unanswered_record_expires_with_the_longest_cache() {
    let (home, store) = greeted();
    let age = |minutes: u64| {
        let file = File::options().write(true).open(&files(&home)[0]).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(minutes * 60)).unwrap();
    };
    age(60);
    store.sweep();
    assert_eq!(store.find(MODEL, &history(&["hi"])).len(), 1);
    age(71);
    assert_eq!(store.find(MODEL, &history(&["hi"])), []);
    store.sweep();
    assert!(files(&home).is_empty());
}

#[test]
fn the_store_is_bounded_and_leaves_other_files_alone() {
    let (home, store) = greeted();
    for number in 0u32..2100 {
        store.save(MODEL, Digest::of([&number.to_le_bytes()[..]]), Vec::new());
    }
    fs::write(home.path().join("notes/recent/shopping.txt"), "rope").unwrap();
    store.sweep();
    assert_eq!(files(&home).len(), 2048 + 1);
    assert!(home.path().join("notes/recent/shopping.txt").exists());
}

#[test]
fn entries_that_hold_the_hosts_text_are_no_notes() {
    for kind in ["prompt_snapshot", "queued_command"] {
        let entry = json!({ "type": "attachment", "attachment": { "type": kind } });
        assert_eq!(Note::from_entry(0, &entry.into()), None);
    }
}
