//! What workloads cost on a plan's login, beside the same bodies sent straight to the API.

mod workloads;

use tether_core::{Request, Tether};
use tether_testkit::tools;
use tether_testkit::upstream::{Plan, Response, Usage};
use tokio::process::Command;

use self::workloads::Call;
pub(crate) use self::workloads::Workload;
use super::Scale;
use crate::Result;
use crate::chat::Stdio;
use crate::contender::{self, Contender, Name, Programs, node};
use crate::report::{Measure, Table};
use crate::site::{Site, patiently};

const DRIVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");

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
    let mut tables = [Table::UNREAD, Table::COST].map(|title| Table::new(title, ""));
    let names =
        contenders.iter().map(|it| it.name).filter(|it| it.rewinds() || it.takes_only_bodies());
    let released = programs.released.as_ref().map(|_| None);
    for name in names.map(Some).chain(released) {
        let label = name.map_or(Programs::RELEASED, Name::label);
        eprintln!("         {label}");
        for workload in Workload::ALL {
            for is_marked in
                [true, false].into_iter().filter(|it| !it || workload != Workload::OneOffs)
            {
                let calls = workload.calls(scale.calls_of_a_workload, is_marked);
                let bills = bills(name, programs, calls).await;
                let [through, direct] = bills.map_err(|error| format!("{label}: {error}"))?;
                let ratio = |of: fn(&Usage) -> f64| {
                    through.iter().map(of).sum::<f64>() / direct.iter().map(of).sum::<f64>()
                };
                tables[0].add(
                    Measure::Unread(workload, is_marked),
                    label,
                    ratio(|it| it.unread() as f64),
                );
                tables[1].add(Measure::Cost(workload, is_marked), label, ratio(Usage::cost));
            }
        }
    }
    Ok(tables.into())
}

/// The bills through `name`, or else through the released program, and those on the API.
async fn bills(
    name: Option<Name>,
    programs: &Programs,
    calls: Vec<Call>,
) -> Result<[Vec<Usage>; 2]> {
    let mut site = Site::new().await?;
    site.subscriber = Some(site.upstream.subscribe(&site.sandbox, Plan::Max).await?);
    let mut carrier = Carrier::start(name, programs, &site)?;
    let (mut through, mut direct) = (Vec::new(), Vec::new());
    for Call { body, is_one_off, reply, is_counted } in calls {
        site.upstream.forget_requests();
        site.upstream.respond_with(move |_| Response::blocks(reply.clone()));
        let on_the_api = site.upstream.bill_directly("", &body);
        patiently(carrier.send(body, is_one_off)).await?;
        let requests = site.accepted()?;
        if requests.is_empty() {
            return Err("a call made no request".into());
        }
        if is_counted {
            through.extend(requests.iter().map(|request| request.usage));
            direct.push(on_the_api);
        }
    }
    match carrier {
        Carrier::Embedded(tether) => tether.shutdown().await,
        Carrier::Program(program) => program.close().await?,
    }
    Ok([through, direct])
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
