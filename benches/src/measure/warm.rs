//! Calls on a live process.

use tether_backend_sdk::SDK_VERSION;
use tether_testkit::tools;

use super::{Scale, blame, order, turn};
use crate::chat::Chat;
use crate::contender::{Contender, Name, Need};
use crate::report::{Measure, Table};
use crate::site::patiently;
use crate::workload::{self, MESSAGE_BYTES, call_reply, new_words, text_reply};
use crate::{Result, system};

/// Turns that are not timed: the CLI is still compiling itself.
const WARM_UP: usize = 2;

pub(crate) async fn run(contenders: &[&Contender], scale: Scale) -> Result<Vec<Table>> {
    // On a live process the baseline is the print backend.
    let contenders: Vec<_> = contenders.iter().filter(|c| c.name != Name::LabelledText).collect();
    let mut times = Table::timing(Table::WARM, Name::Floor);
    let mut memory = Table::new("Memory of a conversation's processes", "MB");

    for round in 0..scale.processes {
        let sizes = [(0, Need::Nothing), (scale.long_history, Need::Import)];
        for (messages, need) in sizes {
            eprintln!("         process {} of {}, {messages} messages", round + 1, scale.processes);
            let (turn_row, handoff_row, memory_row) = match need {
                Need::Import => (Measure::LongTurn, Measure::LongHandoff, Measure::LongMemory),
                _ => (Measure::Turn, Measure::Handoff, Measure::Memory),
            };
            let mut chats = Vec::new();
            for &&contender in &contenders {
                if let Some(reason) = contender.name.lacks(need) {
                    times.cannot(turn_row, contender.name, reason);
                    times.cannot(handoff_row, contender.name, reason);
                    memory.cannot(memory_row, contender.name, reason);
                    continue;
                }
                chats.push((contender, warmed_up(contender, messages).await?));
            }
            for step in 0..scale.turns {
                for index in order(chats.len(), step + round) {
                    let (contender, chat) = &mut chats[index];
                    scale.pause().await;
                    times.add(turn_row, contender.name, turn(contender, &mut **chat).await?);
                    if need == Need::Nothing {
                        let at_once = turn(contender, &mut **chat).await?;
                        times.add(Measure::TurnAtOnce, contender.name, at_once);
                    }
                    match contender.name.lacks(Need::Tool) {
                        Some(reason) => times.cannot(handoff_row, contender.name, reason),
                        None => {
                            let time = handoff(contender, &mut **chat, scale).await;
                            times.add(handoff_row, contender.name, blame(contender, time)?);
                        }
                    }
                }
            }
            for (contender, mut chat) in chats {
                memory.add(memory_row, contender.name, resident(contender));
                if contender.name == Name::Sdk {
                    let sdk = tools::agent_sdk(SDK_VERSION)
                        .join("node_modules/@anthropic-ai/claude-agent-sdk");
                    memory.add(
                        Measure::SharedMemory,
                        Name::Sdk,
                        system::megabytes_in(&sdk.canonicalize()?),
                    );
                }
                blame(contender, patiently(chat.close()).await)?;
            }
        }
    }
    Ok(vec![times, memory])
}

/// Pi runs its own tools and keeps its own history, so only its turns are timed.
pub(crate) async fn in_pi(contenders: &[&Contender], scale: Scale) -> Result<Vec<Table>> {
    let mut times = Table::timing(Table::PI, Name::PiClaudeBridge);
    let mut memory = Table::new("Memory of Pi and its processes, between turns", "MB");
    let mut chats = Vec::new();
    for &contender in contenders {
        chats.push((contender, warmed_up(contender, 0).await?));
    }
    for step in 0..scale.processes * scale.turns {
        for index in order(chats.len(), step) {
            let (contender, chat) = &mut chats[index];
            scale.pause().await;
            times.add(Measure::FollowUp, contender.name, turn(contender, &mut **chat).await?);
        }
    }
    scale.typing().await;
    for (contender, mut chat) in chats {
        memory.add(Measure::Memory, contender.name, resident(contender));
        blame(contender, patiently(chat.close()).await)?;
    }
    Ok(vec![times, memory])
}

async fn warmed_up(contender: &Contender, messages: usize) -> Result<Box<dyn Chat + '_>> {
    let opened = patiently(contender.open(workload::history(messages, MESSAGE_BYTES))).await;
    let mut chat = blame(contender, opened)?;
    for _ in 0..WARM_UP {
        turn(contender, &mut *chat).await?;
    }
    Ok(chat)
}

/// Times the call that brings a tool's result. The tool takes as long as the pause.
async fn handoff(contender: &Contender, chat: &mut dyn Chat, scale: Scale) -> Result<f64> {
    let (words, result) = (new_words(), new_words());
    contender.site.time(call_reply(), &words, chat.say(&words)).await?;
    scale.pause().await;
    contender.site.time(text_reply(), &result, chat.answer(&result)).await
}

fn resident(contender: &Contender) -> f64 {
    system::megabytes_in(contender.site.sandbox.work())
}
