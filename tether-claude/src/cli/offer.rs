//! The models that an account can use, as Claude Code and its catalog report them.
//!
//! tether has no list of its own, so a new model needs no release.

mod catalog;

use tether_core::model::{window, without_suffix};
use tether_core::{Account, Json, OfferedModel, Result};

use crate::Claude;
use crate::cli::Greeting;
use crate::cli::claude::unblock;
use crate::stream::wire::Control;

impl Claude {
    /// First the models that the CLI offers, then the rest of its catalog. This starts the CLI once, and
    /// makes no model request.
    pub async fn models(&self, account: &Account) -> Result<Vec<OfferedModel>> {
        let greeting =
            self.inquire("list its models", account, Control::Initialize { host: None }).await?;
        let entries = greeting.get("models").and_then(Json::as_array).unwrap_or_default();
        let mut models: Vec<_> = entries.iter().filter_map(offered).collect();

        // The catalog has a model's largest window, which may need credits.
        for model in &mut models {
            let named = model.id.as_ref().unwrap_or(&model.name);
            model.context_window = Some(window(named, plain_id(model)));
        }

        let profile = self.profile(account);
        for listed in
            unblock(move || Ok(profile.as_deref().map(catalog::read))).await?.unwrap_or_default()
        {
            let mut is_offered = false;
            for model in models.iter_mut().filter(|model| plain_id(model) == listed.name) {
                (model.max_output_tokens, is_offered) = (listed.max_output_tokens, true);
            }
            models.extend((!is_offered).then_some(listed));
        }
        let greeting: Greeting = greeting.decode().unwrap_or_default();
        for model in &mut models {
            model.needs_credits = greeting.needs_credits(plain_id(model));
        }
        Ok(models)
    }
}

fn offered(entry: &Json) -> Option<OfferedModel> {
    let text = |key| entry.str(key).map(str::to_owned);
    let flag = |key| entry.get(key).and_then(Json::as_bool);
    let mut model = OfferedModel::default();
    model.name = text("value")?;
    model.id = text("resolvedModel");
    model.display_name = text("displayName");
    model.description = text("description");
    model.effort_levels = entry.get("supportedEffortLevels").and_then(|list| list.decode().ok());
    model.adaptive_thinking = flag("supportsAdaptiveThinking");
    model.thinking_off = flag("supportsThinkingOff");
    Some(model)
}

/// The id without a suffix such as `[1m]`.
fn plain_id(model: &OfferedModel) -> &str {
    without_suffix(model.id.as_ref().unwrap_or(&model.name))
}
