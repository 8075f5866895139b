//! An agent on reqwest-middleware moves to tether, and keeps its retries: `cargo run --bin port-middleware`.

mod agent;

use reqwest_middleware::ClientBuilder;
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use tether::http::Api;

#[tokio::main]
async fn main() {
    let tether = tether::new();
    let retries = ExponentialBackoff::builder().build_with_max_retries(2);
    let client = ClientBuilder::new(reqwest::Client::new())
        .with(RetryTransientMiddleware::new_with_policy(retries))
        .with(Api::new(tether.clone()).listener(|notice| eprintln!("{notice}")))
        .build();
    let send = async |body: serde_json::Value| {
        let response = client.post(agent::URL).body(body.to_string()).send().await?;
        Ok(response.error_for_status()?.bytes_stream())
    };
    if let Err(error) = agent::run(send).await {
        println!("failed: {error}");
    }
    tether.shutdown().await;
}
