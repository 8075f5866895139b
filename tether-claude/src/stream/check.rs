//! Whether a CLI that has started is the one that its import was written for. This blocks.

use tether_core::Result;
use tether_core::model::without_suffix;

use super::machine::Machine;
use super::session::Checked;
use crate::cli::Policy;
use crate::import::{Import, transcript};
use crate::process::owner::protocol;

/// Fails if the process must make no request.
pub(super) async fn started(import: &mut Import, machine: &Machine) -> Result<Checked> {
    let (said, settings) = (machine.introduction(), machine.settings());
    if let Some(version) = said.version.clone()
        && !import.claude.confirm_version(&import.cli, version).await?
    {
        return Ok(Checked::OtherVersion);
    }
    let policy = settings.map(Policy::read).unwrap_or_default();
    import.claude.check_payer(&import.launch.account, &said.greeting, &policy)?;
    import.disclose_policy(&policy);
    if !said.context.holds_attachment(transcript::START) {
        return Err(protocol("has read only a part of the history"));
    }

    import.fit.report_window(*said.context.raw_max_tokens);
    let model = settings.and_then(|settings| settings.applied.model.as_deref());
    let is_right = model.is_none_or(|model| import.confirm(without_suffix(model)));
    import.fit.check_media(&import.launch.history)?;
    import.launch.reporter.set_needs_credits(said.greeting.needs_credits(&import.fit.model));
    // No call waits for the reply to a rehearsal of the opening, so the brake has to be known to hold.
    let lacks_opening = import.lacks_opening() && !import.cli.is_untested();
    Ok(Checked::Runs { fit: import.fit.clone().into(), is_right, lacks_opening })
}
