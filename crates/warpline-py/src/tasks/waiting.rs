//! Waits that release the GIL, and that Ctrl-C ends.

use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::{TryRecvError, channel};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::runtime::SIGNAL_PERIOD;

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// If a signal's handler raises, this drops the future and gives that exception.
pub fn block_on<T: Send>(py: Python<'_>, future: impl Future<Output = T> + Send) -> PyResult<T> {
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        let mut poll = || future.as_mut().poll(&mut Context::from_waker(&waker));
        let poll_twice = || match poll() {
            Poll::Pending => {
                thread::park_timeout(SIGNAL_PERIOD);
                poll()
            }
            ready => ready,
        };
        match py.detach(poll_twice) {
            Poll::Ready(output) => return Ok(output),
            Poll::Pending => py.check_signals()?,
        }
    }
}

/// The same for a call that has no future. It runs on a new thread, and goes on after Ctrl-C.
pub fn block_on_thread<T: Send + 'static>(
    py: Python<'_>,
    job: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let ((sender, receiver), caller) = (channel(), thread::current());
    thread::Builder::new().name("warpline-call".into()).spawn(move || {
        _ = sender.send(job());
        caller.unpark();
    })?;
    let received = std::future::poll_fn(move |_| match receiver.try_recv() {
        Err(TryRecvError::Empty) => Poll::Pending,
        ended => Poll::Ready(ended),
    });
    block_on(py, received)?
        .map_err(|_| PyRuntimeError::new_err("a thread of Warpline has panicked"))
}
