//! The files that a hooked program loads. They are those of the packages, which `hooks/` links to.

use std::path::{Path, PathBuf};

use tether_core::backend::Digest;
use tether_core::{Error, Result, private};

pub(super) const PYTHON: &str = "python";
pub(super) const PRELOAD: &str = "node/preload.cjs";

/// Each file under its place in the folder.
const FILES: [(&str, &str); 12] = [
    ("python/sitecustomize.py", include_str!("../../hooks/sitecustomize.py")),
    ("python/_tether_run/__init__.py", ""),
    ("python/_tether_run/_child.py", include_str!("../../hooks/_child.py")),
    ("python/_tether_run/_exchange.py", include_str!("../../hooks/_exchange.py")),
    ("python/_tether_run/_hook.py", include_str!("../../hooks/_hook.py")),
    (PRELOAD, include_str!("../../hooks/preload.cjs")),
    ("node/hook.cjs", include_str!("../../hooks/hook.cjs")),
    ("node/index.mjs", include_str!("../../hooks/index.mjs")),
    ("node/child.mjs", include_str!("../../hooks/child.mjs")),
    ("node/exchange.mjs", include_str!("../../hooks/exchange.mjs")),
    ("node/program.mjs", include_str!("../../hooks/program.mjs")),
    ("node/client.mjs", include_str!("../../hooks/client.mjs")),
];

// Without links, git writes each link's target as its text.
const _: () = assert!(FILES[0].1.len() > 100, "check the sources out with `core.symlinks=true`");

/// Writes what is missing of them, and gives their folder. Each release has its own, which stays, since a
/// program's children may outlive it.
pub(super) fn write(home: &Path) -> Result<PathBuf> {
    let digest = Digest::of(FILES.map(|(_, text)| text.as_bytes())).to_string();
    let folder = home.join("hooks").join(digest.chars().take(12).collect::<String>());
    for (name, text) in FILES {
        let path = folder.join(name);
        if !std::fs::read(&path).is_ok_and(|stored| stored == text.as_bytes()) {
            private::replace_unsynced(&path, text.as_bytes())
                .map_err(|error| Error::io(format_args!("write {}", path.display()), error))?;
        }
    }
    Ok(folder)
}
