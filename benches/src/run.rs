//! The command line, and the order of a run.

use std::path::PathBuf;
use std::time::Instant;

use clap::{Parser, ValueEnum};

use crate::contender::{Contender, Name, Programs};
use crate::measure::{
    Scale, agent, batch, cost, cpu, crowd, interfaces, launch, memory, micro, reuse, warm,
};
use crate::report::Report;
use crate::{Result, system};

/// Measures tether beside the bare CLI and its peers, against a stand-in for the Messages API.
#[derive(Debug, Parser)]
struct Arguments {
    /// Only check that every part runs: one small sample of each
    #[arg(long)]
    smoke: bool,

    /// The parts to run [default: all]
    #[arg(long, value_enum, value_delimiter = ',', value_name = "PART")]
    only: Vec<Part>,

    /// The contenders to run [default: all]
    #[arg(long, value_enum, value_delimiter = ',', value_name = "NAME")]
    contenders: Vec<Name>,

    /// Where benchmarks.md, .json and .svg go. In a page that exists, only the tables are replaced
    #[arg(long, default_value = "target/bench", value_name = "DIR")]
    out: PathBuf,

    #[command(flatten)]
    programs: Programs,

    /// Be the host of the crowd, whose memory has to be measured apart
    #[arg(long, hide = true, value_name = "JSON")]
    crowd_host: Option<String>,

    /// The same for a job of the part `memory`
    #[arg(long, hide = true, value_name = "JSON")]
    memory_host: Option<String>,
}

/// Those whose times are compared closely come first, while the machine is known to be quiet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    /// Hashing, planning, transcript writing and decoding
    Micro,
    /// Turns and handoffs on a live process, and its memory
    Warm,
    /// Imports of 10 to 10,000 messages
    Import,
    /// A cold start, and the turns after a prewarm and after a cancel
    Start,
    /// Edits, awkward results, the next item of a batch, and a standby
    Reuse,
    /// The processor time of `tether stdio`
    Cpu,
    /// A warm turn through the HTTP service, the packages and `tether run`
    Interfaces,
    /// Follow-ups in Pi
    Pi,
    /// 200 one-off calls, and a parent with eight sub-agents
    Batch,
    /// The memory of a stored batch of 1,000 and of 10,000 items, and of a large body in the service
    Memory,
    /// 200 conversations on a pool of 4
    Crowd,
    /// The prompt cache over a disturbed agent run
    Agent,
    /// What ordinary workloads cost, beside the API
    Cost,
}

#[tokio::main]
pub(crate) async fn main() -> Result {
    let arguments = Arguments::parse();
    if let Some(order) = &arguments.crowd_host {
        return crowd::host(serde_json::from_str(order)?).await;
    }
    if let Some(job) = &arguments.memory_host {
        return memory::host(serde_json::from_str(job)?).await;
    }
    let scale = if arguments.smoke { Scale::SMOKE } else { Scale::FULL };
    let mut contenders = Vec::new();
    for name in chosen(&arguments.contenders) {
        contenders.push(Contender::new(name, &arguments.programs).await?);
    }
    let chats = contenders.iter().filter(|it| !it.name.takes_only_bodies());
    let (in_pi, alone): (Vec<_>, Vec<_>) = chats.partition(|c| c.name.runs_in_pi());

    let (started, mut report) = (Instant::now(), Report::new(scale));
    for part in chosen(&arguments.only) {
        let load_before = system::load()?;
        eprintln!("[{:>4} s] {part:?}, at load {load_before}", started.elapsed().as_secs());
        let tables = match part {
            Part::Micro => micro::run(scale)?,
            Part::Warm => warm::run(&alone, scale).await?,
            Part::Import => launch::imports(&alone, scale).await?,
            Part::Start => launch::starts(&alone, scale).await?,
            Part::Reuse => reuse::run(&alone, scale).await?,
            Part::Cpu => cpu::run(&arguments.programs, scale).await?,
            Part::Interfaces => interfaces::run(&arguments.programs, scale).await?,
            Part::Batch => batch::run(&alone, &arguments.programs, scale).await?,
            Part::Pi => warm::in_pi(&in_pi, scale).await?,
            Part::Memory => memory::run(scale)?,
            Part::Crowd => crowd::run(scale).await?,
            Part::Cost => cost::run(&contenders, &arguments.programs, scale).await?,
            Part::Agent => agent::run(&contenders, scale).await?,
        };
        report.add(tables, [load_before, system::load()?]);
        // A part that fails should not cost those before it.
        report.write(&arguments.out)?;
    }
    println!("{}", report.markdown());
    eprintln!("[{:>4} s] Written to {}", started.elapsed().as_secs(), arguments.out.display());
    Ok(())
}

fn chosen<T: ValueEnum + PartialEq>(named: &[T]) -> Vec<T> {
    let all = T::value_variants().iter();
    all.filter(|each| named.is_empty() || named.contains(each)).cloned().collect()
}
