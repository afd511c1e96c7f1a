//! The request to stop, from a kubelet, from Ctrl-C or from a terminal that closes.

use std::sync::LazyLock;

use tokio::signal::unix::{SignalKind, signal};

/// As under `nohup`. It is asked only once, since catching the signal changes the answer.
static IS_HANGUP_IGNORED: LazyLock<bool> = LazyLock::new(|| {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
});

/// Signals are caught from this call on, even before the future is polled.
pub fn termination() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = if *IS_HANGUP_IGNORED { None } else { Some(signal(SignalKind::hangup())?) };
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            Some(()) = async { hangup.as_mut()?.recv().await } => {}
        }
    })
}
