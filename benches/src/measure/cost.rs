//! What workloads cost on a plan's login, beside the same bodies sent straight to the API.

mod workloads;

use tether_core::{Request, Tether};
use tether_testkit::suite::simulator::{Cost, Program, simulate};
use tether_testkit::tools;
use tether_testkit::upstream::{Plan, Response};
use tokio::process::Command;

use self::workloads::{Call, SEED};
pub(crate) use self::workloads::{Workload, label};
use super::Scale;
use crate::Result;
use crate::chat::Stdio;
use crate::contender::{self, Contender, Name, Programs, node};
use crate::report::{Measure, Table};
use crate::site::{Site, patiently};
use crate::workload::MODEL;

pub(super) const DRIVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");

/// Who carries the bodies to the stand-in.
enum Carrier {
    Embedded(Tether),
    Program(Box<Stdio>),
}

pub(crate) async fn run(
    contenders: &[Contender],
    programs: &Programs,
    scale: Scale,
) -> Result<Vec<Table>> {
    let [mut list, mut plan] = [Table::LIST, Table::PLAN].map(|title| Table::new(title, ""));
    let names = contenders.iter().map(|it| it.name);
    let names = names.filter(|it| it.rewinds() || *it == Name::Tui || it.takes_only_bodies());
    let released = programs.released.as_ref().map(|_| None);
    for name in names.map(Some).chain(released) {
        let label = name.map_or(Programs::RELEASED, Name::label);
        eprintln!("         {label}");
        let workloads = Workload::ALL.into_iter();
        for workload in
            workloads.filter(|it| !it.has_tools() || !name.is_some_and(Name::takes_only_bodies))
        {
            for &is_marked in workload.markings() {
                let calls = workload.calls(scale.calls_of_a_workload, is_marked);
                let ratio = over_the_api(name, programs, calls).await;
                let ratio = ratio.map_err(|error| format!("{label}, {workload:?}: {error}"))?;
                list.add(Measure::List(workload, is_marked), label, ratio.list);
                plan.add(Measure::OnPlan(workload, is_marked), label, ratio.plan);
            }
        }
    }
    let calls = 4 * scale.calls_of_a_workload;
    Ok(vec![list, plan, tokio::task::spawn_blocking(move || simulated(calls)).await?])
}

/// Every program with its pauses, on five seeds.
fn simulated(calls: usize) -> Table {
    let mut table = Table::new(Table::SIMULATED, "");
    for program in Program::ALL {
        for seed in SEED..SEED + 5 {
            let prices = simulate(&program.calls(MODEL, seed, calls));
            let [ours, best] = [prices.tether, prices.hindsight].map(|it| it / prices.api);
            for (column, ratio) in [
                ("List prices", ours.list),
                ("in hindsight", best.list),
                ("On a plan", ours.plan),
                ("on a plan, in hindsight", best.plan),
            ] {
                table.add(Measure::Simulated(program), column, ratio);
            }
        }
    }
    table
}

/// The bill through `name`, or else through the released program, over that on the API.
async fn over_the_api(name: Option<Name>, programs: &Programs, calls: Vec<Call>) -> Result<Cost> {
    let mut site = Site::new().await?;
    site.subscriber = Some(site.upstream.subscribe(&site.sandbox, Plan::Max).await?);
    let mut carrier = Carrier::start(name, programs, &site)?;
    let (mut through, mut direct) = (Cost::default(), Cost::default());
    for Call { body, is_one_off, is_new_host, reply, is_counted } in calls {
        if is_new_host {
            carrier.close().await?;
            carrier = Carrier::start(name, programs, &site)?;
        }
        site.upstream.forget_requests();
        site.upstream.respond_with(move |_| Response::blocks(reply.clone()));
        let on_the_api = site.upstream.bill_directly("", &body);
        patiently(carrier.send(body, is_one_off)).await?;
        let requests = site.accepted()?;
        if requests.is_empty() {
            return Err("a call made no request".into());
        }
        if is_counted {
            requests.iter().for_each(|request| through += Cost::of(MODEL, request.usage));
            direct += Cost::of(MODEL, on_the_api);
        }
    }
    carrier.close().await?;
    Ok(through / direct)
}

impl Carrier {
    fn start(name: Option<Name>, programs: &Programs, site: &Site) -> Result<Self> {
        let driver = |program, file: &str, modules: &str| {
            let mut command = Command::new(program);
            command.arg(format!("{DRIVERS}/{file}")).arg(&site.claude).arg(tools::find(modules));
            Stdio::spawn(command, site)
        };
        Ok(Self::Program(Box::new(match (name, &programs.released) {
            (Some(Name::AiSdkProvider), _) => driver(node(), "ai-sdk.mjs", "ai-sdk-peer")?,
            (Some(Name::LangchainClaudeCli), _) => driver(
                tools::find("langchain-peer/bin/python"),
                "langchain_driver.py",
                "langchain-peer",
            )?,
            (Some(name), _) => {
                return Ok(Self::Embedded(Tether::new(contender::backend(name, site))));
            }
            (None, released) => Stdio::start(released.as_ref().ok_or("no --released")?, site)?,
        })))
    }

    async fn close(self) -> Result {
        match self {
            Self::Embedded(tether) => tether.shutdown().await,
            Self::Program(program) => program.close().await?,
        }
        Ok(())
    }

    async fn send(&mut self, body: serde_json::Value, is_one_off: bool) -> Result {
        match self {
            Self::Embedded(tether) => {
                let request: Request = serde_json::from_value(body)?;
                tether.complete(if is_one_off { request.one_off() } else { request }).await?;
            }
            Self::Program(program) => {
                program.send(body, is_one_off).await?;
                program.finish().await?;
            }
        }
        Ok(())
    }
}
