//! Many calls at once: a batch of one-offs, and a parent with its sub-agents.

use std::path::Path;
use std::time::Instant;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use tether_core::{Message, Tether};

use super::{Scale, blame};
use crate::Result;
use crate::chat::Stdio;
use crate::contender::{Contender, Name, Programs};
use crate::report::{Measure, Table};
use crate::site::Site;
use crate::workload::{self, call_reply, new_words, text_reply};

const AT_ONCE: usize = 4;
const CALLS_OF_AN_AGENT: usize = 5;

pub(crate) async fn run(
    contenders: &[&Contender],
    programs: &Programs,
    scale: Scale,
) -> Result<Vec<Table>> {
    let (mut table, items) = (Table::new(Table::BATCH, ""), scale.conversations);
    for &contender in
        contenders.iter().filter(|c| c.name.rewinds() || c.name == Name::ClaudeWrapper)
    {
        eprintln!("         {}", contender.name.label());
        let seconds = time(&contender.site, items, batch(contender, items)).await;
        table.add(Measure::Batch, contender.name, blame(contender, seconds)?);
        if contender.name.rewinds() {
            let launches = fan_out(&contender.tracked().await?, scale).await;
            table.add(Measure::FanOut, contender.name, blame(contender, launches)? as f64);
        }
    }
    for (label, program) in programs.on_stdio() {
        eprintln!("         {label}");
        let site = Site::new().await?;
        table.add(
            Measure::Batch,
            label,
            time(&site, items, batch_on_stdio(program, &site, items)).await?,
        );
    }
    Ok(vec![table])
}

/// In seconds, with the launches and the end of the processes.
async fn time(site: &Site, items: usize, batch: impl Future<Output = Result>) -> Result<f64> {
    site.upstream.respond_with(|_| text_reply());
    site.upstream.forget_requests();
    let started = Instant::now();
    batch.await?;
    let seconds = started.elapsed().as_secs_f64();
    match site.accepted()?.len() {
        requests if requests == items => Ok(seconds),
        requests => Err(format!("{items} calls made {requests} requests").into()),
    }
}

async fn batch(contender: &Contender, items: usize) -> Result {
    let tether = Tether::new(contender.backend.clone());
    let item = async |_| -> Result {
        if contender.name.is_crate() {
            // Its session would remember the item before.
            let mut chat = contender.open(Vec::new()).await?;
            chat.say(&new_words()).await?;
            return chat.close().await;
        }
        Ok(tether
            .complete(workload::request(&[Message::user(new_words())]).one_off())
            .await
            .map(drop)?)
    };
    let outcome = stream::iter(0..items).map(item).buffer_unordered(AT_ONCE).try_collect().await;
    tether.shutdown().await;
    outcome
}

async fn batch_on_stdio(program: &Path, site: &Site, items: usize) -> Result {
    let mut stdio = Stdio::start(program, site)?;
    for step in 0..items + AT_ONCE {
        if step >= AT_ONCE {
            stdio.finish().await?;
        }
        if step < items {
            stdio.begin(&[Message::user(new_words())], true).await?;
        }
    }
    stdio.close().await
}

/// How many CLIs a parent and its sub-agents start. They run within its first tool call.
async fn fan_out(contender: &Contender, scale: Scale) -> Result<usize> {
    contender.site.upstream.respond_with(|request| {
        if request.blocks("assistant").len() + 1 < CALLS_OF_AN_AGENT {
            call_reply()
        } else {
            text_reply()
        }
    });
    let tether = Tether::new(contender.backend.clone());
    let child = async |_| {
        agent(&tether, async || {
            scale.pause().await;
            Ok(())
        })
        .await
    };
    let mut children = scale.sub_agents;
    agent(&tether, async || {
        try_join_all((0..std::mem::take(&mut children)).map(child)).await.map(drop)
    })
    .await?;
    scale.typing().await;
    tether.shutdown().await;
    Ok(contender.site.sandbox.launches().len())
}

async fn agent(tether: &Tether, mut run_tool: impl AsyncFnMut() -> Result) -> Result {
    let mut history = vec![Message::user(new_words())];
    loop {
        let reply = tether.complete(workload::request(&history)).await?.message;
        let Some(result) = reply.calls().next().map(|call| call.result(new_words())) else {
            return Ok(());
        };
        run_tool().await?;
        history.extend([reply, Message::user(result)]);
    }
}
