//! What core changes in a setup before any backend sees it.

use crate::backend::History;
use crate::engine::worker::Launcher;
use crate::message::tool;
use crate::{Notice, NoticeKind, Remedy, Result, Setup};

/// Returns a notice for each change that the host has not asked for.
pub(super) fn adjust(
    setup: &mut Setup,
    history: &History,
    launcher: &Launcher,
) -> Result<Vec<Notice>> {
    let mut notices = tool::relax(&mut setup.tools);
    setup.effort = history.effort().or(setup.effort);

    let directives = history.directives(&setup.tools)?;
    let mut offered = setup.tools.clone();
    directives.iter().for_each(|directive| directive.apply_tools(&mut offered));
    setup.options.check_choice(&offered)?;
    if !directives.is_empty() && !launcher.backend.capabilities().directives {
        directives.iter().for_each(|directive| directive.apply_texts(setup));
        setup.tools = offered;
        let message = "This backend takes no system messages, so they change the prompt and the \
                       tools instead. Each new one loses the prompt cache.";
        notices.push(Notice::new(NoticeKind::InputAdjusted, message));
    }

    if setup.options["speed"].as_str() == Some("fast") && !launcher.guard.policy.allow_overage {
        setup.options.remove("speed");
        let message = "`speed` has no effect: a plan bills fast mode to usage credits, and overage \
                       is not allowed.";
        notices.push(
            Notice::new(NoticeKind::OptionIgnored, message).with_remedy(Remedy::AllowOverage),
        );
    }
    Ok(notices)
}
