//! The thinking, effort, output cap and options that a model is sent.
//!
//! Left to itself the CLI makes every model think, and bends a budget or a cap without a word. So
//! tether decides these fields as the API would read them, and has the CLI send them as they are.

use tether_core::model::Model;
use tether_core::{Effort, Error, Json, Notice, Options, Result, Setup, ThinkingMode};

use super::options::ignored;
use super::tools::Toolset;
use super::{fidelity, sampling};

/// The API refuses a smaller budget.
const MIN_BUDGET: u32 = 1024;
/// The CLI's output cap on the models that take a budget.
const DEFAULT_CAP: u32 = 32_000;
const EFFORT_MESSAGES_BETA: &str = "mid-conversation-output-config-2026-07-01";
const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

/// The options of a [`Setup`], fitted to one model.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Tuning {
    thinking: ThinkingMode,
    /// The effort that the API would use for this call.
    pub(crate) wanted_effort: Option<Effort>,
    /// The effort to ask of the CLI.
    pub(crate) effort: Option<Effort>,
    /// Whether the service would refuse a prefix with an effort message.
    pub(crate) has_fixed_effort: bool,
    max_tokens: Option<u32>,
    /// The `thinking` of the request. With `null` the CLI's flag decides.
    thinking_field: Json,
    options: Options,
    /// The betas that the CLI has to be started with.
    pub(crate) betas: Vec<String>,
    /// How thinking and the output cap differ from the setup.
    pub(crate) notices: Vec<Notice>,
    /// The options that are left out or altered.
    pub(crate) omissions: Vec<Notice>,
    refusal: Option<String>,
}

impl Tuning {
    /// Fits `setup` to the model called `name`. What is only a guess is left for the service to judge.
    ///
    /// The effort that is `configured` in the host's Claude settings takes the place of the model's
    /// default. `stated` is the one of the last effort message in the conversation.
    pub(crate) fn new(
        setup: &Setup,
        name: &str,
        configured: Option<Effort>,
        stated: Option<Effort>,
    ) -> Self {
        let model = &Model::of(name);
        let unasked =
            if model.thinks_by_default { ThinkingMode::Adaptive } else { ThinkingMode::Off };
        // Anthropic's advice for a model that cannot think only between tools is the lowest effort.
        let thinks_least = setup.thinking == Some(ThinkingMode::BetweenTools)
            && !(model.is_guess || model.takes_between_tools)
            && model.thinking_off_up_to.is_none();
        let default_effort = if thinks_least { Some(Effort::Low) } else { model.default_effort };
        let wanted_effort = setup.effort.or(configured).or(default_effort);
        let mut this = Self {
            thinking: setup.thinking.unwrap_or(unasked),
            wanted_effort,
            effort: wanted_effort,
            has_fixed_effort: false,
            max_tokens: setup.max_tokens,
            thinking_field: Json::NULL,
            options: setup.options.clone(),
            betas: setup.needed_betas().into_iter().map(str::to_owned).collect(),
            notices: Vec::new(),
            omissions: Vec::new(),
            refusal: None,
        };
        if !model.is_guess {
            this.fit_cap(model, name);
            this.thinking = this.fit_thinking(model, name);
            this.fit_effort(model, stated);
            let omissions = sampling::fit(&mut this.options, model, this.thinking, name);
            this.omissions = omissions.into_iter().map(ignored).collect();
            this.refusal = sampling::refusal(&this.options, model, this.thinking, name);
        }
        this.omissions.extend(fidelity::rounded_options(&this.options));
        this.thinking_field = this.thinking_field(setup, model);
        if this.thinking_field.get("block_binding").is_some() {
            this.betas.push(BINDING_BETA.into());
        }
        if model.takes_effort_messages && !model.binds_thinking {
            this.betas.push(EFFORT_MESSAGES_BETA.into());
        }
        this
    }

    /// Fails if the model cannot answer the call.
    pub(crate) fn check(&self) -> Result<()> {
        self.refusal.clone().map_or(Ok(()), |refusal| Err(Error::invalid(refusal)))
    }

    /// The fields that replace those of the CLI's request, as far as they hold no text of the host's.
    pub(crate) fn launch_body(&self) -> Json {
        Json::NULL.with("thinking", self.thinking_field.clone()).with("max_tokens", self.max_tokens)
    }

    /// `base` with the other fields that replace those of the CLI's request.
    pub(crate) fn body(&self, base: Json, tools: &Toolset) -> Json {
        let body = self.options.onto(base);
        let body = body.with("tools", tools.exact_list().or(body.get("tools")).cloned());
        let body = body.with("tool_choice", tools.choice(&body["tool_choice"]));
        if self.hides_temperature() && body.get("context_management").is_none() {
            // The CLI's own is an edit of thinking, which the API refuses with thinking off.
            let fields = body.fields().map(|(key, value)| (key, value.clone()));
            return Json::object(fields.chain([("context_management", Json::NULL)]));
        }
        body
    }

