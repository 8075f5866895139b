//! The seam between core and one way of reaching a model.
//!
//! A backend translates; core decides. A [`Backend`] launches a [`Process`] that holds a history,
//! and core drives each call through three steps:
//!
//! 1. [`Process::take`] gives it the whole call. The backend decides how the process gets there, and
//!    nothing is billed.
//! 2. [`Process::request`] makes the one request, once the overage guard has agreed.
//! 3. [`Process::next`] gives the reply, event by event.
//!
//! A process is only a cache. On any doubt core drops it, and launches another with the whole history.
//! Each level of [`Reuse`] spares some of those launches. A backend that declares none gets a new
//! process for every call.

pub(crate) mod reporter;

use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use async_trait::async_trait;

pub use self::reporter::Reporter;
pub use crate::cache::Breakpoints;
pub use crate::history::directive::Directive;
pub use crate::history::prefix::Digest;
pub use crate::history::{History, Mark};
pub use crate::message::assembler::Assembler;
use crate::{Account, Cause, Event, OfferedModel, Request, Result, Setup};

pub(crate) const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(300);

/// A way to launch model processes.
///
/// ```
/// use tether_core::Result;
/// use tether_core::backend::{Identity, Launch, Process, async_trait};
/// use tether_core::{Account, Backend, Error, Tether};
/// use tether_testkit::MemoryBackend;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// /// Another backend, but only for small models.
/// #[derive(Debug)]
/// struct Thrifty(MemoryBackend);
///
/// #[async_trait]
/// impl Backend for Thrifty {
///     async fn identity(&self, account: &Account) -> Result<Identity> {
///         self.0.identity(account).await
///     }
///
///     async fn launch(&self, launch: Launch) -> Result<Box<dyn Process>> {
///         if !launch.setup.model.contains("haiku") {
///             return Err(Error::invalid("use Haiku"));
///         }
///         self.0.launch(launch).await
///     }
/// }
///
/// let tether = Tether::new(Thrifty(MemoryBackend::new()));
/// assert_eq!(tether.complete(request).await.unwrap_err().to_string(), "use Haiku");
/// # Ok(())
/// # }
/// ```
#[async_trait]
pub trait Backend: Debug + Send + Sync + 'static {
    /// What its processes can do.
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// A private folder for what outlasts a run, such as the overage guard's state and batches.
    fn state_dir(&self) -> Option<&Path> {
        None
    }

    /// What a process launched now would be. This is asked on every call, so it should be cheap.
    async fn identity(&self, account: &Account) -> Result<Identity>;

    /// Starts a process that holds `launch.history`, and makes no request.
    ///
    /// Dropping the future must end what it has started.
    async fn launch(&self, launch: Launch) -> Result<Box<dyn Process>>;

    /// About how many tokens the input of a request from `launch` would have. It makes none.
    async fn count_tokens(&self, _launch: Launch) -> Result<u64> {
        Err(crate::Error::invalid("this backend cannot count tokens"))
    }

    /// The models that `account` can use. This makes no model request.
    async fn models(&self, _account: &Account) -> Result<Vec<OfferedModel>> {
        Err(crate::Error::invalid("this backend cannot list its models"))
    }
}

#[async_trait]
impl<B: Backend + ?Sized> Backend for Arc<B> {
    fn capabilities(&self) -> Capabilities {
        (**self).capabilities()
    }

    fn state_dir(&self) -> Option<&Path> {
        (**self).state_dir()
    }

    async fn identity(&self, account: &Account) -> Result<Identity> {
        (**self).identity(account).await
    }

    async fn launch(&self, launch: Launch) -> Result<Box<dyn Process>> {
        (**self).launch(launch).await
    }

    async fn count_tokens(&self, launch: Launch) -> Result<u64> {
        (**self).count_tokens(launch).await
    }

    async fn models(&self, account: &Account) -> Result<Vec<OfferedModel>> {
        (**self).models(account).await
    }
}

