//! A JSON file in tether's home that a user may also edit by hand.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tether_core::{Error, ErrorKind, Result, private};

/// What such a file holds, with its format in the field `version`. The provided methods block.
pub trait SettingsFile: Clone + Default + PartialEq + Serialize + DeserializeOwned {
    /// The name of the file.
    const NAME: &str;
    /// The newest format that can be read.
    const FORMAT: u64;

    /// Checks and completes what was read. The error says what is wrong with it.
    fn checked(self) -> Result<Self, String>;

    /// Where the file is.
    fn path(home: &Path) -> PathBuf {
        home.join(Self::NAME)
    }

    /// What the file holds, or the default if there is none.
    fn load(home: &Path) -> Result<Self> {
        let path = Self::path(home);
        let parsed = match fs::read_to_string(&path) {
            Ok(text) => parse(text.trim_start_matches('\u{feff}')),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err("it is not UTF-8; save it as that".to_owned())
            }
            Err(error) => return Err(Error::io(format!("read {}", path.display()), error)),
        };
        parsed.map_err(|fault| {
            Error::new(ErrorKind::Config, format!("cannot use {}: {fault}", path.display()))
        })
    }

    /// Applies `change` with no other writer in between. A failed change writes nothing.
    fn update<T>(home: &Path, change: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let path = Self::path(home);
        let failed = |error| Error::io(format!("write {}", path.display()), error);
        let _lock = private::lock(&path).map_err(failed)?;
        let before = Self::load(home)?;
        let mut settings = before.clone();
        let outcome = change(&mut settings)?;
        if settings != before {
            let text = serde_json::to_string_pretty(&settings).map_err(io::Error::from);
            // The file may be a link into the user's dotfiles.
            let target = path.canonicalize().unwrap_or_else(|_| path.clone());
            text.and_then(|text| private::replace(&target, (text + "\n").as_bytes()))
                .map_err(failed)?;
        }
        Ok(outcome)
    }
}

fn parse<S: SettingsFile>(text: &str) -> Result<S, String> {
    // The format comes first, since a newer one may have another shape.
    let loose: Map<_, _> = serde_json::from_str(text).map_err(broken)?;
    match loose.get("version").and_then(Value::as_u64) {
        Some(version) if version > S::FORMAT => {
            Err(format!("it has format {version}; use a newer tether"))
        }
        _ => serde_json::from_str::<S>(text).map_err(broken)?.checked(),
    }
}

pub(super) fn broken(fault: impl Display) -> String {
    format!("{fault}; correct it or remove it")
}
