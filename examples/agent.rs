//! An agent with typed tools, sub-agents and retries, on your own Claude Code login:
//! `cargo run --bin agent -- "What does this project do?"`. It can read any file below this folder.

use std::{env, fs, io};

use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use tether::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Looks at the project.
#[derive(Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
enum Files {
    List { folder: String },
    Read { file: String },
}

/// Has a helper answer one question about the project. Several can work at once.
#[derive(Deserialize, JsonSchema)]
struct Delegate {
    question: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let tether = tether::builder(tether::Config::new()).retry(Retry::default()).build();
    let question = env::args().nth(1).unwrap_or_else(|| "What does this project do?".into());
    let answer = agent(&tether, &question, &[Tool::of::<Files>(), Tool::of::<Delegate>()]).await;
    tether.shutdown().await;
    println!("{}", answer?.replace(|c: char| c.is_control() && c != '\n', ""));
    Ok(())
}

async fn agent(tether: &Tether, question: &str, tools: &[Tool]) -> Result<String> {
    let (mut history, mut usage) = (vec![Message::user(question)], Usage::default());
    for _ in 0..30 {
        let request = Request::new("sonnet", &history).system("Be brief.").tools(tools);
        let reply = tether.complete(request).await?;
        reply.notices.iter().for_each(|notice| eprintln!("note: {notice}"));
        usage += reply.billed_usage();
        history.push(reply.message.clone());
        match reply.stop {
            Stop::ToolUse => {
                let run = async |call: &ToolCall| call.outcome(run(tether, call).await);
                history.push(Message::results(join_all(reply.message.calls().map(run)).await));
            }
            Stop::MaxTokens => {
                mend(&mut history);
                history.push(Message::user("You were cut off. Go on."));
            }
            _ => {
                eprintln!("{question:?} took {} tokens", usage.total_input() + usage.output);
                return Ok(reply.message.text());
            }
        }
    }
    Err("the agent did not finish in 30 steps".into())
}

async fn run(tether: &Tether, call: &ToolCall) -> Result<String> {
    if &*call.name == "delegate" {
        let Delegate { question } = call.parse()?;
        return Box::pin(agent(tether, &question, &[Tool::of::<Files>()])).await;
    }
    let files = call.parse()?;
    Ok(tokio::task::spawn_blocking(|| look(files)).await??)
}

fn look(files: Files) -> io::Result<String> {
    let (Files::List { folder: path } | Files::Read { file: path }) = &files;
    if !fs::canonicalize(path)?.starts_with(fs::canonicalize(".")?) {
        return Err(io::Error::other("that is outside the project"));
    }
    match files {
        Files::Read { file } => fs::read_to_string(file),
        Files::List { folder } => {
            fs::read_dir(folder)?.map(|it| Ok(format!("{}\n", it?.path().display()))).collect()
        }
    }
}
