//! What a disturbed agent run writes to the prompt cache twice, by the stand-in's model of it.

use tether_testkit::upstream::{Gate, Response, Usage};

use super::launch::FIRST_WORD;
use super::{Scale, blame};
use crate::Result;
use crate::chat::Chat;
use crate::contender::{Contender, Need};
use crate::report::{Measure, Table};
use crate::site::{Site, patiently};
use crate::workload::{call_reply, new_words, text_reply};

/// What happens in a turn, beside its one tool call.
#[derive(Clone, Copy)]
enum Disturbance {
    /// The host is started again before it.
    Restart,
    /// The user cancels its first reply, and the turn ends there.
    Cancel,
    /// The request with the tool's result gets a 529.
    Retry,
    /// The user adds words while the tool is called.
    Steering,
}

const DISTURBANCES: [Disturbance; 4] =
    [Disturbance::Cancel, Disturbance::Retry, Disturbance::Steering, Disturbance::Restart];

/// How many turns of a run are disturbed, at even distances and never the first.
const DISTURBED_TURNS: usize = 20;

pub(crate) async fn run(contenders: &[Contender], scale: Scale) -> Result<Vec<Table>> {
    let mut table = Table::new(Table::AGENT, "");
    for contender in contenders.iter().filter(|it| !it.name.takes_only_bodies()) {
        let name = contender.name;
        if let Some(reason) = name.lacks(Need::Import) {
            table.cannot(Measure::Recached, name, reason);
        } else if !name.is_bare() {
            eprintln!("         {}", name.label());
            let tracked = contender.tracked().await?;
            let usages = blame(contender, converse(&tracked, scale.agent_turns).await)?;
            let written: u64 = usages.iter().map(Usage::cache_write).sum();
            let counts = [
                (Measure::Recached, recached(&usages)),
                (Measure::Written, written),
                (Measure::Requests, tracked.site.upstream.count() as u64),
                (Measure::Launches, tracked.site.sandbox.launches().len() as u64),
            ];
            counts.into_iter().for_each(|(row, count)| table.add(row, name, count as f64));
        }
    }
    Ok(vec![table])
}

/// The usage of each request that got a reply.
async fn converse(contender: &Contender, turns: usize) -> Result<Vec<Usage>> {
    let (site, mut usages) = (&contender.site, Vec::new());
    let distance = (turns / DISTURBED_TURNS).max(1);
    let mut disturbances = DISTURBANCES.into_iter().cycle();
    let mut chat = patiently(contender.open(Vec::new())).await?;
    for index in 0..turns {
        let is_disturbed = index > 0 && index % distance == distance / 2;
        let disturbance = if is_disturbed { disturbances.next() } else { None };
        patiently(turn(site, &mut *chat, disturbance)).await?;
        let answered = site.accepted()?.into_iter().map(|request| request.usage);
        usages.extend(answered.filter(|usage| usage.total() > 0));
        site.upstream.forget_requests();
    }
    patiently(chat.close()).await?;
    Ok(usages)
}

async fn turn(site: &Site, chat: &mut dyn Chat, disturbance: Option<Disturbance>) -> Result {
    let (gate, words, more) = (Gate::new(), new_words(), new_words());
    let (mut script, mut steering) = (vec![call_reply(), text_reply()], None);
    match disturbance {
        None => {}
        Some(Disturbance::Restart) => chat.restart().await?,
        Some(Disturbance::Cancel) => {
            site.upstream.script([text_reply().hold(&gate, FIRST_WORD)]);
            return chat.cancel(&words, &gate).await;
        }
        Some(Disturbance::Retry) => {
            script.insert(1, Response::error(529, "overloaded_error", "Overloaded"));
        }
        Some(Disturbance::Steering) => {
            script[0] = call_reply().hold(&gate, 1);
            steering = Some((&gate, &*more));
        }
    }
    let expected = site.upstream.count() + script.len();
    site.upstream.script(script);
    chat.work(&words, steering).await?;

    let last = site.upstream.last().filter(|_| site.upstream.count() >= expected);
    let said = steering.map_or(&*words, |(_, more)| more);
    match last.is_some_and(|last| last.contains(said)) {
        true => Ok(()),
        false => Err("a turn ended before the model had all of it".into()),
    }
}

/// The history only grows, so each request should read all that the one before it left cached.
fn recached(usages: &[Usage]) -> u64 {
    let lost = |[before, after]: &[Usage; 2]| {
        (before.cache_read + before.cache_write()).saturating_sub(after.cache_read)
    };
    usages.array_windows().map(lost).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_cached_and_not_read_counts() {
        let usage = |(read, written)| {
            let mut usage = Usage::default();
            (usage.cache_read, usage.cache_write_1h) = (read, written);
            usage
        };
        assert_eq!(recached(&[(0, 100), (100, 20), (120, 5)].map(usage)), 0);
        assert_eq!(recached(&[(0, 100), (100, 20), (30, 95), (125, 5)].map(usage)), 90);
    }
}
