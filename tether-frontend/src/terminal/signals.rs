//! The signals that end a command.

use std::io;

use tether_core::{Error, ErrorKind, Result};

/// Runs `work`, unless Ctrl-C drops it first.
pub async fn interruptible<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        Ok(()) = tokio::signal::ctrl_c() => Err(Error::new(ErrorKind::Cancelled, "interrupted")),
        outcome = work => outcome,
    }
}

/// Runs `work`, unless SIGTERM or SIGHUP drops it first. Left to itself, such a signal would leave scratch
/// files behind, and could kill a CLI that is renewing its login.
pub async fn terminable<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let terminated = termination().map_err(|error| Error::io("listen for signals", error))?;
    #[cfg(unix)]
    let modes = rustix::termios::tcgetattr(io::stdin());
    tokio::select! {
        biased;
        () = terminated => {}
        outcome = work => return outcome,
    }
    // A line editor that waits for a key cannot be told to restore the terminal.
    #[cfg(unix)]
    if let Ok(modes) = modes
        && rustix::termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp())
    {
        rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Now, &modes).ok();
    }
    Err(Error::new(ErrorKind::Cancelled, "terminated"))
}

/// Listens from now on for SIGTERM, SIGHUP or Ctrl-C.
pub fn any_signal() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut interrupt = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    #[cfg(windows)]
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    let terminated = termination()?;
    Ok(async move {
        tokio::select! {
            () = terminated => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(unix)]
fn termination() -> io::Result<impl Future<Output = ()>> {
    use futures::future::OptionFuture;
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = (!ignores_hang_up()).then(|| signal(SignalKind::hangup())).transpose()?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            Some(_) = OptionFuture::from(hang_up.as_mut().map(|it| it.recv())) => {}
        }
    })
}

#[cfg(not(unix))]
fn termination() -> io::Result<impl Future<Output = ()>> {
    Ok(std::future::pending())
}

/// Whether the program runs under `nohup`. To listen for the signal would undo that.
#[cfg(unix)]
fn ignores_hang_up() -> bool {
    // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only writes to it.
    #[allow(unsafe_code)]
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
