//! A process that is not our child. It is known by id and start time, since ids are reused and a
//! stranger must never be killed.

use rustix::process::{Pid, Signal, kill_process};

pub(super) use self::platform::PRINT_IDENTITY;

pub(super) struct Process {
    id: u32,
    started: String,
}

impl Process {
    /// Parses the line that the shell command [`PRINT_IDENTITY`] prints.
    pub(super) fn from_identity(line: &str) -> Option<Self> {
        let (id, rest) = line.split_once(' ')?;
        Some(Self { id: id.parse().ok()?, started: platform::start_time(rest)? })
    }

    pub(super) fn id(&self) -> u32 {
        self.id
    }

    pub(super) fn is_alive(&self) -> bool {
        platform::running_since(self.id).is_some_and(|started| started == self.started)
    }

    pub(super) fn kill(&self) {
        self.signal(Signal::KILL);
    }

    pub(super) fn signal(&self, signal: Signal) {
        if let Some(pid) = self.id.try_into().ok().and_then(Pid::from_raw)
            && self.is_alive()
        {
            // It may just have exited by itself.
            let _ = kill_process(pid, signal);
        }
    }
}

#[cfg(target_os = "linux")]
mod platform {
    /// Only builtins, so that tracking adds no fork to a launch.
    pub(in crate::sandbox) const PRINT_IDENTITY: &str =
        r#"read -r stat </proc/$$/stat; printf '%s\n' "$stat""#;

    // Field numbers from proc_pid_stat(5).
    const STATE: usize = 3;
    const THREADS: usize = 20;
    const START_TIME: usize = 22;

    pub(super) fn start_time(stat: &str) -> Option<String> {
        field(stat, START_TIME).map(str::to_owned)
    }

    pub(super) fn running_since(id: u32) -> Option<String> {
        let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The main thread shows as a zombie while the others still hold the files open.
        let ended = matches!(field(&stat, STATE)?, "Z" | "X")
            && matches!(field(&stat, THREADS)?, "0" | "1");
        if ended { None } else { start_time(&stat) }
    }

    fn field(stat: &str, number: usize) -> Option<&str> {
        // The name before the state is in parentheses, and may hold spaces and more of them.
        let (_, from_state) = stat.rsplit_once(')')?;
        from_state.split_whitespace().nth(number - STATE)
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::process::Command;

    pub(in crate::sandbox) const PRINT_IDENTITY: &str =
        r#"echo "$$ $(LC_ALL=C TZ=UTC /bin/ps -o lstart= -p $$)""#;

    pub(super) fn start_time(lstart: &str) -> Option<String> {
        Some(lstart.trim().to_owned())
    }

    pub(super) fn running_since(id: u32) -> Option<String> {
        let output = Command::new("/bin/ps")
            .args(["-o", "stat=", "-o", "lstart=", "-p", &id.to_string()])
            .envs([("LC_ALL", "C"), ("TZ", "UTC")])
            .output()
            .ok()?;
        let line = String::from_utf8_lossy(&output.stdout);
        let (state, lstart) = line.trim().split_once(' ')?;
        if state.starts_with('Z') { None } else { start_time(lstart) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reused_id_is_not_the_same_process() {
        let id = std::process::id();
        assert!(Process { id, started: platform::running_since(id).unwrap() }.is_alive());
        assert!(!Process { id, started: "earlier".into() }.is_alive());
    }
}
