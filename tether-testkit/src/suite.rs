//! One behaviour suite and one soak for every [`Backend`](tether_core::Backend).
//!
//! Give a test target `harness = false`, and say how to make the backend:
//!
//! ```no_run
//! use tether_testkit::suite::{self, Site, Subject};
//! use tether_testkit::tools;
//! # fn my_backend(_: &Site) -> tether_testkit::MemoryBackend { Default::default() }
//!
//! fn main() -> std::process::ExitCode {
//!     let claude = tools::claude(tools::CEILING);
//!     suite::main([Subject::with_cli("ceiling", claude, |site: &Site| my_backend(site))])
//! }
//! ```
//!
//! A case acts as a host on a [`Tether`](tether_core::Tether) and watches the stand-in upstream.
//! Whatever else it checks, each of its calls must cost one request, send the host's history with
//! nothing but the CLI's notes added, start with the whole of the request before it, and lose no
//! thinking. After shutdown no process may be left. The cases under `subscriber::` are the soak and
//! those on continuity again, on a stored login.
//!
//! The backend's [`Capabilities`](tether_core::backend::Capabilities) select the cases. One that
//! does not apply, or that is a [known limit](Subject::known_limit), is ignored with its reason. So is
//! one that would only repeat another subject's result; see [`Subject::differs_in`].
//!
//! # The soak
//!
//! The case `soak` holds random conversations under random disruptions.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `TETHER_SOAK` | The number of turns | 30 |
//! | `TETHER_SEED` | The seed, which a failure prints | 1, or a random one if `TETHER_SOAK` is set |

mod bills;
mod cases;
mod chat;
mod child;
mod differential;
mod disruption;
mod fixtures;
mod host;
mod in_memory;
pub mod simulator;
mod soak;
mod subject;

use std::process::ExitCode;
use std::sync::Arc;

use libtest_mimic::{Arguments, Completion, Trial};

use self::cases::Case;
use self::host::Host;
pub use self::subject::{Part, Site, Subject};

/// Runs the suite and the soak on each subject. It takes the arguments of `cargo test`.
///
/// Call it first in `main`: the cases that kill a host start this program again to be that host.
///
/// # Panics
///
/// Panics if a known limit names no case.
pub fn main(subjects: impl IntoIterator<Item = Subject>) -> ExitCode {
    let subjects: Vec<_> = subjects.into_iter().map(Arc::new).collect();
    child::serve_if_asked(&subjects);
    let trials = subjects.iter().flat_map(trials).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn trials(subject: &Arc<Subject>) -> Vec<Trial> {
    let cases = cases::all();
    for name in subject.limits.keys() {
        assert!(cases.iter().any(|case| case.name == *name), "there is no case {name:?}");
    }
    let can = host::runtime().block_on(async { Host::start(subject.clone()).await.can });
    let is_whole = std::env::var_os("TETHER_TEST_MATRIX").is_some_and(|it| it == "whole");
    let trial = |Case { name, needs, depends_on, run }| {
        let unmet = needs.iter().find_map(|need| need.unmet_by(subject, can));
        let limit = subject.limits.get(&name);
        let limit = limit.or_else(|| subject.limits.get(name.strip_prefix("subscriber::")?));
        let limit = limit.map(|reason| format!("known limit: {reason}"));
        let same = subject.differs_in.filter(|part| !is_whole && !depends_on.contains(part));
        let same =
            same.map(|part| format!("it runs on another subject, and {part:?} has no bearing"));
        let excuse = unmet.map(str::to_owned).or(limit).or(same);
        let subject = subject.clone();
        Trial::ignorable_test(format!("{}::{name}", subject.name), move || {
            Ok(excuse.map_or_else(
                || {
                    Host::run(subject, &run);
                    Completion::Completed
                },
                Completion::ignored_with,
            ))
        })
    };
    cases.into_iter().map(trial).collect()
}
