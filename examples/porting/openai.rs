//! An agent on async-openai moves to tether: `cargo run --bin port-openai`.

use async_openai::Client;
use async_openai::config::OpenAIConfig;
use async_openai::error::OpenAIError;
use async_openai::middleware::retry::OpenAIRetryLayer;
use async_openai::types::chat::CreateChatCompletionRequest;
use futures::TryStreamExt;
use serde_json::{Value, json};
use tether::http::Api;
use tower::Layer;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::main]
async fn main() {
    let tether = tether::new();
    let api = Api::new(tether.clone()).listener(|notice| eprintln!("{notice}"));
    let client = Client::new().with_http_service(OpenAIRetryLayer::default().layer(api));
    if let Err(error) = run(&client).await {
        match error.downcast_ref() {
            Some(OpenAIError::ApiError(error)) => println!("failed: {:?}", error.api_error.code),
            _ => println!("failed: {error}"),
        }
    }
    tether.shutdown().await;
}

/// Runs a tool loop, cancels a long answer, and asks one more question. This has never heard of tether.
async fn run(client: &Client<OpenAIConfig>) -> Result<()> {
    let mut history = vec![json!({"role": "user", "content": "How long is the word bowline?"})];
    loop {
        let (text, calls) = ask(client, &history, true).await?;
        history.push(json!({"role": "assistant", "content": text, "tool_calls": calls}));
        for call in &calls {
            let arguments: Value =
                call["function"]["arguments"].as_str().unwrap_or_default().parse()?;
            let letters = arguments["word"].as_str().unwrap_or_default().chars().count();
            history.push(
                json!({"role": "tool", "tool_call_id": call["id"], "content": letters.to_string()}),
            );
        }
        if calls.is_empty() {
            break;
        }
    }
    for (words, is_patient) in [("Tell its whole story.", false), ("Name another knot.", true)] {
        ask(
            client,
            &[&history[..], &[json!({"role": "user", "content": words})]].concat(),
            is_patient,
        )
        .await?;
    }
    Ok(())
}

/// Prints a reply as it streams, and gives its text and calls. An impatient reader drops it at its first words.
async fn ask(
    client: &Client<OpenAIConfig>,
    history: &[Value],
    is_patient: bool,
) -> Result<(String, Vec<Value>)> {
    let parameters = json!({"type": "object", "properties": {"word": {"type": "string"}}});
    let tools = json!([{"type": "function", "function": {"name": "count_letters", "parameters": parameters}}]);
    let request: CreateChatCompletionRequest =
        serde_json::from_value(json!({"model": "sonnet", "messages": history, "tools": tools}))?;
    let mut chunks = client.chat().create_stream(request).await?;
    let (mut text, mut calls) = (String::new(), Vec::<Value>::new());
    while let Some(chunk) = chunks.try_next().await? {
        for delta in chunk.choices.into_iter().map(|choice| choice.delta) {
            for piece in delta.tool_calls.into_iter().flatten() {
                let (name, more) =
                    piece.function.map(|it| (it.name, it.arguments)).unwrap_or_default();
                calls.extend(
                    piece.id.map(
                        |id| json!({"id": id, "type": "function", "function": {"name": name}}),
                    ),
                );
                let arguments = &mut calls[piece.index as usize]["function"]["arguments"];
                *arguments = format!(
                    "{}{}",
                    arguments.as_str().unwrap_or_default(),
                    more.unwrap_or_default()
                )
                .into();
            }
            let words = delta.content.unwrap_or_default();
            print!("{words}");
            text += &words;
        }
        if !is_patient && !text.is_empty() {
            println!(" [cancelled]");
            return Ok((text, calls));
        }
    }
    println!();
    Ok((text, calls))
}
