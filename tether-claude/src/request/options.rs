//! The options of a request that Claude Code would pass over in silence.

use tether_core::{Effort, Event, Notice, NoticeKind, Setup, ThinkingMode};

/// The notice for a request that was to have the effort `wanted`, and has `level`.
pub(crate) fn effort_notice(
    wanted: Option<Effort>,
    level: Option<&str>,
    model: &str,
) -> Option<Notice> {
    let wanted = wanted.filter(|wanted| Some(wanted.as_str()) != level)?;
    let instead = match level {
        Some(level) => format!("runs this call at `{level}`"),
        None => "has no effort levels".into(),
    };
    Some(ignored(format!("Effort `{wanted}` has no effect: {model} {instead}.")))
}

/// The notice for an event in which `model` starts to think, although `setup` says not to.
pub(crate) fn unwanted_thinking(event: &Event, setup: &Setup, model: &str) -> Option<Notice> {
    let thinks = matches!(event, Event::BlockStart { block, .. } if block.is_thinking());
    (thinks && setup.thinking == Some(ThinkingMode::Off))
        .then(|| ignored(format!("Thinking cannot be turned off on {model}.")))
}

pub(super) fn ignored(message: String) -> Notice {
    Notice::new(NoticeKind::OptionIgnored, message)
}
