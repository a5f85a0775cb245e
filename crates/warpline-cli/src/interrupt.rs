//! Ctrl-C and SIGTERM. Until they are caught here, they end the process as they would any.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use crate::report;

/// Set in the signal handler itself.
static IS_REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static IS_DEFERRED: AtomicBool = AtomicBool::new(false);

/// From here on, an interrupt removes unfinished outputs before it ends the process. A thread of its own
/// does that, since the command may be stuck on a pipe.
fn catch() {
    #[cfg(unix)]
    unix::START.call_once(unix::start);
}

/// From here on, a first interrupt is only noted, for a tune to finish its epoch.
pub fn defer() {
    IS_DEFERRED.store(true, Relaxed);
    catch();
}

/// The same as [`catch`], and no other signal cuts a write short. Files are finished after a hang-up, as
/// `nohup` expects.
pub fn prepare_to_write() {
    catch();
    #[cfg(unix)]
    unix::IGNORE_HANG_UP.call_once(|| unix::ignore(signal_hook::consts::SIGHUP));
}

pub fn is_requested() -> bool {
    IS_REQUESTED.load(Relaxed)
}

pub fn end() -> ! {
    warpline_io::abandon_outputs();
    // A stderr that nobody reads must not keep the process alive.
    let (pending, said) = mpsc::channel::<()>();
    let _ = std::thread::Builder::new().spawn(move || {
        report::note("error: interrupted; no file was left half written");
        drop(pending);
    });
    let _ = said.recv_timeout(Duration::from_secs(1));
    // Other threads are still at work, so the C library's exit handlers must not run.
    #[cfg(unix)]
    signal_hook::low_level::exit(1);
    #[cfg(not(unix))]
    std::process::exit(1);
}

#[cfg(unix)]
mod unix {
    use std::io::{IsTerminal, stderr};
    use std::sync::atomic::Ordering::Relaxed;
    use std::sync::{Arc, Once, mpsc};
    use std::time::{Duration, Instant};

    use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
    use signal_hook::iterator::Signals;

    use super::{IS_DEFERRED, IS_REQUESTED};
    use crate::report;

    pub static START: Once = Once::new();
    pub static IGNORE_HANG_UP: Once = Once::new();

    /// `timeout` and its like signal the process and then its group, which is one request.
    const DEBOUNCE: Duration = Duration::from_millis(100);

    /// If any of this fails, a signal may leave a temporary file, and the targets are just as safe.
    pub fn start() {
        // A write beyond `ulimit -f` then fails as on a full disk.
        ignore(SIGXFSZ);
        let (unready, wait) = mpsc::channel::<()>();
        // The thread sets the handlers, so that no signal is caught unless it runs.
        let _ = std::thread::Builder::new().name("interrupt".into()).spawn(move || {
            let Ok(mut signals) = Signals::new([0; 0]) else { return };
            for signal in [SIGINT, SIGTERM] {
                if signals.add_signal(signal).is_ok() {
                    let _ = signal_hook::flag::register(signal, IS_REQUESTED.clone());
                }
            }
            drop(unready);
            listen(signals.forever());
        });
        let _ = wait.recv();
    }

    pub fn ignore(signal: i32) {
        let _ = signal_hook::flag::register(signal, Arc::default());
    }

    fn listen(mut signals: impl Iterator<Item = i32>) {
        signals.next();
        // It may have come between the two handlers' registrations.
        IS_REQUESTED.store(true, Relaxed);
        let (first, is_deferred) = (Instant::now(), IS_DEFERRED.load(Relaxed));
        if stderr().is_terminal() {
            // The line may hold a progress bar, and `^C`.
            let next = "\nfinishing the epoch; Ctrl-C again ends at once";
            report::note(if is_deferred { next } else { "" });
        }
        if !is_deferred {
            super::end();
        }
        if let Some(signal) = signals.find(|_| first.elapsed() > DEBOUNCE) {
            warpline_io::abandon_outputs();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    }
}
