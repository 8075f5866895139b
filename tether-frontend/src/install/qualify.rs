//! Whether a Claude Code keeps tether's promises, tried against the stand-in.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::json;
use tether_backend_print::PrintBackend;
use tether_claude::{Cli, Config};
use tether_core::{
    Error, ErrorKind, Message, Reply, Request, Result, Route, Stop, Tether, Tool, clock,
};
use tether_testkit::sandbox::{PASSED, Sandbox};
use tether_testkit::upstream::{Recorded, Response, Upstream, call, thinking};

const MODEL: &str = "sonnet";
const PATIENCE: Duration = Duration::from_secs(60);

/// Runs `candidate` with a cleared environment, a scratch home and a placeholder token.
pub async fn qualify(candidate: Cli) -> Result<()> {
    let sandbox = Sandbox::new().map_err(|error| Error::io("make a scratch folder", error))?;
    let upstream = Upstream::start().await;
    let upstream = upstream.map_err(|error| Error::io("listen on loopback", error))?;
    let config = Config::new().environment(sandbox.env(upstream.url())).pass_env(PASSED);
    let config = config.claude(candidate.path).home(sandbox.data()).working_dir(sandbox.work());
    // A conversation that has notes is the harder one to keep.
    let backend = PrintBackend::with_config(config.claude_notes(true));
    let mut trial = Trial { tether: start(&backend), backend, upstream, calls: 0 };
    let outcome = trial.run().await;
    trial.tether.shutdown().await;
    outcome.and_then(|()| trial.count())
}

fn start(backend: &PrintBackend) -> Tether {
    Tether::builder(backend.clone()).spares(false).idle_timeout(PATIENCE).build()
}

struct Trial {
    backend: PrintBackend,
    tether: Tether,
    upstream: Upstream,
    calls: usize,
}

impl Trial {
    async fn run(&mut self) -> Result<()> {
        let mut history = vec![Message::user("Read the note.")];
        let calling = Response::blocks([thinking("Reading."), call("toolu_1", "read", json!({}))]);
        let (reply, first) = self.call("the tool loop", &history, calling).await?;
        let results = Message::results(reply.message.calls().map(|call| call.result("A note.")));
        require(reply.stop == Stop::ToolUse, "the model's tool call did not arrive")?;
        history.extend([reply.message, results]);

        let (reply, mid_loop) =
            self.call("the tool loop", &history, Response::text("Read.")).await?;
        require(reply.route == Route::Handoff, "it did not wait for the tool's result")?;
        let is_whole = mid_loop.result_text("toolu_1").is_some_and(|text| text.contains("A note."));
        require(is_whole, "the tool's result did not reach the model")?;
        history.extend([reply.message, Message::user("Thank you.")]);

        let (reply, idle) = self.call("a warm turn", &history, Response::text("Welcome.")).await?;
        require(reply.route == Route::Append, "it did not stay warm between turns")?;
        let grows = mid_loop.lost_since(&first).is_empty() && idle.lost_since(&mid_loop).is_empty();
        require(grows, "a warm turn would lose the prompt cache")?;

        for (history, warm) in [(&history[..3], mid_loop), (&history[..], idle)] {
            let (_, rewound) = self.call("a rewind", history, Response::text("Again.")).await?;
            require(rewound.prompt() == warm.prompt(), "a rewind would lose the prompt cache")?;
            self.restart().await;
            let (_, imported) = self.call("an import", history, Response::text("Again.")).await?;
            require(imported.prompt() == warm.prompt(), "an import would lose the prompt cache")?;
        }

        let cut = Response::text("A long").stop("max_tokens").unhurried();
        let (reply, _) = self.call("a cut reply", &history, cut).await?;
        require(reply.stop == Stop::MaxTokens, "a cut reply was not reported as one")?;
        history.extend([reply.message, Message::user("Go on.")]);
        self.call("the turn after a cut reply", &history, Response::text("answer.")).await?;

        let reset = clock::to_unix(SystemTime::now()) + 3600;
        self.call("a reply on credits", &history, Response::text("Paid.").overage(reset)).await?;
        let latch = self.tether.standing(None).await?.overage_at(SystemTime::now());
        require(
            latch.map(clock::to_unix) == Some(reset),
            "the overage guard cannot read its reports",
        )
    }

    async fn call(
        &mut self,
        step: &str,
        history: &[Message],
        response: Response,
    ) -> Result<(Reply, Arc<Recorded>)> {
        self.upstream.script([response]);
        let tool = Tool::new("read", "Reads the note.", json!({"type": "object"}));
        let request = Request::new(MODEL, history).system("Be brief.").tools([tool]);
        let reply = self.tether.complete(request).await;
        let reply = reply.map_err(|error| failed(format!("it failed in {step} ({error})")))?;
        self.calls += 1;
        self.count()?;
        Ok((reply, self.upstream.last().ok_or_else(|| failed("it made no request"))?))
    }

    async fn restart(&mut self) {
        std::mem::replace(&mut self.tether, start(&self.backend)).shutdown().await;
    }

    fn count(&self) -> Result<()> {
        let (requests, calls) = (self.upstream.count(), self.calls);
        require(requests == calls, &format!("it made {requests} requests for {calls} call(s)"))
    }
}

fn require(holds: bool, fault: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(failed(fault)) }
}

fn failed(fault: impl Into<String>) -> Error {
    Error::new(ErrorKind::UnsupportedVersion, fault)
}
