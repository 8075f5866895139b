//! What core changes in a setup before any backend sees it.

use crate::backend::History;
use crate::engine::worker::Launcher;
use crate::message::tool;
use crate::{Error, Json, Notice, NoticeKind, Options, Remedy, Result, Setup};

/// Returns a notice for each change that the host has not asked for.
pub(super) fn adjust(
    setup: &mut Setup,
    history: &History,
    launcher: &Launcher,
) -> Result<Vec<Notice>> {
    let mut notices = tool::relax(&mut setup.tools);
    setup.effort = history.effort.or(setup.effort);

    let sends_everything = launcher.backend.capabilities().sends_everything;
    let directives = history.directives(&setup.tools)?;
    let mut offered = setup.tools.clone();
    directives.iter().for_each(|directive| directive.apply_tools(&mut offered));
    setup.options.check_choice(&offered)?;
    if !directives.is_empty() && !sends_everything {
        directives.iter().for_each(|directive| directive.apply_texts(setup));
        setup.tools = offered;
        let message = "This backend takes no system messages, so they change the prompt and the \
                       tools instead. Each new one loses the prompt cache.";
        notices.push(Notice::new(NoticeKind::InputAdjusted, message));
    }

    if !sends_everything {
        notices.extend(leave_fields_out(setup)?);
    }

    if setup.options["speed"].as_str() == Some("fast") && !launcher.guard.policy().allow_overage {
        setup.options.remove("speed");
        let message = "`speed` has no effect: a plan bills fast mode to usage credits, and overage \
                       is not allowed.";
        notices.push(
            Notice::new(NoticeKind::OptionIgnored, message).with_remedy(Remedy::AllowOverage),
        );
    }
    Ok(notices)
}

/// For a backend that sends only the prompt, plain tools, thinking, effort and the output cap.
fn leave_fields_out(setup: &mut Setup) -> Result<Vec<Notice>> {
    let essential = Options::ESSENTIAL.into_iter().find(|name| !setup.options[name].is_null());
    if let Some(name) = essential.or_else(|| setup.tools.iter().find_map(|tool| tool.kind())) {
        return Err(Error::invalid(format!("this backend cannot send `{name}`; leave it out")));
    }
    let options = std::mem::take(&mut setup.options);
    let mut names: Vec<_> = options.iter().map(|(name, _)| name.to_owned()).collect();
    names.extend((!std::mem::take(&mut setup.betas).is_empty()).then(|| "betas".into()));
    for tool in &mut setup.tools {
        let extra = std::mem::replace(&mut tool.extra, Json::NULL);
        names.extend(extra.fields().map(|(name, _)| format!("tools[].{name}")));
    }
    let message = |name| format!("`{name}` has no effect: this backend cannot send it.");
    Ok(names.iter().map(|name| Notice::new(NoticeKind::OptionIgnored, message(name))).collect())
}
