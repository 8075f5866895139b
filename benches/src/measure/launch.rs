//! Calls that need a new process.

use tether_core::Message;
use tether_testkit::upstream::Gate;

use super::{Scale, blame, order, turn};
use crate::Result;
use crate::contender::{Contender, Name, Need};
use crate::report::{Measure, Table};
use crate::site::patiently;
use crate::workload::{self, MESSAGE_BYTES, new_words, text_reply};

/// The event of a reply that holds its first word.
pub(super) const FIRST_WORD: usize = 3;

pub(crate) async fn imports(contenders: &[&Contender], scale: Scale) -> Result<Vec<Table>> {
    let contenders: Vec<_> = contenders.iter().filter(|c| c.name != Name::Unstepped).collect();
    let mut table = Table::timing(Table::IMPORT, Name::Floor);
    // The first launch in a profile writes its files, and asks for the version.
    for contender in contenders.iter().filter(|c| c.name.lacks(Need::Import).is_none()) {
        first_turn(contender, 0, scale).await?;
    }
    // A host's Node runs while it has any conversation. A cold start includes that of Node.
    let mut other = None;
    if let Some(sdk) = contenders.iter().find(|c| c.name == Name::Sdk) {
        other.insert(sdk.open(Vec::new()).await?).prewarm().await?;
    }
    for &(messages, rounds) in scale.imports {
        eprintln!("         {messages} messages, {rounds} times");
        for index in (0..rounds).flat_map(|round| order(contenders.len(), round)) {
            let (contender, row) = (contenders[index], Measure::Import(messages));
            match contender.name.lacks(Need::Import) {
                Some(reason) => table.cannot(row, contender.name, reason),
                None => {
                    table.add(row, contender.name, first_turn(contender, messages, scale).await?)
                }
            }
        }
    }
    if let Some(mut other) = other {
        other.close().await?;
    }
    Ok(vec![table])
}

pub(crate) async fn starts(contenders: &[&Contender], scale: Scale) -> Result<Vec<Table>> {
    let takes_part = |c: &&&Contender| !c.name.is_diagnostic() && c.name != Name::LabelledText;
    let contenders: Vec<_> = contenders.iter().filter(takes_part).copied().collect();
    let mut table = Table::timing(Table::START, Name::Floor);
    for round in 0..scale.starts {
        eprintln!("         round {} of {}", round + 1, scale.starts);
        for contender in order(contenders.len(), round).map(|index| contenders[index]) {
            table.add(Measure::Cold, contender.name, first_turn(contender, 0, scale).await?);
        }

        // One wait serves all, since a process that is ready does next to nothing.
        let mut chats = Vec::new();
        for contender in order(contenders.len(), round).map(|index| contenders[index]) {
            let mut chat = blame(contender, contender.open(Vec::new()).await)?;
            blame(contender, patiently(chat.prewarm()).await)?;
            chats.push((contender, chat));
        }
        scale.typing().await;
        for (contender, chat) in &mut chats {
            scale.pause().await;
            table.add(Measure::AfterPrewarm, contender.name, turn(contender, &mut **chat).await?);
        }

        for (contender, mut chat) in chats {
            if contender.name != Name::Floor {
                let gate = Gate::new();
                scale.pause().await;
                contender.site.upstream.script([text_reply().hold(&gate, FIRST_WORD)]);
                blame(contender, patiently(chat.cancel(&new_words(), &gate)).await)?;
                table.add(Measure::AfterCancel, contender.name, turn(contender, &mut *chat).await?);
            }
            blame(contender, patiently(chat.close()).await)?;
        }
    }
    Ok(vec![table])
}

/// Times the first call of a conversation that has `messages` before the user's words. Nothing has
/// seen that history before.
async fn first_turn(contender: &Contender, messages: usize, scale: Scale) -> Result<f64> {
    let (mut past, words) = (workload::history(messages, MESSAGE_BYTES), new_words());
    let oldest = past.first().map_or(words.clone(), Message::text);
    // The floor's file is written beforehand, and has to hold what tether's will.
    past.extend(contender.name.is_bare().then(|| Message::user(&*words)));
    let timed = async {
        let mut chat = contender.open(past).await?;
        scale.pause().await;
        let time = contender.site.time(text_reply(), &oldest, chat.say(&words)).await?;
        chat.close().await.map(|()| time)
    };
    blame(contender, patiently(timed).await)
}