/// A live process. Dropping it, at any point, ends it and must cause no request.
#[async_trait]
pub trait Process: Send {
    /// Gets ready to make the request for `call`, in whichever way is exact.
    ///
    /// After [`Staged::Inexact`] or an error, core imports the history into a new process. By default
    /// this leaves it to [`stage`](Self::stage).
    async fn take(&mut self, call: &Call) -> Result<Staged> {
        match call.held {
            Some(held) => self.stage(&call.history, held).await,
            None => Ok(Staged::Inexact),
        }
    }

    /// The simple form of [`take`](Self::take), for a backend up to [`Reuse::Append`]: brings the
    /// process up to `history`, which is what it holds plus [`History::since`] `held`. Right after a
    /// launch there may be nothing to add.
    async fn stage(&mut self, _history: &Arc<History>, _held: Mark) -> Result<Staged> {
        Ok(Staged::Inexact)
    }

    /// Makes the request. An error promises that none was made, so that core may import instead.
    async fn request(&mut self) -> Result<()>;

    /// The next piece of the reply. An error ends the call.
    async fn next(&mut self) -> Result<Output>;

    /// Says that nothing will go on from the last request: its reply is cancelled, has failed or is
    /// not reusable. Returns at once, with whether the process stops and waits to be rewound.
    fn interrupt(&mut self) -> bool {
        false
    }

    /// Whether the process is still there, as far as is known without waiting.
    fn is_alive(&self) -> bool {
        true
    }
}

/// What the model is to answer, as a process is given it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Call {
    /// The model, prompt, tools and options. It differs from the launch's only as far as the
    /// backend's [`Reuse`] allows.
    pub setup: Arc<Setup>,
    /// The whole history.
    pub history: Arc<History>,
    /// Where the process stands in that history, if the call goes on from all that it holds.
    /// Otherwise nothing that the two do not share may reach the model.
    pub held: Option<Mark>,
    /// Where its request is to be cached. Below [`Reuse::Rewind`] these differ from the launch's only
    /// where that is worth a new process, and the end is marked only together with the prompt.
    pub breakpoints: Breakpoints,
    /// How long core waits for the reply, if that is not the [launch's](Launch::idle_timeout).
    pub idle_timeout: Option<Duration>,
}

impl Call {
    /// A call that goes on from `held`, with breakpoints at the prompt and the end.
    pub fn new(setup: Arc<Setup>, history: Arc<History>, held: Option<Mark>) -> Self {
        Self { setup, history, held, breakpoints: Breakpoints::default(), idle_timeout: None }
    }
}

/// How a process has taken a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Staged {
    /// It has gone on from what it held, and its request will be the one that a new process would make.
    Exact,
    /// The same, but it has first gone back to an earlier place.
    Rewound,
    /// It could not be kept from making that request already. Core takes its reply as the call's.
    Requested,
    /// It would alter the call.
    Inexact,
}

/// A piece of a reply.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Output {
    /// An event for the host.
    Event(Event),
    /// Nothing to show, but the model is at work: the idle timeout starts again.
    Progress,
    /// The service's id for the request.
    RequestId(Arc<str>),
    /// What the backend knows of the reply beyond its events.
    Figures(Figures),
    /// The reply is complete.
    End {
        /// Whether the process now holds exactly the history and this reply, and will make no
        /// request by itself.
        reusable: bool,
    },
}

/// What a backend knows of a reply beyond its events.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Figures {
    /// The model's context window, in tokens.
    pub context_window: Option<u64>,
    /// What the request would cost at the API's list prices.
    pub cost_usd: Option<f64>,
}

impl Figures {
    /// The figures that are known.
    pub fn new(context_window: Option<u64>, cost_usd: Option<f64>) -> Self {
        Self { context_window, cost_usd }
    }
}

