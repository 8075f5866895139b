//! `tether batch`: the items of a file, as one batch.

mod screen;
mod stored;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tether_batch::{Again, Batch, Resumed, Runner, read_items};
use tether_core::{Error, Result, Tether, private};
use tether_frontend::advice::Advice;
use tether_frontend::options::Options;
use tether_frontend::terminal::{self, interruptible, terminable};

use self::screen::Screen;

const EXAMPLES: &str = r#"Examples:
  tether batch items.jsonl > results.jsonl
  tether batch items.jsonl --output results.jsonl --stop-at-utilization 80%
  tether batch list

Each line is an item of the Message Batches API:
  {"custom_id": "a", "params": {"model": "sonnet", "messages": [{"role": "user", "content": "Hi"}]}}

Each item is an ordinary call on your plan: there is no discount. At a usage limit the batch waits for
the reset. The same command again sends only what is new, changed, or has failed for a passing reason."#;

/// How often the bar learns how much of the plan is used.
const PLAN_TIME: Duration = Duration::from_secs(1);

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Option<stored::Action>,

    /// The items, one on each line: at most 100,000, and 256 MiB. With `-`, standard input
    #[arg(required = true)]
    file: Option<PathBuf>,

    /// Write the results to this file [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// How many items are sent at a time
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=16))]
    parallel: u8,

    /// Also send the items again that were refused for what they say
    #[arg(long, conflicts_with = "fresh")]
    retry_failed: bool,

    /// Drop the stored results of these items, and send them all again
    #[arg(long)]
    fresh: bool,

    #[command(flatten)]
    options: Options,
}

pub(crate) async fn run(mut args: Args, advice: Advice) -> Result<()> {
    if let Some(action) = args.action.take() {
        return interruptible(stored::act(action, advice)).await;
    }
    let tether = args.options.tether().await?;
    let outcome = run_file(&args, &tether, &advice).await;
    tether.shutdown().await;
    outcome
}

async fn run_file(args: &Args, tether: &Tether, advice: &Advice) -> Result<()> {
    let resumed = interruptible(terminable(open(args, tether))).await?;
    let (batch, screen) = (&resumed.batch, Screen::new(&resumed.status));
    screen.announce(&resumed, args.options.access.account.as_deref());

    let options = args.options.clone();
    let runner = Runner::new(tether.clone()).parallel(args.parallel.into());
    let runner = runner.prepare(move |request| options.complete(request, None));
    let follow_the_plan = async {
        loop {
            let allowance = tether.allowance(resumed.status.account.as_deref()).await;
            screen.show_plan(allowance.ok().flatten().as_ref());
            tokio::time::sleep(PLAN_TIME).await;
        }
    };
    let running = async {
        tokio::select! {
            never = follow_the_plan => never,
            ended = runner.run(batch, |progress| screen.show(progress, advice)) => ended,
        }
    };
    let ended = interruptible(terminable(running)).await;
    ended.iter().for_each(|status| screen.show_status(status));
    screen.clear();
    // The results so far are written also after Ctrl-C or a failure.
    let written = write_results(batch, args.output.as_deref()).await;
    screen.sum_up(written.is_ok());
    if let (Err(error), Err(_)) = (&written, &ended) {
        terminal::report(&advice.explain(error));
    }
    let status = ended?;
    written?;
    match status.items.saturating_sub(status.counts.succeeded) {
        0 => Ok(()),
        failed => Err(Error::invalid(format!(
            "{failed} of the items have no reply; their results say why"
        ))),
    }
}

async fn open(args: &Args, tether: &Tether) -> Result<Resumed> {
    let named = args.file.as_deref().filter(|file| *file != Path::new("-"));
    let file = named.unwrap_or(Path::new("/dev/stdin"));
    let real = |path: &Path| path.canonicalize().ok().filter(|it| it.is_file());
    if args.output.as_deref().and_then(real).is_some_and(|output| real(file) == Some(output)) {
        return Err(Error::invalid("the results would replace the items; give another --output"));
    }
    // An account that does not exist must not be stored with the batch.
    tether.standing(None).await?;
    let name = real(file).and(named).and_then(Path::file_name);
    let label = name.map_or("a batch from a pipe".into(), |name| name.display().to_string());
    let batches =
        args.options.batches()?.label(args.options.spending.label.clone().unwrap_or(label));
    let again = match args {
        Args { fresh: true, .. } => Again::All,
        Args { retry_failed: true, .. } => Again::Failed,
        _ => Again::Unlucky,
    };
    batches.resume(read_items(file), again).await
}

/// No call is running by now, so this may block.
async fn write_results(batch: &Batch, path: Option<&Path>) -> Result<()> {
    let mut results = batch.results_so_far().await?;
    let target = path.map_or("the results".into(), |path| path.display().to_string());
    let failed = |error| Error::io(format_args!("write {target}"), error);
    let mut output: BufWriter<Box<dyn Write>> = BufWriter::new(match path {
        // What is there already is the user's, and keeps its mode. It may be a device or a pipe.
        Some(path) if path.exists() => Box::new(File::create(path).map_err(failed)?),
        Some(path) => {
            Box::new(private::open(path, File::options().create(true).write(true)).map_err(failed)?)
        }
        None => Box::new(io::stdout()),
    });
    let mut written = Ok(());
    while written.is_ok()
        && let Some(result) = results.next().await?
    {
        written = serde_json::to_writer(&mut output, &result)
            .map_err(io::Error::from)
            .and_then(|()| writeln!(output));
    }
    let written = written.and_then(|()| output.flush());
    if path.is_some() { written.map_err(failed) } else { terminal::written(written) }
}
