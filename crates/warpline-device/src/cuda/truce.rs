//! Keeping destructions that synchronise a context away from open captures.
//!
//! Destroying a library's handle or unloading a module waits for the whole context, which breaks
//! every capture in it, on any thread. All `Device`s of a GPU share its context, so this is kept
//! for the process. A destruction never waits for a capture: it is left to whoever ends the last
//! one. A capture waits only for the destructions that have already started.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex, MutexGuard};

pub(super) static TRUCE: Truce = Truce::new();

pub(super) struct Truce {
    state: Mutex<State>,
    destroyed: Condvar,
}

struct State {
    captures: usize,
    destructions: usize,
    deferred: VecDeque<Destruction>,
}

type Destruction = Box<dyn FnOnce() + Send>;

impl Truce {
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
        self.catch_up(state);
    }

    /// Runs `destruction` now if no capture is open, and otherwise once none is.
    pub fn destroy(&self, destruction: Destruction) {
        let mut state = self.state.lock();
        state.deferred.push_front(destruction);
        self.catch_up(state);
    }

    /// Takes one at a time, so that a new capture can cut in.
    fn catch_up(&self, mut state: MutexGuard<'_, State>) {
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

    use super::Truce;

    #[test]
    fn a_destruction_is_put_off_until_the_last_capture_ends() {
        let (truce, (sender, destroyed)) = (Truce::new(), channel());
        truce.begin_capture();
        truce.begin_capture();
        truce.destroy(Box::new(move || sender.send(()).unwrap()));
        truce.end_capture();
        assert!(destroyed.try_recv().is_err());
        truce.end_capture();
        assert!(destroyed.try_recv().is_ok());
    }

    #[test]
    fn a_capture_waits_for_a_destruction_that_has_started() {
        static TRUCE: Truce = Truce::new();
        let (sender, progress) = channel();
        let destruction = move || {
            sender.send("started").unwrap();
            while TRUCE.state.lock().captures == 0 {
                std::thread::yield_now();
            }
            sender.send("done").unwrap();
        };
        std::thread::spawn(|| TRUCE.destroy(Box::new(destruction)));
        assert_eq!(progress.recv(), Ok("started"));
        TRUCE.begin_capture();
        assert_eq!(progress.try_recv(), Ok("done"));
    }
}
