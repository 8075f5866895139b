//! tether's own work, with no process, each beside the least that it could cost.

use std::hint::black_box;
use std::time::Instant;
use std::{fs, io};

use serde::de::IgnoredAny;
use serde_json::json;
use tempfile::TempDir;
use tether_claude::import::notes::Store;
use tether_claude::import::transcript;
use tether_claude::process::lines;
use tether_core::backend::{Assembler, History, Identity};
use tether_core::plan::{Signature, Slot, SlotState, Wanted, plan};
use tether_core::{Account, Event, Message, ProcessId, Request, Route};
use uuid::Uuid;

use super::Scale;
use crate::Result;
use crate::report::{Measure, Table};
use crate::workload::{self, MESSAGE_BYTES, MODEL};

/// The sizes of a text: a line of chat, a source file, and an image or a long log.
const TEXT_BYTES: [usize; 3] = [MESSAGE_BYTES, 10_000, 1_000_000];

/// A full pool, and the retired processes that it remembers.
const SLOTS: usize = 10 + 64;

const DELTAS: usize = 1000;
const FEW_NOTES: usize = 100;

const OURS: &str = "tether";
const LEAST: &str = "reference";

pub(crate) fn run(scale: Scale) -> Result<Vec<Table>> {
    let mut table = Table::timing(Table::MICRO, LEAST);
    let mut race = |row, ours: &dyn Fn() -> Result<f64>, least: &dyn Fn() -> Result<f64>| {
        (0..scale.micro_rounds).try_for_each(|_| -> Result {
            table.add(row, LEAST, least()?);
            table.add(row, OURS, ours()?);
            Ok(())
        })
    };

    for bytes in TEXT_BYTES {
        let turn = serde_json::to_vec(&workload::history(4, bytes))?.len();
        let messages = 4 * scale.micro_bytes / turn + 1;
        let history = workload::history(messages, bytes);
        let slots = pool(&history)?;
        let history = [history, vec![Message::user("Go on.")]].concat();
        let json = serde_json::to_vec(&history)?;
        race(Measure::Find(bytes), &|| time(|| find(&slots, &history)), &|| {
            time(|| Ok(blake3::hash(&json)))
        })?;
    }

    let messages = workload::history(scale.long_history, MESSAGE_BYTES);
    let slots = pool(&messages)?;
    let history = History::new([&messages[..], &[Message::user("Go on.")]].concat())?;
    let signature = signature(&workload::request(&[]));
    let writer = transcript::writer(workload::request(&[]).setup().clone().into(), &history)?;
    let write = || Ok(writer(&mut io::sink())?);
    race(Measure::Transcript, &|| time(write), &|| {
        time(|| Ok(serde_json::to_writer(io::sink(), &messages)?))
    })?;

    let stream = stream();
    race(Measure::Decode, &|| time(|| decode(&stream)), &|| {
        time(|| {
            stream
                .iter()
                .try_for_each(|line| Ok(serde_json::from_str::<IgnoredAny>(line).map(drop)?))
        })
    })?;

    let (few, many) = (notes_store(FEW_NOTES)?, notes_store(scale.stored_notes)?);
    race(Measure::Notes(scale.stored_notes), &|| time(|| use_notes(&many, &history)), &|| {
        time(|| use_notes(&few, &history))
    })?;

    let (wanted, now) = (Wanted::new(&signature, &history), Instant::now().into());
    for _ in 0..scale.micro_rounds {
        table.add(Measure::Plan, OURS, time(|| Ok(plan(&slots, wanted, now)))?);
    }
    Ok(vec![table])
}

/// In milliseconds. What `work` returns is dropped after the clock has stopped.
fn time<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let started = Instant::now();
    let _made = black_box(work()?);
    Ok(started.elapsed().as_secs_f64() * 1e3)
}

/// All that a call does to its history before it has a process: copy, check, hash and plan.
fn find(slots: &[Slot], messages: &[Message]) -> Result<History> {
    let signature = signature(&workload::request(&[]));
    let history = History::new(messages.to_vec())?;
    match plan(slots, Wanted::new(&signature, &history), Instant::now().into()).route {
        Route::Append => Ok(history),
        route => Err(format!("the warm process was not found: {route}").into()),
    }
}

fn signature(request: &Request) -> Signature {
    Signature::new(request.setup(), &Account::default(), &Identity::new("print", "0"))
}

/// The process that holds `warm` is the last that the planner comes to.
fn pool(warm: &[Message]) -> Result<Vec<Slot>> {
    let signature = signature(&workload::request(&[]));
    let slot = |id| {
        let messages = if id == 0 { warm.to_vec() } else { workload::history(2, MESSAGE_BYTES) };
        Ok(Slot::new(ProcessId(id), SlotState::Idle, signature.clone(), &History::new(messages)?))
    };
    (0..SLOTS as u64).map(slot).collect()
}

/// A home whose archive of notes holds so many records, none of which any history finds.
fn notes_store(records: usize) -> Result<TempDir> {
    let home = TempDir::new()?;
    for record in 0..records {
        let name = blake3::hash(&record.to_le_bytes()).to_hex();
        let folder = home.path().join("notes/archive").join(&name[..3]);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(&name[..40]).with_extension("notes"), "{}")?;
    }
    Ok(home)
}

/// All that an import does with the store.
fn use_notes(home: &TempDir, history: &History) -> Result {
    let store = Store::new(home.path(), history.end().digest, home.path());
    store.save(MODEL, history.end().digest, store.find(MODEL, history));
    store.sweep();
    Ok(())
}

/// The lines of a text reply, as the CLI writes them.
fn stream() -> Vec<String> {
    let delta = json!({ "type": "text_delta", "text": "a few more words, " });
    let start = [
        json!({ "type": "message_start", "message": { "id": "msg_1", "model": MODEL } }),
        json!({
            "type": "content_block_start",
            "index": 0,
            "content_block": { "type": "text", "text": "" },
        }),
    ];
    let deltas = vec![json!({ "type": "content_block_delta", "index": 0, "delta": delta }); DELTAS];
    let line = |event| {
        let id = Uuid::nil();
        json!({
            "type": "stream_event", "event": event, "session_id": id, "parent_tool_use_id": null,
            "uuid": id,
        })
    };
    start.into_iter().chain(deltas).map(|event| line(event).to_string()).collect()
}

fn decode(stream: &[String]) -> Result<Message> {
    let mut reply = Assembler::default();
    for line in stream {
        let line = lines::parse(line.as_bytes())?;
        let event = Event::from_json(line.get("event").ok_or("no event")?)?;
        reply.push(&event.ok_or("an unknown event")?)?;
    }
    Ok(reply.message())
}
