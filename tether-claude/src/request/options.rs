//! The options of a request that Claude Code would pass over in silence.

use tether_core::{Effort, Event, Notice, NoticeKind, Setup, ThinkingMode};

/// How the CLI really runs a model.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Applied<'a> {
    /// The effort level, if the model has any.
    pub effort: Option<&'a str>,
    /// Whether the model sets its own thinking budget.
    pub is_adaptive: bool,
    /// Whether it thinks even when told not to.
    pub always_thinks: bool,
}

impl Applied<'_> {
    /// A notice for each option of `setup` that has no effect on `model`.
    pub fn notices(&self, setup: &Setup, model: &str) -> Vec<Notice> {
        let mut notices = Vec::from_iter(effort_notice(setup.effort, self.effort, model));
        match setup.thinking {
            Some(ThinkingMode::Off) if self.always_thinks => notices.push(always_thinks(model)),
            Some(ThinkingMode::Budget(_)) if self.is_adaptive => notices.push(ignored(format!(
                "The thinking budget has no effect: {model} sets its own. Use effort."
            ))),
            _ => {}
        }
        notices
    }
}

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
pub fn unwanted_thinking(event: &Event, setup: &Setup, model: &str) -> Option<Notice> {
    let thinks = matches!(event, Event::BlockStart { block, .. } if block.is_thinking());
    (thinks && setup.thinking == Some(ThinkingMode::Off)).then(|| always_thinks(model))
}

fn always_thinks(model: &str) -> Notice {
    ignored(format!("Thinking cannot be turned off on {model}."))
}

pub(super) fn ignored(message: String) -> Notice {
    Notice::new(NoticeKind::OptionIgnored, message)
}
