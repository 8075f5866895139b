//! Measures tether beside the bare CLI and its peers. Run it through `scripts/bench`.

#[cfg(target_os = "linux")]
mod chat;
#[cfg(target_os = "linux")]
mod contender;
#[cfg(target_os = "linux")]
mod measure;
#[cfg(target_os = "linux")]
mod report;
#[cfg(target_os = "linux")]
mod run;
#[cfg(target_os = "linux")]
mod site;
#[cfg(target_os = "linux")]
mod system;
#[cfg(target_os = "linux")]
mod workload;

use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    let outcome = run::main();
    #[cfg(not(target_os = "linux"))]
    let outcome: Result = Err("memory and load are read from /proc, so this needs Linux".into());
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tether-bench: {error}");
            ExitCode::FAILURE
        }
    }
}
