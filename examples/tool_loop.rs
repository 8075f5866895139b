//! An agent with one tool, on your own Claude Code login: `cargo run --bin tool-loop`.

use serde_json::json;
use tether::prelude::*;

#[tokio::main]
async fn main() -> tether::Result<()> {
    let tether = tether::new();
    let schema = json!({"type": "object", "properties": {"word": {"type": "string"}}});
    let tools = [Tool::new("count_letters", "Counts the letters of a word", schema)];
    let mut history = vec![Message::user("Which is longer, bowline or sheepshank?")];

    loop {
        let reply = tether.complete(Request::new("sonnet", &history).tools(&tools)).await?;
        println!("[{}] {:?}", reply.route, reply.message.text());
        if reply.stop != Stop::ToolUse {
            break;
        }
        // Claude Code is parked while the tools run, however long they take.
        let results = Message::results(reply.message.calls().map(count_letters));
        history.extend([reply.message, results]);
    }

    tether.shutdown().await;
    Ok(())
}

fn count_letters(call: &ToolCall) -> ToolResult {
    match call.input.str("word") {
        Some(word) => call.result(word.chars().count().to_string()),
        None => call.error("`word` must be a string"),
    }
}
