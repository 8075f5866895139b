//! Counting the tokens of a request, which the CLI has the service do with no model request.

use tether_core::Result;
use tether_core::backend::Launch;

use crate::cli::Mode;
use crate::cli::claude::unblock;
use crate::import::Import;
use crate::process::owner::protocol;
use crate::stream::wire::{Control, Host};
use crate::{Claude, stream};

impl Claude {
    /// About how many tokens the input of a request from `launch` has.
    pub async fn count_tokens(&self, launch: Launch) -> Result<u64> {
        let (claude, cli) = (self.clone(), self.locate().await?);
        let prepare = move || {
            let import = Import::write(None, &claude, ("count", Mode::Print), cli, launch, None)?;
            let mut command = import.command(&import.cli.path, &[stream::LOG_OF_ERRORS])?;
            let settings = import.settings_file(&command)?;
            command.arg("--debug-to-stderr").arg("--settings").arg(settings);
            Ok((import, command))
        };
        let (import, mut command) = unblock(prepare).await?;
        command.args(["--model", &import.launch.setup.model]);
        command
            .args(["--resume-session-at", &import.files.last_entry().to_string(), "--resume"])
            .arg(&import.files.transcript);

        // The CLI leaves tools out of what it has counted, so they are counted as a part of the prompt.
        let setup = &import.fit.setup;
        let tools = String::from_iter(setup.tools.iter().map(|tool| tool.definition().to_string()));
        let host = Host {
            sdk_mcp_servers: Vec::new(),
            system_prompt: [format!("{tools}{}", setup.system).into()],
            system_prompt_snapshot: false,
        };
        let requests =
            [Control::Initialize { host: Some(host) }, Control::GetContextUsage { detail: "full" }];
        // The import holds the files, and the reporter that shutdown waits for.
        let account = import.launch.account.clone();
        let usage = self.ask("count tokens", command, &account, requests, import).await?;
        usage["totalTokens"].as_u64().ok_or_else(|| protocol("gave no count of tokens"))
    }
}
