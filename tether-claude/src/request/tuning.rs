//! The thinking, effort and output cap that a model is sent.
//!
//! Left to itself the CLI makes every model think, and bends a budget or a cap without a word. So
//! tether decides these fields as the API would read them, and has the CLI send them as they are.

use serde_json::{Map, Value, json};
use tether_core::{Effort, Notice, NoticeKind, Setup, ThinkingMode};

use crate::request::generation::Generation;

/// The API refuses a smaller budget.
const MIN_BUDGET: u32 = 1024;
/// The CLI's output cap on the models that take a budget.
const DEFAULT_CAP: u32 = 32_000;
const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

/// The options of a [`Setup`], fitted to one model.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Tuning {
    thinking: ThinkingMode,
    pub(crate) effort: Option<Effort>,
    pub(crate) max_tokens: Option<u32>,
    /// Fields that replace those of the CLI's request.
    pub(crate) body: Map<String, Value>,
    /// The beta that those fields need.
    pub(crate) beta: Option<&'static str>,
    /// What differs from the setup, but for the effort.
    pub(crate) notices: Vec<Notice>,
}

impl Tuning {
    pub(crate) fn new(setup: &Setup, model: &str) -> Self {
        let generation = Generation::of(model);
        let mut this = Self {
            thinking: setup.thinking.unwrap_or(ThinkingMode::Off),
            effort: None,
            max_tokens: setup.max_tokens,
            body: Map::new(),
            beta: None,
            notices: Vec::new(),
        };
        if let Some(generation) = generation {
            this.fit_cap(generation, model);
            this.thinking = this.fit_thinking(setup.thinking, generation, model);
        }
        this.effort = this.fit_effort(setup.effort, model);

        let mut thinking = match this.thinking {
            // The CLI's flag gives `disabled`, or no field where the model is unknown to it.
            ThinkingMode::Off => Value::Null,
            ThinkingMode::Budget(tokens) => json!({ "type": "enabled", "budget_tokens": tokens }),
            _ => json!({ "type": "adaptive" }),
        };
        if let Some(display) = setup.thinking_display.filter(|_| thinking.is_object()) {
            thinking["display"] = json!(display);
        }
        if generation.is_some_and(Generation::binds_thinking) {
            // Without this the service refuses the request, and the CLI then drops all thinking.
            thinking["block_binding"] = json!({ "prefix_mismatch_behavior": "drop_block" });
            this.beta = Some(BINDING_BETA);
        }
        let fields = [("thinking", thinking), ("max_tokens", json!(this.max_tokens))];
        let set = fields.into_iter().filter(|(_, value)| !value.is_null());
        this.body = set.map(|(key, value)| (key.to_owned(), value)).collect();
        this
    }

    /// Whether a CLI that was started with `other` sends the same.
    pub(crate) fn sends_as(&self, other: &Self) -> bool {
        (self.thinking, self.effort, &self.body) == (other.thinking, other.effort, &other.body)
    }

    /// The flag that makes the rest of the CLI's request agree with the thinking.
    pub(crate) fn thinking_flag(&self) -> (&'static str, String) {
        match self.thinking {
            ThinkingMode::Off => ("thinking", "disabled".into()),
            ThinkingMode::Budget(tokens) => ("max-thinking-tokens", tokens.to_string()),
            _ => ("thinking", "adaptive".into()),
        }
    }

    /// The effort to ask of the CLI, for a call that wants `effort`.
    pub(crate) fn fit_effort(&self, effort: Option<Effort>, model: &str) -> Option<Effort> {
        let Some(generation) = Generation::of(model) else { return effort };
        let highest = match self.thinking {
            ThinkingMode::Off => generation.highest_effort_without_thinking(),
            _ => Effort::Max,
        };
        effort.or(generation.default_effort()).map(|effort| effort.min(highest))
    }

    fn fit_cap(&mut self, generation: Generation, model: &str) {
        let most = generation.output_cap();
        if self.max_tokens > Some(most) {
            self.max_tokens = Some(most);
            self.tell(format!("The output cap is lowered to {most}, the most that {model} takes."));
        }
    }

    fn fit_thinking(
        &mut self,
        wanted: Option<ThinkingMode>,
        generation: Generation,
        model: &str,
    ) -> ThinkingMode {
        use ThinkingMode::{Adaptive, Budget, Off};
        let room = self.max_tokens.unwrap_or(DEFAULT_CAP) - 1;
        let (fitted, change) = match wanted {
            None if generation.thinks_by_default() => return Adaptive,
            Some(Off) if generation.always_thinks() => {
                (Adaptive, format!("Thinking cannot be turned off on {model}."))
            }
            None | Some(Off) => return Off,
            Some(_) if !generation.can_think() => (Off, format!("{model} cannot think.")),
            Some(Budget(_)) if !generation.takes_budget() => (
                Adaptive,
                format!("The thinking budget has no effect: {model} sets its own. Use effort."),
            ),
            Some(Adaptive) if generation.takes_adaptive() => return Adaptive,
            Some(_) if room < MIN_BUDGET => (
                Off,
                format!("Thinking is off: {model} needs an output cap above {MIN_BUDGET} for it."),
            ),
            Some(Budget(tokens)) if (MIN_BUDGET..=room).contains(&tokens) => return Budget(tokens),
            Some(Budget(tokens)) => {
                let tokens = tokens.clamp(MIN_BUDGET, room);
                let rule = format!("at least {MIN_BUDGET}, and below the output cap");
                (Budget(tokens), format!("The thinking budget is {tokens}: it has to be {rule}."))
            }
            Some(_) => (
                Budget(room),
                format!("{model} has no adaptive thinking, so it gets a budget of {room}."),
            ),
        };
        self.tell(change);
        fitted
    }

    fn tell(&mut self, message: String) {
        self.notices.push(Notice::new(NoticeKind::OptionIgnored, message));
    }
}
