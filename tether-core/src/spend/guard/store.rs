//! Where the guard's state outlasts a process.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Standing;
use crate::private;

/// Format 1 lacks the latches of single families, and is read as it is.
const FORMAT: u32 = 2;

/// Keeps each account's [`Standing`]. Its methods may block: they never run on the async runtime.
///
/// ```
/// use std::collections::HashMap;
/// use std::io;
/// use std::sync::Mutex;
///
/// use tether_core::guard::{GuardStore, Standing};
/// use tether_core::Tether;
/// use tether_testkit::MemoryBackend;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> tether_core::Result<()> {
/// #[derive(Debug, Default)]
/// struct InMemory(Mutex<HashMap<String, Standing>>);
///
/// impl GuardStore for InMemory {
///     fn load(&self, account: &str) -> io::Result<Standing> {
///         Ok(self.0.lock().unwrap().get(account).cloned().unwrap_or_default())
///     }
///
///     fn update(&self, account: &str, change: &dyn Fn(&mut Standing)) -> io::Result<()> {
///         Ok(change(self.0.lock().unwrap().entry(account.into()).or_default()))
///     }
/// }
///
/// let tether = Tether::builder(MemoryBackend::new()).guard_store(InMemory::default()).build();
/// assert_eq!(tether.allowance(None).await?, None);
/// # Ok(())
/// # }
/// ```
pub trait GuardStore: Debug + Send + Sync + 'static {
    /// What is stored, or the default. An error refuses the call, since a latch may be hidden.
    fn load(&self, account: &str) -> io::Result<Standing>;

    /// Applies `change` to what is stored, with no other update in between.
    fn update(&self, account: &str, change: &dyn Fn(&mut Standing)) -> io::Result<()>;
}

/// A private JSON file that any number of processes can share.
#[derive(Debug, Clone)]
pub struct FileStore {
    path: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct StoredStanding {
    version: u32,
    accounts: BTreeMap<String, Standing>,
}

/// What every format starts with, whatever its shape.
#[derive(Deserialize)]
struct Header {
    version: u32,
}

impl FileStore {
    /// The name of the file in [`Backend::state_dir`](crate::Backend::state_dir).
    pub const FILE_NAME: &str = "allowance.json";

    /// A store in this file. It and its folder are made on the first update.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    fn read(&self) -> io::Result<StoredStanding> {
        let path = self.path.display();
        let text = match std::fs::read_to_string(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(StoredStanding { version: FORMAT, accounts: BTreeMap::new() });
            }
            read => {
                read.map_err(|error| io::Error::new(error.kind(), format!("{path}: {error}")))?
            }
        };
        let text = text.trim_start_matches('\u{feff}');
        let fault = match (serde_json::from_str(text), serde_json::from_str(text)) {
            (Ok(Header { version }), _) if !(1..=FORMAT).contains(&version) => {
                format!("has format {version}, which needs a newer tether")
            }
            (_, Ok(stored)) => return Ok(stored),
            (_, Err(error)) => format!("is broken ({error})"),
        };
        let message = format!("{path} {fault}; removing it forgets any latched overage");
        Err(io::Error::new(io::ErrorKind::InvalidData, message))
    }
}

impl GuardStore for FileStore {
    fn load(&self, account: &str) -> io::Result<Standing> {
        Ok(self.read()?.accounts.remove(account).unwrap_or_default())
    }

    fn update(&self, account: &str, change: &dyn Fn(&mut Standing)) -> io::Result<()> {
        let _lock = private::lock(&self.path)?;
        let mut stored = self.read()?;
        change(stored.accounts.entry(account.to_owned()).or_default());
        stored.version = FORMAT;
        private::replace(&self.path, &serde_json::to_vec_pretty(&stored)?)
    }
}
