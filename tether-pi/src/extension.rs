//! The file that Pi loads, and its place in Pi's agent folder.

use std::path::{self, Path, PathBuf};
use std::{env, fs, io};

use serde_json::{Map, json};
use tether_core::limits::MAX_LINE_BYTES;
use tether_core::model::Model;
use tether_core::{Error, ErrorKind, Result, private};

use super::failure::Failure;

/// The version of the frames between extension and sidecar. It rises with each change that an
/// installed extension could not follow.
pub(crate) const PROTOCOL: u32 = 2;

/// The error for an extension whose frames this release cannot follow.
pub(crate) fn outdated() -> Error {
    Error::new(
        ErrorKind::Config,
        "Pi's extension is from another release; run `tether pi install` again",
    )
}

/// The parts of the extension, each after those that it imports.
const PARTS: [&str; 12] = [
    include_str!("../extension/pi.ts"),
    include_str!("../extension/client.mjs"),
    include_str!("../extension/frames.ts"),
    include_str!("../extension/wording.ts"),
    include_str!("../extension/transcript.ts"),
    include_str!("../extension/session.ts"),
    include_str!("../extension/provider.ts"),
    include_str!("../extension/status.ts"),
    include_str!("../extension/guests.ts"),
    include_str!("../extension/turns.ts"),
    include_str!("../extension/commands.ts"),
    include_str!("../extension/tether.ts"),
];
const SETUP_LINE: &str = "export declare const SETUP: Setup;";

/// How an installed file starts. Later releases know their own file by it, so it never changes.
const MARK: &str = "// Written by `tether pi install`.";

/// The extension in one agent folder, installed or not. Its methods block.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Extension {
    path: PathBuf,
}

impl Extension {
    /// The extension in this agent folder. A leading `~` is the home folder, as it is for Pi.
    pub fn in_folder(agent_folder: &Path) -> Result<Self> {
        let folder = match agent_folder.strip_prefix("~") {
            Err(_) => agent_folder.to_owned(),
            Ok(rest) => env::home_dir().map(|home| home.join(rest)).ok_or_else(|| {
                Error::new(ErrorKind::Config, "there is no home folder; name Pi's agent folder")
            })?,
        };
        Ok(Self { path: folder.join("extensions").join("tether.ts") })
    }

    /// Where the file is, or would be.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes the extension, which will run `program pi serve`. It replaces an earlier install,
    /// and no other file.
    pub fn install(&self, program: &Path) -> Result<()> {
        self.installed()?;
        let program = path::absolute(program).map_err(|error| Error::io("find tether", error))?;
        let program = program.to_str().ok_or_else(|| {
            let message = format!("the path {} is not UTF-8; move tether", program.display());
            Error::new(ErrorKind::Config, message)
        })?;
        let source = source(Some(program), "run `tether pi install` again");
        let file = format!("{MARK} Running it again undoes any edit.\n{source}");
        private::replace(&self.path, file.as_bytes()).map_err(|error| self.cannot("write", error))
    }

