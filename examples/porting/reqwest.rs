//! An agent on reqwest moves to tether, and changes only its `send`: `cargo run --bin port-reqwest`.

mod agent;

use tether::http::Api;

#[tokio::main]
async fn main() {
    let (tether, client) = (tether::new(), reqwest::Client::new());
    let api = Api::new(tether.clone()).listener(|notice| eprintln!("{notice}"));
    let send = async |body| {
        let response = api.send(client.post(agent::URL).json(&body)).await?;
        Ok(response.error_for_status()?.bytes_stream())
    };
    if let Err(error) = agent::run(send).await {
        println!("failed: {error}");
    }
    tether.shutdown().await;
}
