//! An agent on a tower service, such as hyper's client, moves to tether: `cargo run --bin port-service`.

mod agent;

use http_body_util::BodyExt;
use tether::http::Api;
use tower::ServiceExt;

#[tokio::main]
async fn main() {
    let tether = tether::new();
    let service = Api::new(tether.clone()).listener(|notice| eprintln!("{notice}"));
    let send = async |body: serde_json::Value| {
        let request = http::Request::post(agent::URL).body(body.to_string())?;
        let response = service.clone().oneshot(request).await?;
        if !response.status().is_success() {
            return Err(format!("status {}", response.status()).into());
        }
        Ok(response.into_body().into_data_stream())
    };
    if let Err(error) = agent::run(send).await {
        println!("failed: {error}");
    }
    tether.shutdown().await;
}
