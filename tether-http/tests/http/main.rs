//! The API through its service, on the in-memory backend.
#![cfg(test)]

mod chat;
mod service;

use std::sync::{Arc, Mutex};

use futures::TryStreamExt;
use serde_json::Value;
use tether_core::backend::{Capabilities, Reuse};
use tether_core::{Notice, Tether};
use tether_http::Api;
use tether_testkit::{MemoryBackend, Received};
use tower::ServiceExt;

struct Rig {
    backend: MemoryBackend,
    api: Api,
    notices: Arc<Mutex<Vec<Notice>>>,
}

impl Rig {
    fn new() -> Self {
        let (backend, notices) = (MemoryBackend::new(), Arc::new(Mutex::new(Vec::new())));
        backend.set_capabilities(Capabilities::new(Reuse::Rewind));
        let heard = notices.clone();
        let api = Api::new(Tether::new(backend.clone()))
            .listener(move |it| heard.lock().unwrap().push(it));
        Self { backend, api, notices }
    }

    async fn post(&self, path: &str, body: impl ToString) -> (u16, String) {
        let request = http::Request::post(path).body(body.to_string()).unwrap();
        let response = self.api.clone().oneshot(request).await.unwrap();
        (response.status().as_u16(), response.into_body().try_collect().await.unwrap())
    }

    async fn chat(&self, body: Value) -> (u16, Value) {
        let (status, text) = self.post("/v1/chat/completions", body).await;
        (status, text.parse().unwrap())
    }

    fn sent(&self) -> Received {
        self.backend.requests().pop().unwrap()
    }

    /// The notices since the last time, as one text.
    fn told(&self) -> String {
        std::mem::take(&mut *self.notices.lock().unwrap())
            .into_iter()
            .map(|it| it.message + "\n")
            .collect()
    }
}
