//! `tether demo`: the agent on the real Claude Code, against a stand-in for the service.

mod script;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anstyle::Style;
use tether_claude::install::OwnCli;
use tether_claude::{CEILING, Claude, Cli, Config};
use tether_core::{Error, ErrorKind, Result, Tether};
use tether_frontend::advice::Advice;
use tether_frontend::install::qualify;
use tether_frontend::options::{Installation, Options};
use tether_frontend::terminal::{self, BOLD, DIM, WARNING, interruptible, terminable};
use tether_testkit::sandbox::{PASSED, Sandbox};
use tether_testkit::upstream::Upstream;

use self::script::Scene;
use crate::agent::{Agent, Screen};
use crate::console::Console;

const EXAMPLES: &str = "\
Examples:
  tether demo
  tether demo --claude ./node_modules/.bin/claude

Without a usable Claude Code, it installs the tested one into tether's own folder with npm.";

const MODEL: &str = "claude-sonnet-5-5";

/// The time between two words, for a person who watches.
const PACE: Duration = Duration::from_millis(25);

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    installation: Installation,
}

pub(crate) async fn run(Args { installation }: Args, advice: Advice) -> Result<()> {
    let mut demo = None;
    let show = async {
        demo.insert(interruptible(Demo::set_up(installation, advice)).await?).show().await
    };
    let outcome = terminable(show).await;
    if let Some(demo) = demo {
        demo.tether.shutdown().await;
    }
    outcome
}

struct Demo {
    agent: Agent,
    tether: Tether,
    options: Options,
    config: Config,
    upstream: Upstream,
    pace: Duration,
    _sandbox: Sandbox,
}

impl Demo {
    async fn set_up(installation: Installation, advice: Advice) -> Result<Self> {
        let scratch = Sandbox::new().and_then(script::with_project);
        let sandbox = scratch.map_err(|error| Error::io("make a scratch folder", error))?;
        let upstream = Upstream::start().await;
        let upstream = upstream.map_err(|error| Error::io("listen on loopback", error))?;
        // The conversation is shorter than the shortest prefix that the service would cache.
        upstream.set_cache_minimum(1);

        let mut screen = Screen::joined(advice);
        let environment = environment(&sandbox, &upstream);
        let sealed = installation.config().environment(environment).pass_env(PASSED);
        let cli = find_or_install(&installation, &sealed, &mut screen).await?;
        screen.aside(
            BOLD,
            &format!("A small agent, with Claude Code {} as its model", cli.version),
        )?;
        screen.aside(WARNING, script::DISCLAIMER)?;

        // With a home of its own, nothing reaches the user's ledger or overage guard.
        let config = sealed.claude(cli.path).home(sandbox.data()).working_dir(sandbox.work());
        let mut options = Options::on(installation);
        options.access.account = Some(tether_core::Account::DEFAULT_NAME.into());
        let tether = options.tether_with(config.clone())?;
        let agent = Agent::new(MODEL, sandbox.work().into(), options.clone(), screen);
        let pace = if io::stdout().is_terminal() { PACE } else { Duration::ZERO };
        Ok(Self { agent, tether, options, config, upstream, pace, _sandbox: sandbox })
    }

    async fn show(&mut self) -> Result<()> {
        interruptible(self.play()).await?;
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            return self.agent.screen.aside(Style::new(), script::NEXT_STEPS);
        }
        let pace = self.pace;
        self.upstream.respond_with(move |request| script::improvise(request).pace(pace));
        self.agent.screen.aside(BOLD, "\nYour turn: type anything, and watch the route")?;
        self.agent.converse(&self.tether, None).await?;
        self.agent.screen.aside(Style::new(), script::NEXT_STEPS)
    }

    async fn play(&mut self) -> Result<()> {
        for (number, scene) in (1..).zip(script::scenes()) {
            let Scene { title, caption, restarts, prompt, responses } = scene;
            self.agent.screen.aside(BOLD, &format!("\n{number}. {title}"))?;
            self.agent.screen.aside(DIM, caption)?;
            if restarts {
                self.tether.shutdown().await;
                self.tether = self.options.tether_with(self.config.clone())?;
            }
            tokio::time::sleep(self.pace * 40).await;
            self.agent.screen.aside(Style::new(), &format!("\n> {prompt}"))?;
            self.upstream.script(responses.into_iter().map(|response| response.pace(self.pace)));
            self.agent.ask(&self.tether, prompt).await?;
            tokio::time::sleep(self.pace * 40).await;
        }
        self.agent.screen.aside(BOLD, "\nWhat the stand-in saw")?;
        self.agent.screen.aside(Style::new(), &self.findings())
    }

    fn findings(&self) -> String {
        let (requests, calls) = (self.upstream.requests(), self.agent.replies());
        let pairs = requests.windows(2);
        let later = pairs.len();
        let kept = pairs.filter(|pair| pair[1].lost_since(&pair[0]).is_empty()).count();
        format!(
            "{} requests for {calls} calls. After the first, {kept} of {later} began with the \
             whole request\nbefore them, which is what keeps a prompt cache.",
            requests.len()
        )
    }
}

/// The sandbox's variables, but with the user's `PATH`, on which Claude Code is looked for.
fn environment(sandbox: &Sandbox, upstream: &Upstream) -> Vec<(OsString, OsString)> {
    let mut variables = sandbox.env(upstream.url());
    variables.retain(|(name, _)| name != "PATH");
    variables.extend(std::env::var_os("PATH").map(|path| ("PATH".into(), path)));
    variables
}

async fn find_or_install(
    installation: &Installation,
    config: &Config,
    screen: &mut Screen,
) -> Result<Cli> {
    let locate = async || Claude::new(config.clone()).locate().await;
    let is_unusable =
        |kind| matches!(kind, ErrorKind::NotInstalled | ErrorKind::UnsupportedVersion);
    match locate().await {
        Err(error) if installation.claude.is_none() && is_unusable(error.kind()) => {}
        outcome => return outcome,
    }
    let folder = config.home_dir()?.join("cli/current");
    let plan = format!("No usable Claude Code was found. Installing {CEILING} into\n");
    screen.aside(DIM, &format!("{plan}{}\n", folder.display()))?;
    let _spinner = terminal::spinner("installing");
    OwnCli::new(config.clone()).install(None, qualify, &Console::new()).await?;
    locate().await
}
