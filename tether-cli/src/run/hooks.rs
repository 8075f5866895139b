//! The files that a hooked program loads. They are those of the packages, which `hooks/` links to.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tether_core::backend::Digest;
use tether_core::{Error, Result, private};

use super::variables::{self, Changes};

const VARIABLES: &str = "variables.json";
const WITNESS: &str = "last-call";
const KEEP_TIME: Duration = Duration::from_hours(90 * 24);

pub(super) const LAUNCHER: &str = "python/_tether_launch.py";
pub(super) const PYTHON: &str = "python";
pub(super) const PRELOAD: &str = "node/preload.cjs";

/// Each file under its place in the folder.
const FILES: [(&str, &str); 16] = [
    ("python/sitecustomize.py", include_str!("../../hooks/sitecustomize.py")),
    ("python/_tether_run/__init__.py", ""),
    ("python/_tether_run/_child.py", include_str!("../../hooks/_child.py")),
    ("python/_tether_run/_exchange.py", include_str!("../../hooks/_exchange.py")),
    ("python/_tether_run/_hook.py", include_str!("../../hooks/_hook.py")),
    ("python/_tether_run/_libraries.py", include_str!("../../hooks/_libraries.py")),
    ("python/_tether_run/_wire.py", include_str!("../../hooks/_wire.py")),
    (LAUNCHER, include_str!("../../hooks/_tether_launch.py")),
    (PRELOAD, include_str!("../../hooks/preload.cjs")),
    ("node/hook.cjs", include_str!("../../hooks/hook.cjs")),
    ("node/wire.cjs", include_str!("../../hooks/wire.cjs")),
    ("node/index.mjs", include_str!("../../hooks/index.mjs")),
    ("node/child.mjs", include_str!("../../hooks/child.mjs")),
    ("node/exchange.mjs", include_str!("../../hooks/exchange.mjs")),
    ("node/program.mjs", include_str!("../../hooks/program.mjs")),
    ("node/client.mjs", include_str!("../../hooks/client.mjs")),
];

// Without links, git writes each link's target as its text.
const _: () = assert!(FILES[0].1.len() > 100, "check the sources out with `core.symlinks=true`");

/// The folder of one run's hooks. Runs with equal settings share it.
pub(super) struct Hooks {
    pub(super) folder: PathBuf,
    /// What the program's environment needs.
    pub(super) changes: Changes,
}

impl Hooks {
    /// Writes what is missing of the files, and beside them the variables for these `settings`. A hook that
    /// finds those gone, since a launcher has filtered the environment, sets them again.
    pub(super) fn write(home: &Path, settings: Changes) -> Result<Self> {
        let all = home.join("hooks");
        let identity = format!("{settings:?} {:?}", variables::loading(&all)?);
        let digest =
            Digest::of(FILES.iter().map(|(_, text)| text.as_bytes()).chain([identity.as_bytes()]));
        let folder = all.join(format!("{digest:.12}"));
        let mut changes = settings;
        changes.extend(variables::loading(&folder)?);
        let stored = variables::as_json(&changes)?;
        for (name, text) in FILES.into_iter().chain([(VARIABLES, &*stored)]) {
            let path = folder.join(name);
            // The time of the variables says when the folder was last used.
            if name == VARIABLES || !fs::read(&path).is_ok_and(|stored| stored == text.as_bytes()) {
                private::replace_unsynced(&path, text.as_bytes())
                    .map_err(|error| Error::io(format_args!("write {}", path.display()), error))?;
            }
        }
        sweep(&all);
        Ok(Self { folder, changes })
    }

    /// When a call has last come through, in any run with these hooks.
    pub(super) fn last_call(&self) -> Option<Vec<u8>> {
        fs::read(self.folder.join(WITNESS)).ok()
    }
}

/// Tells each `tether run` that this process runs under that a call has come through. This blocks.
pub(crate) fn bear_witness() {
    let now = format!("{:?}", SystemTime::now());
    variables::runs().for_each(|folder| _ = fs::write(folder.join(WITNESS), &now));
}

/// Removes the folders that are no longer used. That is late, since a program's children may outlive it.
fn sweep(all: &Path) {
    for folder in fs::read_dir(all).into_iter().flatten().flatten().map(|entry| entry.path()) {
        let used = [VARIABLES, WITNESS]
            .map(|name| folder.join(name).metadata().and_then(|it| it.modified()).ok());
        if used
            .into_iter()
            .max()
            .flatten()
            .and_then(|it| it.elapsed().ok())
            .is_some_and(|age| age > KEEP_TIME)
        {
            fs::remove_dir_all(folder).ok();
        }
    }
}
