#![allow(clippy::unwrap_used)]

use std::time::SystemTime;

use tempfile::TempDir;

use super::*;
use crate::import::notes::{self, ARCHIVE, FOLDER, Fact};

const FIXTURE: &str = include_str!("../../../../tests/fixtures/notes-v2.json");

fn archive(home: &TempDir) -> Archive {
    Archive { folder: home.path().join(FOLDER).join(ARCHIVE), scope: Digest::of([]) }
}

/// The user says "hi" before each of these replies, which are a signature and a text.
fn history(replies: &[(&str, &str)]) -> History {
    let turn = |(signature, text): &(&str, &str)| {
        [Message::user("hi"), Message::assistant(Block::thinking("", *signature)).with(*text)]
    };
    History::new(replies.iter().flat_map(turn).collect()).unwrap()
}

/// Answers the history without its last reply, under the note `day`.
fn answer(archive: &Archive, replies: &[(&str, &str)], day: &str) -> Bookmark {
    let before = archive.find(&history(&replies[..replies.len() - 1])).unwrap_or_default();
    let history = history(replies);
    let (request, reply) = history.replies().last().unwrap();
    archive.keep(&before, ReplyKey::new(request, reply), vec![Note::preface(0, day)])
}

fn day(archive: &Archive, replies: &[(&str, &str)]) -> Option<String> {
    archive.find(&history(replies))?.notes[0].as_preface().map(str::to_owned)
}

#[test]
fn format_2_is_read_from_its_place() {
    let home = TempDir::new().unwrap();
    let path = answer(&archive(&home), &[("c2ln", "hello")], "Monday").path;
    assert_eq!(
        path.strip_prefix(home.path()).unwrap(),
        Path::new("notes/archive/1f4/1f495d9d9d16fbe3709c76726612f7037404c6d7.notes")
    );
    fs::write(path, FIXTURE).unwrap();
    let notes = archive(&home).find(&history(&[("c2ln", "hello"), ("", "more")])).unwrap().notes;
    assert_eq!((notes[0].kind(), Fact::Effort.latest(&notes, 0)), ("session_context", Some("low")));
}

#[test]
fn conversations_that_open_alike_keep_their_own_notes_with_or_without_thinking() {
    for [a, b] in [[("A", "same"), ("B", "same")], [("", "one"), ("", "other")]] {
        let home = TempDir::new().unwrap();
        let archive = archive(&home);
        let [first, second] = [a, b].map(|reply| [("", "hello"), reply, ("", "last")]);
        for (replies, note) in [(first, "Monday"), (second, "Tuesday")] {
            (1..=3).for_each(|length| drop(answer(&archive, &replies[..length], note)));
        }
        assert_eq!(day(&archive, &first).unwrap(), "Monday");
        assert_eq!(day(&archive, &second).unwrap(), "Tuesday");
    }
}

#[test]
fn a_host_that_drops_thinking_finds_its_notes() {
    let home = TempDir::new().unwrap();
    answer(&archive(&home), &[("A", "hello")], "Monday");
    assert_eq!(day(&archive(&home), &[("", "hello")]).unwrap(), "Monday");
    assert_eq!(day(&archive(&home), &[("B", "hello")]), None);
}

#[test]
fn a_write_bounds_its_folder_and_drops_what_has_expired() {
    let home = TempDir::new().unwrap();
    let archive = archive(&home);
    let folder = answer(&archive, &[("A", "hello")], "Monday").path.parent().unwrap().to_owned();
    let add = |name: &str, days: u64| {
        let path = folder.join(name).with_extension(record::EXTENSION);
        let file = fs::File::create(&path).unwrap();
        file.set_len(MAX_FOLDER_BYTES / 3).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_hours(24 * days)).unwrap();
        path
    };
    let survive = |paths: &[PathBuf]| {
        answer(&archive, &[("A", "hello")], "Monday");
        paths.iter().map(|path| path.exists()).collect::<Vec<_>>()
    };
    assert_eq!(survive(&[add("a", 181), add("b", 201)]), [true, false]);
    assert_eq!(survive(&[add("a", 3), add("b", 2), add("c", 1)]), [false, true, true]);
}

#[test]
fn only_the_records_with_an_accounts_address_go_with_it() {
    let home = TempDir::new().unwrap();
    let [path, other] = ["A", "B"].map(|it| answer(&archive(&home), &[(it, "hello")], "").path);
    fs::write(&path, FIXTURE).unwrap();
    notes::forget_address(home.path(), "home").unwrap();
    assert!(path.exists());
    notes::forget_address(home.path(), "work").unwrap();
    assert!(!path.exists() && other.exists());
}

#[test]
fn facts_keep_their_stored_names() {
    use crate::import::notes::Fact;
    let facts = [Fact::Preface, Fact::PrefaceOnward, Fact::Effort, Fact::DroppedThinking];
    let names =
        ["tether_preface", "tether_preface_onward", "tether_effort", "tether_dropped_thinking"];
    assert_eq!(facts.map(|fact| fact.note(0, "").kind().to_owned()), names);
}
