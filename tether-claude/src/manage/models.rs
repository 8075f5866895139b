//! The models that an account can use, as a report.

use std::fmt;

use serde::Serialize;
use tether_core::{Account, OfferedModel, Result};

use crate::Claude;
use crate::manage::table::{self, cell};

/// The models of one account: first those that the CLI offers, then the rest of its catalog.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Models {
    /// One for each name. Several names can mean the same model.
    pub models: Vec<OfferedModel>,
}

/// Lists the models. This starts the CLI once, and makes no model request.
pub async fn list(claude: &Claude, account: &Account) -> Result<Models> {
    claude.models(account).await.map(Models::from)
}

impl From<Vec<OfferedModel>> for Models {
    fn from(models: Vec<OfferedModel>) -> Self {
        Self { models }
    }
}

impl fmt::Display for Models {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tokens = |count: u64| match count {
            _ if count.is_multiple_of(1_000_000) => format!("{}M", count / 1_000_000),
            _ if count.is_multiple_of(1_000) => format!("{}k", count / 1_000),
            _ => count.to_string(),
        };
        let row = |model: &OfferedModel| {
            [
                model.name.clone(),
                cell(model.id.as_ref()),
                cell(model.context_window.map(tokens)),
                cell(model.max_output_tokens.map(tokens)),
                if model.needs_credits { "credits only" } else { "" }.into(),
                cell(model.effort_levels.as_ref().map(|levels| levels.join(" "))),
                cell(model.description.as_ref().or(model.display_name.as_ref())),
            ]
        };
        let header = ["NAME", "ID", "CONTEXT", "OUTPUT", "BILLING", "EFFORT", "DESCRIPTION"];
        table::write(f, header, self.models.iter().map(row))
    }
}
