//! Serving one host over JSON lines, whatever its ops. `tether stdio` and `tether pi serve` are
//! each a [`Dialect`] on this.

mod frames;
mod server;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tether_core::{Error, Result, Tether};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::server::Server;
pub use self::server::{AtEnd, Dialect, Exchange};
use crate::options::Options;
use crate::terminal;

/// How many frames may wait for the host before turns are held back.
const BUFFERED_FRAMES: usize = 64;

/// How long after a signal a host that does not read is waited for.
const LAST_CALL: Duration = Duration::from_secs(3);

/// How long the replies of a batch may still take once the host has left.
const WIND_DOWN_TIME: Duration = Duration::from_mins(10);

/// Serves standard input and output, until the input ends or a signal comes.
pub async fn serve<D: Dialect>(
    options: &Options,
    at_end: AtEnd,
    dialect: impl FnOnce(Tether) -> Result<D>,
) -> Result<()> {
    let signal = terminal::any_signal().map_err(|error| Error::io("listen for signals", error))?;
    let signal = signal.shared();
    let tether = options.tether().await?;
    let service = Arc::new(dialect(tether.clone())?);
    let stop = CancellationToken::new();
    let (output, queue) = mpsc::channel(BUFFERED_FRAMES);

    let serve = async {
        let read =
            Server::new(service.clone(), output, stop.clone()).run(tokio::io::stdin(), at_end);
        let write = async {
            let _stop = stop.drop_guard_ref();
            let write = || frames::write_all(queue, io::stdout().lock());
            terminal::written(terminal::blocking(write).await)
        };
        let (read, written) = tokio::join!(read, write);
        read.and(written)
    };
    let serve_until_signal = async {
        let give_up = async {
            signal.clone().await;
            stop.cancel();
            tokio::time::sleep(LAST_CALL).await;
        };
        tokio::select! {
            outcome = serve => outcome,
            () = give_up => Ok(()),
        }
    };
    // Apart from the rest, so that a host that is slow to read keeps no process alive.
    let shut_down = async {
        stop.cancelled().await;
        tokio::select! {
            biased;
            () = signal.clone() => {}
            _ = tokio::time::timeout(WIND_DOWN_TIME, service.wind_down()) => {}
        }
        tether.shutdown().await;
    };
    tokio::join!(serve_until_signal, shut_down).0
}
