//! Learns of each launch of the CLI through a wrapper script.

use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fs, io, thread};

use rustix::process::Signal;

use super::process::{PRINT_IDENTITY, Process};
use super::{PATIENCE, POLL_INTERVAL, Sandbox};

impl Sandbox {
    /// Returns a program to run in place of `claude`. It notes its process id and becomes `claude`.
    ///
    /// `--version` and `auth` do not count as launches. The same `claude` gives the same path.
    ///
    /// # Errors
    ///
    /// Fails if `claude` does not exist or the wrapper cannot be written. `PATH` is never searched.
    pub fn tracked(&self, claude: &Path) -> io::Result<PathBuf> {
        let claude = path::absolute(claude)?;
        fs::metadata(&claude).map_err(|error| {
            io::Error::new(error.kind(), format!("no CLI at {}: {error}", claude.display()))
        })?;
        let key = BuildHasherDefault::<DefaultHasher>::default().hash_one(&claude);
        let folder = self.root.join(format!("bin-{key:x}"));
        let wrapper = folder.join("claude");
        if !wrapper.exists() {
            fs::create_dir_all(folder)?;
            write_executable(&wrapper, &script(&claude, &self.launch_log()))?;
        }
        Ok(wrapper)
    }

    /// The process id of every launch through [`tracked`](Self::tracked), oldest first.
    pub fn launches(&self) -> Vec<u32> {
        self.processes().iter().map(Process::id).collect()
    }

    /// Those of [`launches`](Self::launches) that still run. A zombie does not.
    pub fn alive(&self) -> Vec<u32> {
        self.processes().iter().filter(|process| process.is_alive()).map(Process::id).collect()
    }

    /// Sends SIGKILL to those that are [`alive`](Self::alive), and blocks until they are gone.
    ///
    /// # Panics
    ///
    /// Panics if one is still there after a minute.
    pub fn kill_clis(&self) {
        assert!(self.try_kill_clis(), "these CLIs outlived SIGKILL: {:?}", self.alive());
    }

    /// Stops each of those that are [`alive`](Self::alive) whose id is `chosen` with SIGSTOP, and lets
    /// the others go on.
    pub fn freeze_clis(&self, chosen: impl Fn(u32) -> bool) {
        for process in self.processes() {
            process.signal(if chosen(process.id()) { Signal::STOP } else { Signal::CONT });
        }
    }

    fn try_kill_clis(&self) -> bool {
        let processes = self.processes();
        processes.iter().for_each(Process::kill);
        let deadline = Instant::now() + PATIENCE;
        while processes.iter().any(Process::is_alive) {
            if Instant::now() >= deadline {
                return false;
            }
            thread::sleep(POLL_INTERVAL);
        }
        true
    }

    fn processes(&self) -> Vec<Process> {
        // The first launch creates the log.
        let log = fs::read(self.launch_log()).unwrap_or_default();
        String::from_utf8_lossy(&log).lines().filter_map(Process::from_identity).collect()
    }

    fn launch_log(&self) -> PathBuf {
        self.root.join("launches")
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // A CLI that outlived its test would write into the folder while it is being removed.
        self.try_kill_clis();
    }
}

fn script(claude: &Path, log: &Path) -> OsString {
    let mut script = OsString::from("#!/bin/sh\n");
    script.push(format!(
        "case \"$*\" in\n--version | -v | auth* | *' auth status') ;;\n*) {PRINT_IDENTITY} >>"
    ));
    script.push(quoted(log));
    script.push(" ;;\nesac\nexec ");
    script.push(quoted(claude));
    script.push(" \"$@\"\n");
    script
}

fn quoted(path: &Path) -> OsString {
    let pieces: Vec<_> = path.as_os_str().as_bytes().split(|&byte| byte == b'\'').collect();
    OsString::from_vec([b"'", pieces.join(&br"'\''"[..]).as_slice(), b"'"].concat())
}

/// Has a child process write the file. If this process opened it, a fork on another thread could
/// inherit the descriptor, and running the file would then fail with `ETXTBSY`.
pub(crate) fn write_executable(path: &Path, content: &OsStr) -> io::Result<()> {
    let output = Command::new("/bin/sh")
        .args(["-c", r#"printf %s "$1" >"$2.$$" && chmod 700 "$2.$$" && mv -f "$2.$$" "$2""#, "sh"])
        .args([content, path.as_os_str()])
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .stdin(Stdio::null())
        .output()?;
    if output.status.success() {
        return Ok(());
    }
    let cause = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(format!("cannot write {}: {}", path.display(), cause.trim())))
}
