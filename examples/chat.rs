//! A chat on your own Claude Code login, one message a line: `cargo run --bin chat`.

use std::io::Write;

use tether::{Message, Request};
use tokio::io::{AsyncBufReadExt, BufReader};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tether = tether::new();
    let mut history = Vec::new();

    eprintln!("Type a message. Ctrl-D leaves.");
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        if line.trim().is_empty() {
            continue;
        }
        history.push(Message::user(line));
        // Send the whole history each time. tether finds the process that already holds it.
        let mut turn = tether.stream(Request::new("sonnet", &history).system("Be brief."));
        while let Some(event) = turn.next().await {
            let text = event.text().unwrap_or_default();
            print!("{}", text.replace(|c: char| c.is_control() && !"\n\t".contains(c), ""));
            std::io::stdout().flush()?;
        }
        let reply = turn.finish().await?;
        println!("\n[{}]", reply.route);
        history.push(reply.message);
    }

    tether.shutdown().await;
    Ok(())
}
