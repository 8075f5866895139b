//! A rig agent with a tool, over two turns on one warm process.
//!
//! `cargo run -p tether-rig --example agent` runs it on your Claude Code login.

use std::convert::Infallible;

use rig_agent::AgentBuilder;
use rig_agent::completion::PromptError;
use rig_agent::tool::{Tool, ToolContext};
use serde::Deserialize;
use serde_json::{Value, json};
use tether_core::Tether;

struct CountLetters;

#[derive(Deserialize)]
struct Word {
    word: String,
}

impl Tool for CountLetters {
    const NAME: &'static str = "count_letters";
    type Args = Word;
    type Output = usize;
    type Error = Infallible;

    fn description(&self) -> String {
        "Counts the letters of a word.".into()
    }

    fn parameters(&self) -> Value {
        json!({ "type": "object", "properties": { "word": { "type": "string" } }, "required": ["word"] })
    }

    async fn call(&self, _: &mut ToolContext, Word { word }: Word) -> Result<usize, Infallible> {
        Ok(word.chars().count())
    }
}

pub(crate) async fn converse(tether: &Tether) -> Result<Vec<String>, PromptError> {
    let agent = AgentBuilder::new(tether_rig::model(tether, "sonnet"))
        .preamble("Count with your tool, and answer in one sentence.")
        .tool(CountLetters)
        .default_max_turns(4)
        .build();
    let (mut history, mut answers) = (Vec::new(), Vec::new());
    for question in ["How long is the word \"bowline\"?", "And \"hitch\"?"] {
        answers.push(agent.chat(question, &mut history).await?.to_string());
    }
    Ok(answers)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tether = tether::new();
    let answers = converse(&tether).await;
    tether.shutdown().await;
    println!("{}", answers?.join("\n"));
    Ok(())
}
