//! Keeping destructions that synchronise a context away from open captures.
//!
//! Destroying a library's handle or unloading a module waits for the whole context, which breaks
//! every capture in it, on any thread. All `Device`s of a GPU share its context, so this is kept
//! for the process. A destruction never waits for a capture: it is deferred until the last one
//! ends. A capture waits only for the destructions that have already started.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex, MutexGuard};

pub(super) static CAPTURE_LOCK: CaptureLock = CaptureLock::new();

pub(super) struct CaptureLock {
    state: Mutex<State>,
    destroyed: Condvar,
}

struct State {
    captures: usize,
    destructions: usize,
    deferred: VecDeque<Destruction>,
}

type Destruction = Box<dyn FnOnce() + Send>;

impl CaptureLock {
    const fn new() -> Self {
        let state = State { captures: 0, destructions: 0, deferred: VecDeque::new() };
        Self { state: Mutex::new(state), destroyed: Condvar::new() }
    }

    pub fn begin_capture(&self) {
        let mut state = self.state.lock();
        state.captures += 1;
        self.destroyed.wait_while(&mut state, |state| state.destructions > 0);
    }

    pub fn end_capture(&self) {
        let mut state = self.state.lock();
        state.captures -= 1;
        self.run_deferred(state);
    }

    /// Runs `destruction` now if no capture is open, and otherwise once none is.
    pub fn destroy(&self, destruction: Destruction) {
        let mut state = self.state.lock();
        state.deferred.push_front(destruction);
        self.run_deferred(state);
    }

    /// Runs one at a time, so that a new capture waits for one at most.
    fn run_deferred(&self, mut state: MutexGuard<'_, State>) {
        while state.captures == 0
            && let Some(destruction) = state.deferred.pop_front()
        {
            state.destructions += 1;
            MutexGuard::unlocked(&mut state, destruction);
            state.destructions -= 1;
            self.destroyed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::CaptureLock;

    #[test]
    fn a_destruction_is_put_off_until_the_last_capture_ends() {
        let (lock, (sender, destroyed)) = (CaptureLock::new(), channel());
        lock.begin_capture();
        lock.begin_capture();
        lock.destroy(Box::new(move || sender.send(()).unwrap()));
        lock.end_capture();
        assert!(destroyed.try_recv().is_err());
        lock.end_capture();
        assert!(destroyed.try_recv().is_ok());
    }

    #[test]
    fn a_capture_waits_for_a_destruction_that_has_started() {
        static CAPTURE_LOCK: CaptureLock = CaptureLock::new();
        let (sender, progress) = channel();
        let destruction = move || {
            sender.send("started").unwrap();
            while CAPTURE_LOCK.state.lock().captures == 0 {
                std::thread::yield_now();
            }
            sender.send("done").unwrap();
        };
        std::thread::spawn(|| CAPTURE_LOCK.destroy(Box::new(destruction)));
        assert_eq!(progress.recv(), Ok("started"));
        CAPTURE_LOCK.begin_capture();
        assert_eq!(progress.try_recv(), Ok("done"));
    }
}
