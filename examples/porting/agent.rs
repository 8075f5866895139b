//! An agent that has Messages code of its own, and has never heard of tether. It is given a way to send.

use std::error::Error;
use std::pin::pin;

use eventsource_stream::Eventsource;
use futures::{Stream, TryStreamExt};
use serde_json::{Value, json};

pub(crate) type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub(crate) const URL: &str = "https://api.anthropic.com/v1/messages";

/// Runs a tool loop, cancels a long answer, and asks one more question. `send` posts a body to [`URL`].
pub(crate) async fn run<S, B, E>(send: impl AsyncFn(Value) -> Result<S>) -> Result<()>
where
    S: Stream<Item = std::result::Result<B, E>>,
    B: AsRef<[u8]>,
    E: Error + Send + Sync + 'static,
{
    let schema = json!({"type": "object", "properties": {"word": {"type": "string"}}});
    let tools =
        json!([{"name": "count_letters", "description": "Counts letters", "input_schema": schema}]);
    let ask = async |history: &[Value], is_patient| {
        let body = json!({"model": "sonnet", "max_tokens": 4000, "stream": true, "tools": tools, "messages": history});
        read(send(body).await?, is_patient).await
    };
    let mut history = vec![json!({"role": "user", "content": "How long is the word bowline?"})];
    loop {
        let content = ask(&history, true).await?;
        let calls = content.iter().filter(|block| block["type"] == "tool_use");
        let results = Vec::from_iter(calls.map(|call| {
            let letters = call["input"]["word"].as_str().unwrap_or_default().chars().count();
            json!({"type": "tool_result", "tool_use_id": call["id"], "content": letters.to_string()})
        }));
        history.push(json!({"role": "assistant", "content": content}));
        if results.is_empty() {
            break;
        }
        history.push(json!({"role": "user", "content": results}));
    }
    for (words, is_patient) in [("Tell its whole story.", false), ("Name another knot.", true)] {
        ask(&[&history[..], &[json!({"role": "user", "content": words})]].concat(), is_patient)
            .await?;
    }
    Ok(())
}

/// Prints a reply as it streams, and gives its blocks. An impatient reader drops it at its first words.
async fn read<B: AsRef<[u8]>, E: Error + Send + Sync + 'static>(
    bytes: impl Stream<Item = std::result::Result<B, E>>,
    is_patient: bool,
) -> Result<Vec<Value>> {
    let (mut events, mut blocks, mut arguments) =
        (pin!(bytes.eventsource()), Vec::new(), String::new());
    while let Some(event) = events.try_next().await? {
        let mut data: Value = event.data.parse()?;
        match (&*event.event, blocks.last_mut()) {
            ("error", _) => return Err(data["error"]["message"].to_string().into()),
            ("content_block_start", _) => blocks.push(data["content_block"].take()),
            ("content_block_delta", Some(block)) => {
                arguments += data["delta"]["partial_json"].as_str().unwrap_or_default();
                for field in ["text", "thinking", "signature"] {
                    let Some(piece) = data["delta"][field].as_str() else { continue };
                    block[field] =
                        format!("{}{piece}", block[field].as_str().unwrap_or_default()).into();
                }
                print!("{}", data["delta"]["text"].as_str().unwrap_or_default());
                if !is_patient && data["delta"]["text"].is_string() {
                    println!(" [cancelled]");
                    return Ok(blocks);
                }
            }
            ("content_block_stop", Some(block)) if !arguments.is_empty() => {
                block["input"] = std::mem::take(&mut arguments).parse()?;
            }
            _ => {}
        }
    }
    println!();
    Ok(blocks)
}
