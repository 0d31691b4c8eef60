//! The signals that ask a command to stop. Each future listens from the moment that it is made.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// Ctrl-C or SIGTERM.
pub fn stop() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Also the closing of the terminal, for commands that have something to clear away.
pub fn stop_or_hang_up() -> io::Result<impl Future<Output = ()>> {
    let (stop, mut hang_up) = (stop()?, signal(SignalKind::hangup())?);
    Ok(async move {
        tokio::select! {
            () = stop => {}
            _ = hang_up.recv() => {}
        }
    })
}
