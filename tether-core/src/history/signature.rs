//! What a process must have been launched with to serve a call.

use crate::backend::Identity;
use crate::history::prefix::{Digest, PrefixHasher};
use crate::{Account, Cause, Json, Setup, Tool};

/// A digest for each input of a launch, beside the cause that its change gives an import.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Signature([(Cause, Digest); 10]);

impl Signature {
    /// The inputs are destructured, so that a new field cannot be forgotten here.
    pub fn new(setup: &Setup, account: &Account, identity: &Identity) -> Self {
        let Setup {
            model,
            system,
            tools,
            thinking,
            thinking_display,
            effort,
            max_tokens,
            options,
            betas: _,
            working_dir,
        } = setup;
        let Account { name, profile } = account;
        let Identity { backend, version, configuration } = identity;
        let text = |text: &str| Digest::of([text.as_bytes()]);
        Self([
            (Cause::AccountChanged, text(&format!("{name:?} {profile:?}"))),
            (
                Cause::BackendChanged,
                text(&format!("{backend:?} {version:?} {configuration} {working_dir:?}")),
            ),
            (Cause::ModelChanged, text(model)),
            (Cause::ToolsChanged, digest_of(tools)),
            (Cause::SystemChanged, text(system)),
            (Cause::ThinkingChanged, text(&format!("{thinking:?} {thinking_display:?}"))),
            (Cause::EffortChanged, text(&format!("{effort:?}"))),
            (Cause::MaxTokensChanged, text(&format!("{max_tokens:?}"))),
            (Cause::OptionsChanged, text(&options.onto(Json::NULL).to_string())),
            (Cause::BetasChanged, Digest::of(setup.needed_betas().into_iter().map(str::as_bytes))),
        ])
    }

    /// Leaves out the inputs that a live process can be told for each call.
    pub(crate) fn ignore_options(&mut self) {
        let told = [Cause::EffortChanged, Cause::MaxTokensChanged, Cause::OptionsChanged];
        for (_, digest) in self.0.iter_mut().filter(|(input, _)| told.contains(input)) {
            *digest = Digest::of([]);
        }
    }

    /// Whether a standby that was launched with this can take the place of a launch with `other`.
    pub(crate) fn stands_in_for(&self, other: &Self) -> bool {
        let is_given_late = |input| matches!(input, Cause::ToolsChanged | Cause::SystemChanged);
        self.0.iter().zip(&other.0).all(|(own, other)| own == other || is_given_late(own.0))
    }

    /// The digest of the input whose change has this cause.
    pub(crate) fn digest(&self, cause: Cause) -> Option<Digest> {
        self.0.iter().find(|(input, _)| *input == cause).map(|(_, digest)| *digest)
    }

    /// The first input that differs, if any does.
    pub fn difference(&self, other: &Self) -> Option<Cause> {
        self.0.iter().zip(&other.0).find(|(own, other)| own != other).map(|((cause, _), _)| *cause)
    }
}

/// Claude Code sorts the tools by name, so their order is not content. The order within a schema is:
/// the model writes properties in that order.
fn digest_of(tools: &[Tool]) -> Digest {
    let mut sorted: Vec<_> = tools.iter().collect();
    sorted.sort_by_key(|tool| &tool.name);
    let mut hasher = PrefixHasher::default();
    for Tool { name, description, input_schema, extra } in sorted {
        hasher.bytes(name.as_bytes());
        hasher.bytes(description.as_bytes());
        hasher.bytes(input_schema.to_string().as_bytes());
        hasher.bytes(extra.to_string().as_bytes());
    }
    hasher.digest()
}
