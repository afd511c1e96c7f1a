//! The request to stop, from a kubelet or from Ctrl-C.

use tokio::signal::unix::{SignalKind, signal};

/// Signals are caught from this call on, even before the future is polled.
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
