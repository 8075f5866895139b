//! What can be known of a program before it runs: its name, and what would keep a hook from it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::hooks;

/// Programs in machine code that run scripts, or start other programs.
const RUNTIMES: [&str; 14] = [
    "python", "pypy", "node", "bun", "sh", "bash", "dash", "zsh", "env", "uv", "make", "turbo",
    "tether", "timeout",
];
/// How executables start on Linux, macOS and Windows.
const MAGIC: [&[u8]; 4] = [b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ"];

const OTHER_CAUSES: &str = "\
If the program was to make one, it may have
  - chosen another provider, or an address of its own for Anthropic's API (for OpenAI's clients, pass --openai);
  - had its calls answered by a mock;
  - left them to a native program, or to a Python client on none of httpx, requests and aiohttp;
  - started a child that has lost the hook: with a NODE_OPTIONS or PYTHONPATH of its own, behind another `sitecustomize`, or with -E, -I or -S.";

pub(super) struct Program<'a> {
    name: &'a OsString,
    arguments: &'a [OsString],
    path: Option<PathBuf>,
    /// The start of its file.
    head: Vec<u8>,
}

impl<'a> Program<'a> {
    pub(super) fn new(name: &'a OsString, arguments: &'a [OsString]) -> Self {
        let (path, mut head) = (which::which(name).ok(), Vec::new());
        if let Some(file) = path.as_ref().and_then(|path| File::open(path).ok()) {
            file.take(512).read_to_end(&mut head).ok();
        }
        Self { name, arguments, path, head }
    }

    /// Such as `python agent.py`. An argument counts only if it is a script, since any other may be a prompt.
    pub(super) fn label(&self) -> String {
        let is_script =
            |word: &&OsString| Path::new(word).extension().is_some() && Path::new(word).is_file();
        let words = [self.name].into_iter().chain(self.arguments.iter().find(is_script));
        Vec::from_iter(words.map(file_name)).join(" ")
    }

    /// The command that runs it with the hooks in the folder `hooks`.
    pub(super) fn command(&self, hooks: &Path) -> Command {
        let mut command = match (&self.path, self.isolated_python()) {
            // pipx writes such a line. That Python ignores `PYTHONPATH`, so it is given the hook as its script.
            (Some(script), Some((python, flags))) => {
                let mut command = Command::new(python);
                command.arg(flags).arg(hooks.join(hooks::LAUNCHER)).arg(script);
                command
            }
            // On Windows this also finds a `.cmd`, as a shell would.
            (Some(path), None) if cfg!(windows) => Command::new(path),
            _ => Command::new(self.name),
        };
        command.args(self.arguments);
        command
    }

    /// The Python and its flags on the first line, if those keep the hook from it.
    fn isolated_python(&self) -> Option<(&str, &str)> {
        let line = self.head.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
        let (python, flags) = str::from_utf8(line).ok()?.trim().rsplit_once(' ')?;
        (file_name(python).starts_with("python") && isolates(flags)).then_some((python, flags))
    }

    /// Why no call may have come through.
    pub(super) fn why_no_call(&self, hooks: &Path) -> String {
        let name = file_name(self.name);
        let words = || self.arguments.iter().map(|word| word.to_string_lossy());
        let scripts = ["npm", "pnpm", "yarn", "bun"]
            .contains(&&*name)
            .then(|| fs::read_to_string("package.json").ok());
        let replaces = |variable: &&str| {
            let is_replaced = |text: &str| {
                text.contains(&format!("{variable}=")) && !text.contains(&format!("${variable}"))
            };
            words().any(|word| is_replaced(&word))
                || scripts.iter().flatten().any(|it| is_replaced(it))
        };
        let is_runtime = RUNTIMES.iter().any(|it| {
            name.strip_prefix(it).is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
        });
        let is_native = MAGIC.iter().any(|magic| self.head.starts_with(magic)) && !is_runtime;
        let flag = words().take_while(|word| word.starts_with('-')).find(|word| isolates(word));
        if let Some(variable) = ["NODE_OPTIONS", "BUN_OPTIONS"].into_iter().find(replaces) {
            format!(
                "The command replaces {variable}, which loads the hook. Add to it instead: {variable}=\"${variable} ...\"."
            )
        } else if let Some(flag) = flag.filter(|_| name.starts_with("python")) {
            let launcher = hooks.join(hooks::LAUNCHER);
            format!(
                "With {flag}, Python loads no hook. Leave that out, or put {} before the script.",
                launcher.display()
            )
        } else if let Some(folder) = words().find_map(|word| other_sitecustomize(&word)) {
            format!(
                "The `sitecustomize` in {} comes before the hook on PYTHONPATH. Put that folder last.",
                folder.display()
            )
        } else if replaces(&"PYTHONPATH") {
            "The command replaces PYTHONPATH, which loads the hook. Set it before `tether run`."
                .into()
        } else if is_native {
            format!(
                "{name} is a native program. tether opens no port, so it can serve only the Python, Node and Bun programs that {name} starts."
            )
        } else {
            OTHER_CAUSES.into()
        }
    }
}

/// The folder with a `sitecustomize` that a `word` of the command puts first on `PYTHONPATH`.
fn other_sitecustomize(word: &str) -> Option<PathBuf> {
    let value =
        word.split_once("PYTHONPATH=")?.1.split_whitespace().next()?.trim_matches(['"', '\'']);
    std::env::split_paths(value).next().filter(|folder| folder.join("sitecustomize.py").is_file())
}

/// Whether these flags of Python's, such as `-Es`, keep it from loading a `sitecustomize` on `PYTHONPATH`.
fn isolates(flags: &str) -> bool {
    let letters =
        flags.strip_prefix('-').filter(|it| it.chars().all(|c| "bBdEIOPqsSuv".contains(c)));
    letters.is_some_and(|letters| letters.contains(['E', 'I', 'S']))
}

fn file_name(path: impl AsRef<Path>) -> String {
    path.as_ref().file_name().unwrap_or_default().display().to_string()
}
