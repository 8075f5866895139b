//! A backend whose "model" shouts the last message back: `cargo run --bin custom-backend`.

use std::collections::VecDeque;
use std::sync::Arc;

use tether::backend::{
    Backend, History, Identity, Launch, Mark, Output, Process, Staged, async_trait,
};
use tether::{Account, Block, Event, Message, Request, Result, Stop, Tether, Usage};

/// It declares no capabilities, so every call gets a new process.
#[derive(Debug)]
struct Echo;

#[async_trait]
impl Backend for Echo {
    async fn identity(&self, _: &Account) -> Result<Identity> {
        Ok(Identity::new("echo", "1"))
    }

    async fn launch(&self, _: Launch) -> Result<Box<dyn Process>> {
        Ok(Box::new(Shout::default()))
    }
}

#[derive(Default)]
struct Shout {
    heard: String,
    reply: VecDeque<Event>,
}

#[async_trait]
impl Process for Shout {
    async fn stage(&mut self, history: &Arc<History>, _: Mark) -> Result<Staged> {
        self.heard = history.messages().last().map(Message::text).unwrap_or_default();
        Ok(Staged::Exact)
    }

    async fn request(&mut self) -> Result<()> {
        let usage = Usage::default();
        self.reply.extend([
            Event::message_start("msg_echo", "echo", usage),
            Event::BlockStart { index: 0, block: Block::text(self.heard.to_uppercase()) },
            Event::BlockStop { index: 0 },
            Event::message_delta(Stop::EndTurn, usage),
            Event::MessageStop,
        ]);
        Ok(())
    }

    async fn next(&mut self) -> Result<Output> {
        Ok(self.reply.pop_front().map_or(Output::End { reusable: false }, Output::Event))
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let reply = Tether::new(Echo).complete(Request::new("echo", [Message::user("ahoy")])).await?;
    println!("{}", reply.message.text());
    Ok(())
}