/// What a backend's processes can do. This also selects the behaviour tests that apply. The default
/// is nothing beyond one call.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// Which calls a process can take beside the one that it was launched for.
    pub reuse: Reuse,
    /// Whether it sends a setup's [`Options`](crate::Options) and betas, every field of its tools, and
    /// a history's [directives](History::directives). Otherwise core applies the directives to the
    /// prompt and the tools and leaves the rest out, with a notice, or refuses a call that needs them.
    pub sends_everything: bool,
    /// Whether it reports the account's allowance.
    pub reports_allowance: bool,
}

impl Capabilities {
    /// Those of a backend that sends everything and reports the allowance.
    pub const fn new(reuse: Reuse) -> Self {
        Self { reuse, sends_everything: true, reports_allowance: true }
    }
}

/// Which calls a live process can take. Each level includes those before it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Reuse {
    /// None but its first.
    #[default]
    Never,
    /// One that adds a user message or tool results to what it holds, with the same setup.
    Append,
    /// One with any history, effort, output cap, [`Options`](crate::Options) and [`Breakpoints`]. It can also be
    /// [interrupted](Process::interrupt).
    Rewind,
    /// Also one with any prompt and tools, if it was launched as a [`Purpose::Standby`].
    Standby,
}

/// What a process is launched for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// A call with this setup and history, which may be yet to come.
    Call,
    /// A call whose history, prompt and tools are not known yet.
    Standby,
    /// One request that refreshes the prompt cache. It must run no hook and leave nothing on disk.
    Probe,
}

/// The backend's part of a launch signature: a process serves only calls with an equal one.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// The backend's name, such as `print`.
    pub backend: Arc<str>,
    /// The version of what it runs.
    pub version: Arc<str>,
    /// A digest of anything else that can change while the host runs, such as the binary.
    pub configuration: Digest,
}

impl Identity {
    /// An identity with no further configuration.
    pub fn new(backend: impl Into<Arc<str>>, version: impl Into<Arc<str>>) -> Self {
        Self { backend: backend.into(), version: version.into(), configuration: Digest::of([]) }
    }

    /// Sets the digest of the configuration.
    #[must_use]
    pub fn configured(self, configuration: Digest) -> Self {
        Self { configuration, ..self }
    }
}

/// What a process is launched with.
///
/// ```
/// use tether_core::backend::Launch;
/// use tether_core::{Account, Backend};
/// use tether_testkit::MemoryBackend;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// # let request = tether_core::Request::new("sonnet", [tether_core::Message::user("Name a knot.")]);
/// let mut launch = Launch::new(request)?;
/// launch.account = Account::new("work", "/profiles/work");
/// let process = MemoryBackend::new().launch(launch).await?;
/// assert!(process.is_alive());
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Launch {
    /// The model, prompt, tools and options.
    pub setup: Arc<Setup>,
    /// Whose login to use.
    pub account: Account,
    /// The history. That of a spare may be empty or end with a reply, but never with open calls.
    pub history: Arc<History>,
    /// Those of the call that it is launched for, as far as that is known.
    pub breakpoints: Breakpoints,
    /// What it is for.
    pub purpose: Purpose,
    /// Why no other process would do. This is only for records.
    pub cause: Cause,
    /// Where the process reports what is no part of a reply. Shutdown waits until this is
    /// dropped, so keep it until the process is really gone.
    pub reporter: Reporter,
    /// How long core waits for any one step of the process before it drops it.
    pub idle_timeout: Duration,
}

impl Launch {
    /// What a [`Tether`](crate::Tether) with the default settings would launch for `request`, so that
    /// a backend can be tested alone. Any field can be changed afterwards.
    pub fn new(request: Request) -> Result<Self> {
        request.setup.check()?;
        let history = Arc::new(History::new(request.messages)?);
        Ok(Self {
            setup: Arc::new(request.setup),
            account: Account::default(),
            breakpoints: Breakpoints::default(),
            purpose: Purpose::Call,
            cause: if history.has_reply() { Cause::NoProcess } else { Cause::NewConversation },
            history,
            reporter: Reporter::new(|_: &crate::Record| {}),
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
        })
    }
}
