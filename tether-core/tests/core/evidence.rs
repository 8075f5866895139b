//! The files in which hosts share what they know of the prompt cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::json;
use tempfile::TempDir;
use tether_core::{Block, Json, Message, Request, Tether, clock};
use tether_testkit::{Answer, MemoryBackend};

const FILES: [&str; 4] = ["key", "prefixes", "lines", "cuts"];

fn question(words: &str) -> Message {
    let lines = (0..200).map(|number| format!("Clause {number}: the secret stays with us.\n"));
    Message::user(lines.chain([words.to_owned()]).collect::<String>())
}

fn thought() -> Block {
    let block = json!({"type": "thinking", "thinking": "Hm.", "signature": "c2lnbmVk"});
    Json::from(block).try_into().unwrap()
}

fn file(home: &TempDir, name: &str) -> PathBuf {
    home.path().join("cache/v1").join(name)
}

/// Makes one call on a new host, and gives the blocks of the first message as they were sent.
async fn sent(home: &Path, history: &[Message], answer: Answer) -> Vec<Block> {
    let backend = MemoryBackend::new().with_state_dir(home);
    backend.push(answer);
    let tether = Tether::new(backend.clone());
    tether.complete(Request::new("sonnet", history)).await.unwrap();
    tether.shutdown().await;
    backend.requests().remove(0).messages.remove(0).content
}

/// A home in which "What?" has been cut, and answered with thinking.
async fn home_with_a_cut() -> TempDir {
    let home = tempfile::tempdir().unwrap();
    assert_eq!(sent(home.path(), &[question("Who?")], Answer::text("Ada.")).await.len(), 1);
    let blocks =
        sent(home.path(), &[question("What?")], Answer::blocks([thought()]).with("That.")).await;
    assert_eq!(Message::user(blocks[0].clone()).text() + "What?", question("What?").text());
    home
}

fn going_on() -> [Message; 3] {
    [question("What?"), Message::assistant(thought()).with("That."), Message::user("Why?")]
}

#[tokio::test]
async fn the_files_are_private_and_hold_no_text() {
    let home = home_with_a_cut().await;
    for name in FILES {
        let content = String::from_utf8_lossy(&fs::read(file(&home, name)).unwrap()).into_owned();
        assert!(
            ["secret", "What", "sonnet", "c2ln"].iter().all(|word| !content.contains(word)),
            "{name}"
        );
        #[cfg(unix)]
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&file(&home, name).metadata().unwrap()) & 0o777,
            0o600
        );
    }
}

#[tokio::test]
async fn two_homes_have_no_digest_in_common() {
    let homes = [(); 2].map(|()| tempfile::tempdir().unwrap());
    for home in &homes {
        sent(home.path(), &[question("Who?")], Answer::text("Ada.")).await;
    }
    for name in ["prefixes", "lines"] {
        let [first, second] = homes.each_ref().map(|home| fs::read(file(home, name)).unwrap());
        let is_in_both = |record: &[u8]| second.chunks(32).any(|it| it[..16] == record[..16]);
        assert!(first.len() > 32 && !first.chunks(32).skip(1).any(is_in_both), "{name}");
    }
}

#[tokio::test]
async fn no_damage_to_a_file_fails_a_call() {
    let damages: [fn(&Path); 5] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, b"").unwrap(),
        |path| fs::write(path, [0xFF; 1000]).unwrap(),
        |path| fs::remove_file(path).and_then(|()| fs::create_dir(path)).unwrap(),
        |path| {
            let mut records = fs::read(path).unwrap();
            records.chunks_mut(32).skip(1).for_each(|record| record[24] ^= 0xFF);
            fs::write(path, records).unwrap();
        },
    ];
    for (name, damage) in FILES.into_iter().flat_map(|name| damages.map(|damage| (name, damage))) {
        let home = home_with_a_cut().await;
        damage(&file(&home, name));
        for history in [&going_on()[..], &[question("When?")]] {
            let blocks = sent(home.path(), history, Answer::text("So.")).await;
            let text: String = blocks.iter().filter_map(Block::as_text).collect();
            assert_eq!(text, history[0].text());
        }
    }
}

#[tokio::test]
async fn format_1_opens() {
    let (home, now) = (tempfile::tempdir().unwrap(), clock::to_unix_millis(SystemTime::now()));
    fs::create_dir_all(file(&home, "")).unwrap();
    let fixture = |name| {
        fs::read(format!("{}/tests/fixtures/cache-v1/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    fs::write(file(&home, "cuts"), fixture("cuts")).unwrap();
    assert_eq!(sent(home.path(), &going_on(), Answer::text("So.")).await.len(), 2);

    fs::write(file(&home, "key"), fixture("key")).unwrap();
    for name in ["prefixes", "lines"] {
        let mut records = fixture(name);
        records
            .chunks_mut(32)
            .for_each(|record| record[16..24].copy_from_slice(&now.to_le_bytes()));
        fs::write(file(&home, name), records).unwrap();
    }
    assert_eq!(sent(home.path(), &[question("When?")], Answer::text("Now.")).await.len(), 2);
}
