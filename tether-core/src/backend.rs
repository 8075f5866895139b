//! The seam between core and one way of reaching a model.
//!
//! A backend translates; core decides. A [`Backend`] launches a [`Process`] that holds a history,
//! and core drives each call through three steps:
//!
//! 1. [`Process::stage`] hands over whatever the process does not hold yet. Nothing is billed.
//! 2. [`Process::request`] makes the one request, once the overage guard has agreed.
//! 3. [`Process::next`] gives the reply, event by event.
//!
//! A process is only a cache. On any doubt core drops it, and launches another with the whole history.
//! Each of the [`Capabilities`] spares some of those launches. A backend that cannot keep processes
//! at all declares none, and every call is an import.

mod reporter;

use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use async_trait::async_trait;

pub use self::reporter::Reporter;
pub use crate::history::directive::Directive;
pub use crate::history::prefix::Digest;
pub use crate::history::{History, Mark};
pub use crate::message::assembler::Assembler;
use crate::{Account, Cause, Error, ErrorKind, Event, Request, Result, Setup};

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

    /// A private folder in which core may keep the overage guard's state between runs.
    fn state_dir(&self) -> Option<&Path> {
        None
    }

    /// What a process launched now would be. This is asked on every call, so it should be cheap.
    async fn identity(&self, account: &Account) -> Result<Identity>;

    /// Starts a process that holds `launch.history`, and makes no request.
    ///
    /// Dropping the future must end what it has started.
    async fn launch(&self, launch: Launch) -> Result<Box<dyn Process>>;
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
}

/// A live process. Dropping it, at any point, ends it and must cause no request.
#[async_trait]
pub trait Process: Send {
    /// Gives the setup of the call that is about to be staged. It differs from the launch's only in
    /// what [`Capabilities::options`] names, and only for a backend that declares that.
    ///
    /// Returns whether the process takes it. If not, it serves only calls with the launch's options.
    fn set_setup(&mut self, _setup: &Arc<Setup>) -> bool {
        false
    }

    /// Brings the process up to `history`, which is what it holds plus [`History::since`] `held`.
    /// Right after a launch there may be nothing to add.
    ///
    /// After [`Staged::Inexact`] core tries [`Process::rewind`], if the backend declares that. Otherwise,
    /// and after an error, it imports the history into a new process.
    async fn stage(&mut self, history: &Arc<History>, held: Mark) -> Result<Staged>;

    /// Stages `history` from whatever the process holds, which may be another conversation. Nothing
    /// that the two do not share may reach the model. See [`Capabilities::rewind`].
    async fn rewind(&mut self, _history: &Arc<History>) -> Result<Staged> {
        Ok(Staged::Inexact)
    }

    /// Says that nothing will go on from the last request: its reply is cancelled, has failed or is
    /// not reusable. Returns at once, with whether the process stops and waits to be rewound.
    fn interrupt(&mut self) -> bool {
        false
    }

    /// Makes a standby the process that a launch with `history`, and the setup that it was just
    /// given, would be. See [`Capabilities::standby`].
    async fn import(&mut self, _history: &Arc<History>) -> Result<()> {
        Err(Error::new(ErrorKind::Internal, "the backend declares `standby`, but has none"))
    }

    /// Makes the request. An error promises that none was made, so that core may import instead.
    async fn request(&mut self) -> Result<()>;

    /// The next piece of the reply. An error ends the call.
    async fn next(&mut self) -> Result<Output>;

    /// Whether its model is known to run only on usage credits.
    fn needs_credits(&self) -> bool {
        false
    }

    /// Whether the process is still there, as far as is known without waiting.
    fn is_alive(&self) -> bool {
        true
    }
}

/// Whether a process can take new input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Staged {
    /// Its request will be the one that an import would make.
    Exact,
    /// It would alter the input.
    Inexact,
    /// It could not be kept from making that request already. Core takes its reply as the call's.
    Requested,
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

/// What a backend's processes can do. They also select the behaviour tests that apply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// A process takes a user message after a reply.
    pub append: bool,
    /// A process takes tool results after a reply.
    pub handoff: bool,
    /// A process reports the account's allowance.
    pub allowance: bool,
    /// A process takes another effort, output cap and [`Options`](crate::Options) for each call.
    pub options: bool,
    /// A launch takes a history's [directives](History::directives). Otherwise core applies them to the
    /// prompt and the tools, with a notice.
    pub directives: bool,
    /// A launch sends a setup's [`Options`](crate::Options) and betas, and every field of its tools.
    /// Otherwise core leaves them out with a notice, or refuses a call that depends on them.
    pub fields: bool,
    /// A process can be [interrupted](Process::interrupt) and [rewound](Process::rewind).
    pub rewind: bool,
    /// A process that is launched for [`Cause::Standby`] waits for its history, prompt and tools until
    /// [`Process::import`].
    pub standby: bool,
}

impl Capabilities {
    /// `append`, `handoff` and `allowance`.
    pub const WARM: Self = Self {
        append: true,
        handoff: true,
        allowance: true,
        options: false,
        directives: false,
        fields: false,
        rewind: false,
        standby: false,
    };

    /// Adds [`fields`](Self::fields).
    #[must_use]
    pub const fn with_fields(self) -> Self {
        Self { fields: true, ..self }
    }

    /// Adds [`options`](Self::options), and [`fields`](Self::fields).
    #[must_use]
    pub const fn with_options(self) -> Self {
        Self { options: true, ..self.with_fields() }
    }

    /// Adds [`directives`](Self::directives).
    #[must_use]
    pub const fn with_directives(self) -> Self {
        Self { directives: true, ..self }
    }

    /// Adds [`rewind`](Self::rewind).
    #[must_use]
    pub const fn with_rewind(self) -> Self {
        Self { rewind: true, ..self }
    }

    /// Adds [`standby`](Self::standby), and [`options`](Self::options).
    #[must_use]
    pub const fn with_standby(self) -> Self {
        Self { standby: true, ..self.with_options() }
    }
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
    /// Why it is launched. A [`Cause::Probe`] must run no hook and leave nothing on disk.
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
            cause: if history.has_reply() { Cause::NoProcess } else { Cause::NewConversation },
            history,
            reporter: Reporter::new(|_: &crate::Record| {}),
            idle_timeout: DEFAULT_IDLE_TIMEOUT,
        })
    }
}
