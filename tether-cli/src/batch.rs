//! `tether batch`: the items of a file, as one batch.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Once;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use tether_batch::{Batch, Batches, Progress, Runner, Status, read_items};
use tether_core::told::Told;
use tether_core::{Error, Result, private};
use tether_frontend::advice::Advice;
use tether_frontend::options::Options;
use tether_frontend::terminal::{self, Inert, interruptible, terminable};

const EXAMPLES: &str = r#"Examples:
  tether batch items.jsonl > results.jsonl
  tether batch items.jsonl --output results.jsonl --stop-at-utilization 80%

Each line is an item of the Message Batches API:
  {"custom_id": "a", "params": {"model": "sonnet", "messages": [{"role": "user", "content": "Hi"}]}}

Each item is an ordinary call on your plan: there is no discount. At a usage limit the batch waits for
the reset. If it is stopped, the same command goes on where it was."#;

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The items, one on each line: at most 100,000, and 256 MiB
    file: PathBuf,

    /// Write the results to this file [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,

    /// How many items are sent at a time
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=16))]
    parallel: u8,

    /// Drop the stored results of these items, and send them all again
    #[arg(long)]
    fresh: bool,

    #[command(flatten)]
    options: Options,
}

pub(crate) async fn run(args: Args, advice: Advice) -> Result<()> {
    let tether = args.options.tether().await?;
    let outcome =
        interruptible(terminable(attend(&args, Runner::new(tether.clone()), &advice))).await;
    tether.shutdown().await;
    outcome
}

async fn attend(args: &Args, runner: Runner, advice: &Advice) -> Result<()> {
    let (runner, batches) = (runner.parallel(args.parallel.into()), args.options.batches()?);
    let batch = open(args, &batches, &runner).await?;
    if let Some(output) = &args.output
        && output.canonicalize().ok() == args.file.canonicalize().ok()
    {
        return Err(Error::invalid("the results would replace the items; give another --output"));
    }
    let before = batch.status().await?;
    let screen = Screen::new(&before);
    match before.counts.sum() {
        _ if before.ended_at.is_some() => screen.say("These items have been run, so nothing is sent. To send them again, pass `--fresh`."),
        0 => screen.say("Each item is an ordinary call, with no discount. To go on after a stop, run this again."),
        // After a kill the stored count lags behind the results.
        _ => screen.say("Going on with the items that have no result yet."),
    }
    let status = runner.run(&batch, |progress| screen.show(progress, advice)).await?;
    screen.bar.finish_and_clear();
    write_results(&batch, args.output.as_ref()).await?;

    screen.say(&format!(
        "{} of {} items have succeeded: {}.",
        status.counts.succeeded,
        status.items,
        tokens(&status)
    ));
    match status.items.saturating_sub(status.counts.succeeded) {
        0 => Ok(()),
        failed => Err(Error::invalid(format!(
            "{failed} of the items have no reply; their results say why"
        ))),
    }
}

async fn open(args: &Args, batches: &Batches, runner: &Runner) -> Result<Batch> {
    let batch = batches.create_or_resume(read_items(&args.file)).await?;
    if !args.fresh {
        return Ok(batch);
    }
    batch.cancel().await?;
    runner.run(&batch, |_| {}).await?;
    batch.delete().await?;
    batches.create_or_resume(read_items(&args.file)).await
}

/// No call is running by now, so this may block.
async fn write_results(batch: &Batch, path: Option<&PathBuf>) -> Result<()> {
    let mut results = batch.results().await?;
    let target = path.map_or("the results".into(), |path| path.display().to_string());
    let failed = |error| Error::io(format_args!("write {target}"), error);
    let mut output: BufWriter<Box<dyn Write>> = BufWriter::new(match path {
        Some(path) => Box::new(
            private::open(path, File::options().create(true).truncate(true).write(true))
                .map_err(failed)?,
        ),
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

/// Standard error. Without a terminal it shows only the remarks.
struct Screen {
    bar: ProgressBar,
    told: Told,
    elsewhere: Once,
}

impl Screen {
    fn new(status: &Status) -> Self {
        let style = ProgressStyle::with_template(
            "{bar:24.cyan/dim} {pos}/{len} · {eta} left · {wide_msg:.dim}",
        );
        let bar = ProgressBar::new(status.items as u64)
            .with_style(
                style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("━╸─"),
            )
            .with_position(status.counts.sum() as u64)
            .with_finish(ProgressFinish::AndClear);
        // The items of an earlier run say nothing of the speed.
        bar.reset_eta();
        Self { bar, told: Told::default(), elsewhere: Once::new() }
    }

    fn say(&self, text: &str) {
        self.bar.suspend(|| writeln!(io::stderr(), "{}", Inert(text)).ok());
    }

    fn show(&self, progress: Progress<'_>, advice: &Advice) {
        match progress {
            Progress::Notice(notice) if self.told.is_news(&notice.message) => {
                self.say(&advice.add_to(notice, &notice.remedy))
            }
            Progress::Elsewhere(status) => {
                self.elsewhere.call_once(|| {
                    self.say("Another program is running this batch, so this one follows it.")
                });
                self.show(Progress::Status(status), advice);
            }
            Progress::Status(status) => {
                self.bar.set_position(status.counts.sum() as u64);
                self.bar.set_message(tokens(status));
            }
            _ => {}
        }
    }
}

fn tokens(Status { usage, .. }: &Status) -> String {
    let (input, output) = (HumanCount(usage.total_input()), HumanCount(usage.output));
    let share = usage.cache_share().unwrap_or_default() * 100.0;
    format!("{input} tokens in ({share:.0}% from the cache), {output} out")
}
