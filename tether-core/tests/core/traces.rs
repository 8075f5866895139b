//! Traces hold no text of a conversation, at any level.

use std::fmt::{Debug, Write};
use std::sync::{Arc, Mutex};

use serde_json::json;
use tether_core::{Block, ErrorKind, Message, Tool, ToolCall};
use tether_testkit::Answer;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Metadata, Subscriber};

use crate::rig::*;

const MARKER: &str = "bowline";

#[derive(Clone, Default)]
struct Everything(Arc<Mutex<String>>);

impl Everything {
    fn writer(&self) -> impl FnMut(&Field, &dyn Debug) {
        |field, value| writeln!(self.0.lock().unwrap(), "{field}={value:?}").unwrap()
    }
}

impl Subscriber for Everything {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        writeln!(self.0.lock().unwrap(), "span {}", span.metadata().name()).unwrap();
        span.record(&mut self.writer());
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, values: &Record<'_>) {
        values.record(&mut self.writer());
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut self.writer());
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[tokio::test(start_paused = true)]
async fn a_marker_in_every_body_reaches_no_span_event_or_record() {
    // Tests share each call site's cached interest, and only a global subscriber is sure to be
    // asked for it. Theirs is a dispatcher of its own, so that this test reads only itself.
    tracing::subscriber::set_global_default(Everything::default()).unwrap();
    let log = Everything::default();
    let _scope = tracing::dispatcher::set_default(&Dispatch::new(log.clone()));

    let rig = Rig::new();
    let call = ToolCall::new("a", MARKER, json!({MARKER: MARKER}));
    rig.backend.script([
        Answer::blocks([Block::thinking(MARKER, MARKER)])
            .with(MARKER)
            .with(call.clone())
            .usage(cached(900, 100)),
        Answer::text(MARKER).then_fail(error(ErrorKind::Upstream)),
    ]);
    let tools = [Tool::new(MARKER, MARKER, json!({"type": "object", "title": MARKER}))];
    let mut chat = rig.chat().keyed(MARKER);
    chat.history.push(Message::user(MARKER).with(" "));
    chat.try_with(|request| request.system(MARKER).tools(&tools)).await.unwrap();
    chat.history.push(Message::results([call.result(MARKER)]));
    chat.try_with(|request| request.system(MARKER).tools(&tools)).await.unwrap_err();
    rig.tether.shutdown().await;

    let log = log.0.lock().unwrap();
    for expected in ["span call", "span launch", "record=Request", "kind=input_adjusted"] {
        assert!(log.contains(expected), "no {expected} in {log}");
    }
    for expected in [
        r#"gen_ai.request.model="sonnet""#,
        r#"gen_ai.response.finish_reasons="tool_use""#,
        "gen_ai.usage.input_tokens=1000",
        "tether.cache_share=0.9",
        r#"tether.route="import""#,
        r#"error.type="upstream""#,
    ] {
        assert!(log.contains(expected), "no {expected} in {log}");
    }
    assert!(!log.contains(MARKER), "{log}");
}
