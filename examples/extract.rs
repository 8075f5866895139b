//! Typed output with no async runtime, on your own Claude Code login: `cargo run --bin extract`.

use schemars::JsonSchema;
use serde::Deserialize;
use tether::blocking::Client;
use tether::prelude::*;

#[derive(Debug, Deserialize, JsonSchema)]
struct Invoice {
    seller: String,
    /// In cents.
    total: u32,
    status: Status,
}

#[derive(Debug, Deserialize, JsonSchema)]
enum Status {
    Paid,
    Due,
}

fn main() -> tether::Result<()> {
    let mail = Message::user("Rope & Co. thanks you for your payment of $12.50.");
    let request = Request::new("sonnet", [mail]).system("Read the invoice in this mail.");
    let Invoice { seller, total, status } = Client::new(tether::new())?.extract(request)?;
    println!("{seller:?}: {total} cents, {status:?}");
    Ok(())
}
