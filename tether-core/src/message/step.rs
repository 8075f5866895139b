//! The runs of a model that one reply is billed for.

use std::sync::Arc;

use crate::model::Model;
use crate::{Json, Usage};

/// One run of a model within a reply. Most replies are one step, and a compaction or an advisor adds another.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The service's word for it, such as `message`, `compaction` or `advisor_message`.
    pub kind: Arc<str>,
    /// The model that it ran on, and is billed at.
    pub model: Arc<str>,
    /// Its tokens.
    pub usage: Usage,
}

impl Step {
    const MESSAGE: &str = "message";

    /// The steps of a reply of `model`, whose usage has these figures and `extra` fields.
    pub(crate) fn all(model: &Arc<str>, usage: Usage, extra: &Json) -> Vec<Self> {
        let listed = extra["iterations"].as_array().unwrap_or_default().iter().map(|step| Self {
            kind: step.str("type").unwrap_or(Self::MESSAGE).into(),
            model: step["model"].as_shared_str().unwrap_or(model).clone(),
            usage: step.clone().into(),
        });
        let mut steps = Vec::from_iter(listed);
        // The top-level figures stand for the reply's own steps, and leave the others out.
        if !steps.iter().any(|step| matches!(&*step.kind, Self::MESSAGE | "fallback_message")) {
            steps.push(Self { kind: Self::MESSAGE.into(), model: model.clone(), usage });
        }
        steps
    }

    /// What it would cost at the API's list prices, if its model has one.
    pub fn cost_usd(&self) -> Option<f64> {
        Some(Model::of(&self.model).list_price()?.of_request(self.usage))
    }
}
