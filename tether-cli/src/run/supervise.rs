//! Runs a program as if tether were not between it and its caller.

use std::io;
use std::process::{Command, ExitStatus};

/// Passes on each signal that another process sends. Those of a terminal, and others to the whole
/// group, reach the program by themselves.
#[cfg(unix)]
pub(super) fn run(mut command: Command) -> io::Result<ExitStatus> {
    use rustix::process::{Pid, Signal, getpgid, getpgrp, kill_process};
    use signal_hook::iterator::SignalsInfo;
    use signal_hook::iterator::exfiltrator::WithOrigin;

    const PASSED: [Signal; 7] = [
        Signal::HUP,
        Signal::INT,
        Signal::QUIT,
        Signal::TERM,
        Signal::USR1,
        Signal::USR2,
        Signal::ALARM,
    ];

    tether_claude::process::child::die_with_this_thread(&mut command);
    let mut child = command.spawn()?;
    // Only now, so that the program inherits a signal that `nohup` or a shell has set to be ignored.
    let mut signals = SignalsInfo::<WithOrigin>::new(
        PASSED.iter().chain([&Signal::CHILD]).map(|it| it.as_raw()),
    )?;
    let mut bystander = Bystander::start();
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for origin in signals.wait() {
            // A terminal that hangs up tells only the leader of its session, which may be this process.
            let is_only_ours = origin.process.is_some() || origin.signal == Signal::HUP.as_raw();
            let Some(signal) = PASSED.into_iter().find(|it| it.as_raw() == origin.signal) else {
                continue;
            };
            let pid = Pid::from_child(&child);
            let has_reached_it = bystander.was_hit() && getpgid(Some(pid)) == Ok(getpgrp());
            if is_only_ours && !has_reached_it {
                kill_process(pid, signal).ok();
            }
        }
    }
}

/// An idle process in this one's group. A signal does not say whom it was sent to, but one that was sent to
/// the group ends this too. It ends with its input.
#[cfg(unix)]
struct Bystander(Option<std::process::Child>);

#[cfg(unix)]
impl Bystander {
    fn start() -> Self {
        use std::process::Stdio;

        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "ulimit -c 0; read -r line"]).env_clear();
        Self(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok())
    }

    /// Whether the signal that has just come has ended it. Another takes its place.
    fn was_hit(&mut self) -> bool {
        use std::os::unix::process::ExitStatusExt;

        // A signal to the group has been queued for it by now, and is taken before the end of its input.
        let ended = std::mem::replace(self, Self::start()).0.and_then(|mut it| it.wait().ok());
        ended.is_some_and(|status| status.signal().is_some())
    }
}

/// The console sends Ctrl-C to the program too, which decides whether to end.
#[cfg(windows)]
pub(super) fn run(mut command: Command) -> io::Result<ExitStatus> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _entered = runtime.enter();
    let _ignored = tokio::signal::windows::ctrl_c()?;
    command.status()
}

/// Ends this process as the program has ended. A shell stops its script only at a death by the signal.
pub(super) fn exit_as(status: ExitStatus) -> ! {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        signal_hook::low_level::emulate_default_handler(signal).ok();
        std::process::exit(128 + signal);
    }
    std::process::exit(status.code().unwrap_or(1))
}