    /// The program that the installed extension runs, or `None` if there is no extension.
    pub fn program(&self) -> Result<Option<PathBuf>> {
        let read = |line: &str| {
            let value = line.trim().strip_prefix(r#""program":"#)?;
            serde_json::from_str(value.trim_end_matches(',')).ok()
        };
        Ok(self.installed()?.and_then(|source| source.lines().find_map(read)))
    }

    /// The extension as the npm package holds it, beside a `program.mjs` that finds
    /// the program.
    pub fn packaged_source() -> String {
        let source = source(None, "install the package again");
        format!(
            "import {{ locate }} from \"./program.mjs\";\n{source}\nSETUP.program = locate();\n"
        )
    }

    /// Removes the extension, and says whether it was there.
    pub fn uninstall(&self) -> Result<bool> {
        let was_installed = self.installed()?.is_some();
        if was_installed {
            fs::remove_file(&self.path).map_err(|error| self.cannot("remove", error))?;
        }
        Ok(was_installed)
    }

    /// The installed file's text. Anything else in its place is an error.
    fn installed(&self) -> Result<Option<String>> {
        let content = match fs::symlink_metadata(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Ok(entry) if !entry.is_file() => Ok(Vec::new()),
            entry => entry.and_then(|_| fs::read(&self.path)),
        };
        let content = content.map_err(|error| self.cannot("read", error))?;
        let content = String::from_utf8_lossy(&content);
        if content.trim_start_matches('\u{feff}').starts_with(MARK) {
            return Ok(Some(content.into_owned()));
        }
        let path = self.path.display();
        let message = format!("tether did not write {path}, and has left it alone; move it away");
        Err(Error::new(ErrorKind::Config, message))
    }

    fn cannot(&self, verb: &str, error: io::Error) -> Error {
        Error::io(format_args!("{verb} {}", self.path.display()), error)
    }
}

fn source(program: Option<&str>, if_missing: &str) -> String {
    // The extension has to say these by itself, since no sidecar can.
    let failure = |kind, detail: &str| Failure::from(Error::new(kind, detail));
    let setup = json!({
        "program": program,
        "arguments": ["pi", "serve", "--protocol", PROTOCOL.to_string()],
        "maxLineBytes": MAX_LINE_BYTES,
        "commands": {
            "claude-accounts": "List, add, log in to, switch or remove your Claude accounts",
            "claude-cli": "Show, install or roll back the Claude Code that tether runs",
            "tether": "Show the last route or your usage, change a setting, or check the set-up",
            "warm": "Keep this session's prompt cache alive while it waits, or refresh it now",
        },
        // With no default, Pi takes the first model, and its own first can run on credits. This is
        // what `sonnet` means, and then the one before it, for a Pi that does not know it.
        "firstModels": ["claude-sonnet-5-6", "claude-sonnet-5-5"],
        // A plan includes less of some windows than the API, which Pi knows.
        "windows": Map::from_iter(Model::all().map(|(id, model)| (id, model.window.into()))),
        "installedTwice": "tether is installed more than once, so Pi has numbered its commands, and \
            sends one with no number to the model. Keep one of these: delete a file that is in Pi's \
            `extensions` folder, or take a package away with `pi remove`.",
        "missing": failure(ErrorKind::NotInstalled, if_missing),
        "refused": failure(ErrorKind::Config, "tether would not start"),
        "lost": failure(ErrorKind::Exited, "tether has ended, and starts again with the next call"),
        "tooLong": failure(ErrorKind::ContextOverflow, "the request is larger than tether takes"),
    });
    let joined = PARTS.map(without_imports_of_parts).join("\n");
    joined.replacen(SETUP_LINE, &format!("const SETUP: Setup = {setup:#};"), 1)
}

/// In one file, the parts see each other's names with no import.
fn without_imports_of_parts(part: &str) -> String {
    let statements = part.split_inclusive(";\n").map(|statement| {
        let import = statement.rfind("import ").filter(|_| statement.contains(r#" from "./"#));
        import.map_or(statement, |start| &statement[..start])
    });
    statements.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_its_own_file_is_replaced_or_removed() {
        let folder = tempfile::tempdir().unwrap();
        let extension = Extension::in_folder(folder.path()).unwrap();
        let read = || fs::read_to_string(extension.path()).unwrap();
        assert!(!extension.uninstall().unwrap());

        extension.install(Path::new("/old/tether")).unwrap();
        // As an editor on Windows may save it.
        fs::write(extension.path(), format!("\u{feff}{}", read().replace('\n', "\r\n"))).unwrap();
        assert_eq!(extension.program().unwrap(), Some("/old/tether".into()));
        extension.install(Path::new("/new/tether")).unwrap();
        assert!(read().contains("/new/tether") && !read().contains("/old/tether"));
        assert!(extension.uninstall().unwrap() && !extension.path().exists());

        fs::write(extension.path(), "// Mine.").unwrap();
        let error = extension.install(Path::new("/new/tether")).unwrap_err();
        assert!(error.to_string().contains("move it away"), "{error}");
        extension.uninstall().unwrap_err();
        assert_eq!(read(), "// Mine.");
    }
}
