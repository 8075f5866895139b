//! What tether does, as metadata. No record can hold a prompt, a tool or a reply.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::{Allowance, Cause, ErrorKind, Route, Stop, Usage};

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
}

impl<F: Fn(&Record) + Send + Sync + 'static> Observer for F {
    fn observe(&self, record: &Record) {
        self(record);
    }
}

/// Tells the processes of one [`Tether`](crate::Tether) apart. It is not an operating system's id.
///
/// ```
/// use tether_core::{ProcessId, Record, Tether};
/// use tether_testkit::MemoryBackend;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// let (sender, records) = std::sync::mpsc::channel();
/// let observer = move |record: &Record| {
///     if let Record::Request(it) = record {
///         sender.send(it.clone()).ok();
///     }
/// };
/// let tether = Tether::builder(MemoryBackend::new()).observer(observer).build();
/// tether.complete(request).await?;
/// assert_eq!(records.recv().unwrap().process, ProcessId(1));
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(clippy::exhaustive_structs, reason = "it is only a number")]
pub struct ProcessId(pub u64);

/// Something that happened.
///
/// ```
/// use tether_core::{Record, Tether};
/// use tether_testkit::MemoryBackend;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// let (sender, records) = std::sync::mpsc::channel();
/// let observer = move |record: &Record| drop(sender.send(record.clone()));
/// let tether = Tether::builder(MemoryBackend::new()).observer(observer).build();
/// tether.complete(request).await?;
/// let records: Vec<_> = records.try_iter().collect();
/// assert!(matches!(records[..], [Record::Launch(_), Record::Request(_)]));
/// # Ok(())
/// # }
/// ```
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
///
/// ```
/// use tether_core::observer::Launched;
/// use tether_core::{Cause, Record, Tether};
/// use tether_testkit::MemoryBackend;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// let (sender, records) = std::sync::mpsc::channel();
/// let observer = move |record: &Record| {
///     if let Record::Launch(it) = record {
///         sender.send(it.clone()).ok();
///     }
/// };
/// let tether = Tether::builder(MemoryBackend::new()).observer(observer).build();
/// tether.complete(request).await?;
/// let Launched { cause, messages, .. } = records.recv().unwrap();
/// assert_eq!((cause, messages), (Cause::NewConversation, 1));
/// # Ok(())
/// # }
/// ```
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
///
/// ```
/// use tether_core::observer::Requested;
/// use tether_core::{Record, Route, Stop, Tether};
/// use tether_testkit::MemoryBackend;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// let (sender, records) = std::sync::mpsc::channel();
/// let observer = move |record: &Record| {
///     if let Record::Request(it) = record {
///         sender.send(it.clone()).ok();
///     }
/// };
/// let tether = Tether::builder(MemoryBackend::new()).observer(observer).build();
/// tether.complete(request).await?;
/// let Requested { route, outcome, .. } = records.recv().unwrap();
/// assert_eq!((route, outcome), (Route::Import, Ok(Stop::EndTurn)));
/// # Ok(())
/// # }
/// ```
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
    /// The time from the call to the start of the reply, if it started.
    pub latency: Option<Duration>,
    /// The time from the call to its end.
    pub elapsed: Duration,
    /// Why the model stopped, or why the call failed.
    pub outcome: Result<Stop, ErrorKind>,
}

/// The details of [`Record::Probe`].
///
/// ```
/// use tether_core::observer::Probed;
/// use tether_core::{Tether, Usage};
/// use tether_testkit::{Answer, MemoryBackend};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// let (backend, mut usage) = (MemoryBackend::new(), Usage::default());
/// usage.cache_read = 5000;
/// backend.respond_with(move |_| Answer::text("ok").usage(usage));
/// let tether = Tether::new(backend);
/// tether.complete(request.conversation("main")).await?;
/// let Probed { hit, .. } = tether.warm("main").await?;
/// assert!(hit);
/// # Ok(())
/// # }
/// ```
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
    /// Whether it read the conversation's cache, and so refreshed it.
    pub hit: bool,
    /// How long it took, with its launch.
    pub elapsed: Duration,
    /// What went wrong, if it did not run to its end.
    pub error: Option<ErrorKind>,
}

/// The details of [`Record::Totals`].
///
/// ```
/// use tether_core::backend::Reporter;
/// use tether_core::observer::Totals;
/// use tether_core::{Record, Usage};
///
/// let (sender, records) = std::sync::mpsc::channel();
/// let observer = move |record: &Record| {
///     if let Record::Totals(it) = record {
///         sender.send(it.clone()).ok();
///     }
/// };
/// Reporter::new(observer).totals(Usage::default(), Some(0.25));
/// let Totals { cost_usd, .. } = records.recv()?;
/// assert_eq!(cost_usd, Some(0.25));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
///
/// ```
/// use tether_core::backend::Reporter;
/// use tether_core::observer::Reported;
/// use tether_core::{Allowance, AllowanceStatus, Record};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// let (sender, records) = std::sync::mpsc::channel();
/// let observer = move |record: &Record| {
///     if let Record::Allowance(it) = record {
///         sender.send(it.clone()).ok();
///     }
/// };
/// Reporter::new(observer).allowance(Allowance::new(AllowanceStatus::Warning)).await;
/// let Reported { account, allowance, .. } = records.recv().unwrap();
/// assert_eq!((&*account, allowance.status), ("default", AllowanceStatus::Warning));
/// # Ok(())
/// # }
/// ```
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
///
/// ```
/// use tether_core::observer::Retired;
/// use tether_core::{Cause, Record, Tether};
/// use tether_testkit::MemoryBackend;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// let (sender, records) = std::sync::mpsc::channel();
/// let observer = move |record: &Record| {
///     if let Record::Retire(it) = record {
///         sender.send(it.clone()).ok();
///     }
/// };
/// let tether = Tether::builder(MemoryBackend::new()).observer(observer).build();
/// tether.complete(request.one_off()).await?;
/// let Retired { cause, .. } = records.recv().unwrap();
/// assert_eq!(cause, Cause::OneOff);
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Retired {
    /// The process.
    pub process: ProcessId,
    /// Why.
    pub cause: Cause,
}

/// The details of [`Record::Exit`].
///
/// ```
/// use tether_core::backend::Reporter;
/// use tether_core::observer::Exited;
/// use tether_core::Record;
///
/// let (sender, records) = std::sync::mpsc::channel();
/// let observer = move |record: &Record| {
///     if let Record::Exit(it) = record {
///         sender.send(it.clone()).ok();
///     }
/// };
/// Reporter::new(observer).exited(Some(std::process::ExitStatus::default()));
/// let Exited { status, .. } = records.recv()?;
/// assert!(status.is_some_and(|status| status.success()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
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
        Arc::make_mut(&mut self.0).push(Arc::new(observer));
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
