//! A `tether stdio`, of this tree or of a release.

use std::path::Path;

use serde_json::{Value, json};
use tether_core::Message;
use tether_testkit::sandbox::PASSED;
use tokio::process::Command;

use super::wire::Wire;
use crate::site::Site;
use crate::{Result, system, workload};

pub(crate) struct Stdio {
    wire: Wire,
    last_id: u64,
}

impl Stdio {
    pub(crate) fn start(program: &Path, site: &Site) -> Result<Self> {
        let mut command = Command::new(program.canonicalize()?);
        command.arg("stdio");
        Self::spawn(command, site)
    }

    /// Any program that answers a `turn` frame with a `done`.
    pub(crate) fn spawn(mut command: Command, site: &Site) -> Result<Self> {
        command.env_clear().envs(site.env()).current_dir(site.sandbox.work());
        command.env("TETHER_CLAUDE", &site.claude).env("TETHER_HOME", site.sandbox.data());
        command.env("TETHER_PASS_ENV", PASSED.join(","));
        Ok(Self { wire: Wire::spawn(&mut command)?, last_id: 0 })
    }

    pub(crate) async fn begin(&mut self, history: &[Message], one_off: bool) -> Result {
        self.send(json!(workload::request(history)), one_off).await
    }

    pub(crate) async fn send(&mut self, request: Value, one_off: bool) -> Result {
        self.last_id += 1;
        self.wire
            .send(
                json!({ "id": self.last_id, "op": "turn", "request": request, "one_off": one_off }),
            )
            .await
    }

    /// The next reply to end, and how many events have come before it.
    pub(crate) async fn finish(&mut self) -> Result<(Message, usize)> {
        let mut events = 0;
        loop {
            let frame: Value = self.wire.next().await?;
            match (frame.get("done"), frame.get("error")) {
                (Some(done), _) => {
                    return Ok((serde_json::from_value(done["message"].clone())?, events));
                }
                (_, Some(error)) => return Err(error.to_string().into()),
                _ => events += 1,
            }
        }
    }

    /// What the program itself has used so far.
    pub(crate) fn cpu_ms(&self) -> Result<f64> {
        system::cpu_ms(self.wire.id().ok_or("the program has ended")?)
    }

    pub(crate) async fn close(self) -> Result {
        self.wire.close().await
    }
}
