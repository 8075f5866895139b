//! What tether does, as metadata. No record can hold a prompt, a tool or a reply.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::{Allowance, Cause, ErrorKind, Route, Step, Stop, Usage};

/// Sees every launch, request and exit. A closure over `&Record` is one.
///
/// ```
/// use std::sync::Arc;
/// use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
/// use tether_core::{Observer, Record, Tether};
/// use tether_testkit::MemoryBackend;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// struct Requests(Arc<AtomicUsize>);
///
/// impl Observer for Requests {
///     fn observe(&self, record: &Record) {
///         self.0.fetch_add(usize::from(matches!(record, Record::Request(_))), Relaxed);
///     }
/// }
///
/// let count = Arc::new(AtomicUsize::new(0));
/// let tether = Tether::builder(MemoryBackend::new()).observer(Requests(count.clone())).build();
/// tether.complete(request).await?;
/// assert_eq!(count.load(Relaxed), 1);
/// # Ok(())
/// # }
/// ```
#[async_trait]
pub trait Observer: Send + Sync + 'static {
    /// Takes a record. It is called from any thread, within a turn, and must not block.
    fn observe(&self, record: &Record);

    /// Finishes what is pending. [`Tether::shutdown`](crate::Tether::shutdown) calls it last.
    async fn flush(&self) {}

    /// The file that it writes, if any. A tether keeps one observer for each, so no record is written twice.
    fn file(&self) -> Option<&Path> {
        None
    }
}

impl<F: Fn(&Record) + Send + Sync + 'static> Observer for F {
    fn observe(&self, record: &Record) {
        self(record);
    }
}

/// Tells the processes of one [`Tether`](crate::Tether) apart. It is not an operating system's id.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(clippy::exhaustive_structs, reason = "it is only a number")]
pub struct ProcessId(pub u64);

/// Something that happened.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Record {
    /// A process was launched, or failed to.
    Launch(Launched),
    /// A request was made, and has ended.
    Request(Requested),
    /// A probe of the prompt cache has ended. It is not also a [`Record::Request`].
    Probe(Probed),
    /// A process gave its own totals. They overlap with [`Record::Request`]: never add the two.
    Totals(Totals),
    /// The service said how an account stands.
    Allowance(Reported),
    /// Core let a process go.
    Retire(Retired),
    /// A process ended.
    Exit(Exited),
}

/// The details of [`Record::Launch`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Launched {
    /// The process.
    pub process: ProcessId,
    /// Why it was launched.
    pub cause: Cause,
    /// The backend's name.
    pub backend: Arc<str>,
    /// The version of what the backend runs.
    pub version: Arc<str>,
    /// The account.
    pub account: Arc<str>,
    /// The model, as the host named it.
    pub model: Arc<str>,
    /// The number of messages imported.
    pub messages: usize,
    /// The size of the system prompt.
    pub prompt_bytes: usize,
    /// The size of all tools' names, descriptions and schemas.
    pub schema_bytes: usize,
    /// How long the launch took.
    pub elapsed: Duration,
    /// What went wrong, if it failed.
    pub error: Option<ErrorKind>,
}

/// The details of [`Record::Request`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Requested {
    /// The process.
    pub process: ProcessId,
    /// The account.
    pub account: Arc<str>,
    /// The model that answered, or else the one that was asked.
    pub model: Arc<str>,
    /// How the call reached the process.
    pub route: Route,
    /// For an import, why.
    pub cause: Option<Cause>,
    /// The tokens, as far as they were reported.
    pub usage: Usage,
    /// Each run of a model that it is billed for. `usage` leaves some of them out.
    pub steps: Vec<Step>,
    /// The time from the call to the start of the reply, if it started.
    pub latency: Option<Duration>,
    /// The time from the call to its end.
    pub elapsed: Duration,
    /// Whose call it was.
    pub caller: Caller,
    /// What its conversation had in the prompt cache, and did not get back.
    pub cache_loss: Option<CacheLoss>,
    /// Why the model stopped, or why the call failed.
    pub outcome: Result<Stop, ErrorKind>,
}

/// Whose call a request or a probe belongs to.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Caller {
    /// The host's key for the conversation.
    pub key: Option<Arc<str>>,
    /// Counts the conversations of one [`Tether`](crate::Tether), with or without a key. A one-off call
    /// has none.
    pub conversation: Option<u64>,
    /// The working directory that the call has named.
    pub working_dir: Option<PathBuf>,
    /// The host's [label](crate::Request::label) for it.
    pub label: Option<Arc<str>>,
    /// The key of the conversation that it [works for](crate::Request::parent).
    pub parent: Option<Arc<str>>,
}

/// Records are traced, and a key may be words of the conversation.
impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller").field("conversation", &self.conversation).finish_non_exhaustive()
    }
}

/// A loss of the prompt cache.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheLoss {
    /// How many tokens were not read.
    pub tokens: u64,
    /// Why, in tether's own words.
    pub cause: String,
}

/// The details of [`Record::Probe`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Probed {
    /// The process that was launched for it.
    pub process: ProcessId,
    /// The account.
    pub account: Arc<str>,
    /// The model that answered, or else the one that was asked.
    pub model: Arc<str>,
    /// The tokens, as far as they were reported.
    pub usage: Usage,
    /// Whose cache it was for.
    pub caller: Caller,
    /// Whether it read the conversation's cache, and so refreshed it.
    pub hit: bool,
    /// How long it took, with its launch.
    pub elapsed: Duration,
    /// What went wrong, if it did not run to its end.
    pub error: Option<ErrorKind>,
}

/// The details of [`Record::Totals`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Totals {
    /// The process.
    pub process: ProcessId,
    /// The tokens of its last turn.
    pub usage: Usage,
    /// What all its turns would cost at API prices. A subscription is not billed this.
    pub cost_usd: Option<f64>,
}

/// The details of [`Record::Allowance`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Reported {
    /// The process that was told.
    pub process: ProcessId,
    /// The account.
    pub account: Arc<str>,
    /// How it stands.
    pub allowance: Allowance,
}

/// The details of [`Record::Retire`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Retired {
    /// The process.
    pub process: ProcessId,
    /// Why.
    pub cause: Cause,
}

/// The details of [`Record::Exit`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Exited {
    /// The process.
    pub process: ProcessId,
    /// How it ended, if that is known.
    pub status: Option<ExitStatus>,
}

#[derive(Clone, Default)]
pub(crate) struct Observers(Arc<Vec<Arc<dyn Observer>>>);

impl Observers {
    pub(crate) fn add(&mut self, observer: impl Observer) {
        let observers = Arc::make_mut(&mut self.0);
        observers.retain(|earlier| earlier.file().is_none_or(|file| observer.file() != Some(file)));
        observers.push(Arc::new(observer));
    }

    pub(crate) fn emit(&self, record: Record) {
        tracing::debug!(?record);
        for observer in self.0.iter() {
            // The panic hook has told of it. It must not cost a reply that is paid for.
            let _ = catch_unwind(AssertUnwindSafe(|| observer.observe(&record)));
        }
    }

    pub(crate) async fn flush(&self) {
        futures::future::join_all(self.0.iter().map(|observer| observer.flush())).await;
    }
}

impl fmt::Debug for Observers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} observers", self.0.len())
    }
}
