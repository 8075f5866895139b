//! The processor time of `tether stdio` itself.

use std::time::Duration;

use tether_core::Message;
use tether_testkit::upstream::{Response, text};

use super::Scale;
use crate::Result;
use crate::chat::Stdio;
use crate::contender::Programs;
use crate::report::{Measure, Table};
use crate::site::{Site, patiently};
use crate::workload::{self, MESSAGE_BYTES, new_words, text_reply};

/// So that each event comes alone, as a model's do.
const PACE: Duration = Duration::from_millis(1);

pub(crate) async fn run(programs: &Programs, scale: Scale) -> Result<Vec<Table>> {
    let mut table = Table::timing(Table::CPU, Programs::RELEASED);
    for (label, program) in programs.on_stdio() {
        let site = Site::new().await?;
        let mut stdio = Stdio::start(program, &site)?;
        let mut history = workload::history(2 * scale.long_history, MESSAGE_BYTES);
        turn(&site, &mut stdio, &mut history, text_reply()).await?;
        for _ in 0..scale.micro_rounds {
            let (time, _) = turn(&site, &mut stdio, &mut history, text_reply()).await?;
            table.add(Measure::TurnCpu, label, time);
        }

        let mut history = Vec::new();
        turn(&site, &mut stdio, &mut history, text_reply()).await?;
        for _ in 0..scale.starts {
            let long =
                Response::blocks((0..scale.long_history / 50 + 1).map(|_| text(new_words())))
                    .pace(PACE);
            let (base, few) = turn(&site, &mut stdio, &mut history, text_reply()).await?;
            let (time, many) = turn(&site, &mut stdio, &mut history, long).await?;
            table.add(Measure::DeltaCpu, label, (time - base) / (many - few) as f64);
        }
        stdio.close().await?;
    }
    Ok(vec![table])
}

/// Gives the milliseconds and the number of events.
async fn turn(
    site: &Site,
    stdio: &mut Stdio,
    history: &mut Vec<Message>,
    response: Response,
) -> Result<(f64, usize)> {
    site.upstream.script([response]);
    site.upstream.forget_requests();
    history.push(Message::user(new_words()));
    let before = stdio.cpu_ms()?;
    stdio.begin(history, false).await?;
    let (reply, events) = patiently(stdio.finish()).await?;
    history.push(reply);
    Ok((stdio.cpu_ms()? - before, events))
}
