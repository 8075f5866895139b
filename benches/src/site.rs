//! One contender's own stand-in and scratch folders.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tether_claude::Config;
use tether_testkit::sandbox::{PASSED, Sandbox};
use tether_testkit::tools;
use tether_testkit::upstream::{Recorded, Response, Subscriber, Upstream};

use crate::{Result, workload};

/// A contender that takes this long over one call is stuck.
const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Site {
    pub(crate) upstream: Upstream,
    pub(crate) sandbox: Sandbox,
    pub(crate) claude: PathBuf,
    pub(crate) expects_tools: bool,
    /// With this, the CLI runs on a stored login and has no base URL.
    pub(crate) subscriber: Option<Subscriber>,
}

impl Site {
    pub(crate) async fn new() -> Result<Self> {
        let (upstream, sandbox) = (Upstream::start().await?, Sandbox::new()?);
        std::fs::write(sandbox.work().join(workload::FILE), workload::file_content())?;
        Ok(Self {
            upstream,
            sandbox,
            claude: tools::claude(tools::CEILING),
            expects_tools: true,
            subscriber: None,
        })
    }

    /// The whole environment of anything that runs here.
    pub(crate) fn env(&self) -> Vec<(OsString, OsString)> {
        self.subscriber
            .as_ref()
            .map_or_else(|| self.sandbox.env(self.upstream.url()), Subscriber::env)
    }

    pub(crate) fn config(&self) -> Config {
        config(&self.claude, self.sandbox.data(), self.sandbox.work()).environment(self.env())
    }

    /// The milliseconds from the start of `call` until its one request has arrived whole.
    ///
    /// The request must hold `evidence` and offer the tool: leaving work out is no way to be fast.
    pub(crate) async fn time(
        &self,
        reply: Response,
        evidence: &str,
        call: impl Future<Output = Result>,
    ) -> Result<f64> {
        self.upstream.script([reply]);
        self.upstream.forget_requests();
        let started = Instant::now();
        patiently(call).await?;
        match self.accepted()?.as_slice() {
            [only] if self.expects_tools && only.tool_names().is_empty() => {
                Err("the request offers no tool".into())
            }
            [only] if only.contains(evidence) => Ok((only.at - started).as_secs_f64() * 1e3),
            [_] => Err(format!("the request lacks {evidence:?}").into()),
            requests => Err(format!("one call made {} requests", requests.len()).into()),
        }
    }

    /// The recorded requests, unless the real API would have refused one.
    pub(crate) fn accepted(&self) -> Result<Vec<Arc<Recorded>>> {
        let requests = self.upstream.requests();
        match requests.iter().find_map(|request| request.rejection.as_ref()) {
            Some(reason) => Err(format!("a request was refused: {reason}").into()),
            None => Ok(requests),
        }
    }
}

pub(crate) fn config(claude: &Path, home: &Path, work: &Path) -> Config {
    Config::new().claude(claude).home(home).working_dir(work).pass_env(PASSED)
}

pub(crate) async fn patiently<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(PATIENCE, work).await.map_err(|_| format!("stuck for {PATIENCE:?}"))?
}