    /// Whether a CLI that was started for `launched` can be told of this.
    pub(crate) fn suits(&self, launched: &Self) -> bool {
        self.thinking_flag() == launched.thinking_flag() && self.betas == launched.betas
    }

    /// Whether a CLI that was started with `other` sends the same.
    pub(crate) fn sends_as(&self, other: &Self) -> bool {
        self.suits(other)
            && (self.effort, self.launch_body(), &self.options)
                == (other.effort, other.launch_body(), &other.options)
    }

    /// The flag that makes the rest of the CLI's request agree with the thinking.
    pub(crate) fn thinking_flag(&self) -> (&'static str, String) {
        match self.thinking {
            ThinkingMode::Off if !self.hides_temperature() => ("thinking", "disabled".into()),
            // The body has the real budget.
            ThinkingMode::Budget(_) => ("max-thinking-tokens", MIN_BUDGET.to_string()),
            _ => ("thinking", "adaptive".into()),
        }
    }

    /// A CLI that knows that thinking is off sends a `temperature`, beside which the API takes no `top_p`.
    fn hides_temperature(&self) -> bool {
        self.thinking == ThinkingMode::Off
            && !self.options["top_p"].is_null()
            && self.options["temperature"].is_null()
    }

    fn thinking_field(&mut self, setup: &Setup, model: &Model) -> Json {
        let binding = self.options.remove("thinking.block_binding");
        let is_off_anyway =
            !model.thinks_by_default && (!model.is_guess || setup.thinking.is_none());
        match self.thinking {
            // The CLI's flag is enough here. It does not stop every model that thinks by default.
            ThinkingMode::Off if is_off_anyway && !self.hides_temperature() => Json::NULL,
            // These take no other field.
            mode @ (ThinkingMode::Off | ThinkingMode::BetweenTools) => {
                if mode == ThinkingMode::BetweenTools
                    && (binding.is_some() || setup.thinking_display.is_some())
                {
                    self.tell(
                        "Thinking between tools takes no `display` and no `block_binding`.".into(),
                    );
                }
                mode.into()
            }
            mode => {
                // Without this the service refuses the request, and the CLI then drops all thinking.
                let dropping = Json::NULL.with("prefix_mismatch_behavior", "drop_block");
                let dropping = model.binds_thinking.then_some(dropping);
                Json::from(mode)
                    .with("display", setup.thinking_display.map(|display| display.as_str()))
                    .with("block_binding", binding.or(dropping))
            }
        }
    }

    fn fit_effort(&mut self, model: &Model, stated: Option<Effort>) {
        let highest = match self.thinking {
            ThinkingMode::Off => model.thinking_off_up_to,
            ThinkingMode::BetweenTools => Some(Effort::High),
            _ => return,
        };
        self.has_fixed_effort = model.binds_thinking;
        let effort = stated.filter(|_| self.has_fixed_effort).or(self.effort);
        self.effort = effort.min(highest);
    }

    fn fit_cap(&mut self, model: &Model, name: &str) {
        let most = model.output_cap;
        if self.max_tokens > Some(most) {
            self.max_tokens = Some(most);
            self.tell(format!("The output cap is lowered to {most}, the most that {name} takes."));
        }
    }

    fn fit_thinking(&mut self, model: &Model, name: &str) -> ThinkingMode {
        use ThinkingMode::{Adaptive, BetweenTools, Budget, Off};
        let room = self.max_tokens.unwrap_or(DEFAULT_CAP) - 1;
        let always_thinks = model.thinking_off_up_to.is_none();
        let (fitted, change) = match self.thinking {
            BetweenTools if model.takes_between_tools => return BetweenTools,
            BetweenTools => (
                if always_thinks { Adaptive } else { Off },
                format!(
                    "{name} cannot think only between tools, so it thinks as little as it can."
                ),
            ),
            Off if always_thinks => (Adaptive, format!("Thinking cannot be turned off on {name}.")),
            Off => return Off,
            _ if !model.can_think() => (Off, format!("{name} cannot think.")),
            Budget(_) if !model.takes_budget => (
                Adaptive,
                format!("The thinking budget has no effect: {name} sets its own. Use effort."),
            ),
            Adaptive if model.takes_adaptive => return Adaptive,
            _ if room < MIN_BUDGET => (
                Off,
                format!("Thinking is off: {name} needs an output cap above {MIN_BUDGET} for it."),
            ),
            Budget(tokens) if (MIN_BUDGET..=room).contains(&tokens) => return Budget(tokens),
            Budget(tokens) => {
                let tokens = tokens.clamp(MIN_BUDGET, room);
                let rule = format!("at least {MIN_BUDGET}, and below the output cap");
                (Budget(tokens), format!("The thinking budget is {tokens}: it has to be {rule}."))
            }
            _ => (
                Budget(room),
                format!("{name} has no adaptive thinking, so it gets a budget of {room}."),
            ),
        };
        self.tell(change);
        fitted
    }

    fn tell(&mut self, message: String) {
        self.notices.push(ignored(message));
    }
}
