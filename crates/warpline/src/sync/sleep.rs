//! Putting idle workers to sleep without losing a wake-up.
//!
//! A producer publishes work and then reads `idle`; a worker raises `idle` and then looks for
//! work. The fences make at least one of them see the other.

use super::Ordering::{Relaxed, SeqCst};
use super::{AtomicUsize, Condvar, Mutex, fence};

pub(crate) struct Sleep {
    /// `asleep + unstarted`. Written under the lock.
    idle: AtomicUsize,
    state: Mutex<State>,
    condvar: Condvar,
}

struct State {
    asleep: usize,
    /// Workers whose thread has not been started.
    unstarted: usize,
    /// Wake-ups that no sleeper has taken yet.
    wakeups: usize,
    stopped: bool,
}

impl Sleep {
    pub fn new(workers: usize) -> Self {
        let state = State { asleep: 0, unstarted: workers, wakeups: 0, stopped: false };
        Self { idle: AtomicUsize::new(workers), state: Mutex::new(state), condvar: Condvar::new() }
    }

    /// Call after publishing work. Wakes a sleeper, or returns `true` if the caller is to start a
    /// worker instead.
    #[must_use]
    pub fn notify(&self) -> bool {
        fence(SeqCst);
        if self.idle() == 0 {
            return false;
        }
        let mut state = self.state.lock().unwrap();
        let start = state.asleep == 0 && state.unstarted > 0;
        if start {
            state.unstarted -= 1;
        } else if state.asleep > 0 {
            state.asleep -= 1;
            state.wakeups += 1;
            self.condvar.notify_one();
        }
        self.idle.store(state.asleep + state.unstarted, Relaxed);
        start
    }

    /// Sleeps unless there is work. Returns `false` when the worker is to end.
    pub fn sleep(&self, has_work: impl FnOnce() -> bool) -> bool {
        let mut state = self.state.lock().unwrap();
        self.idle.store(state.asleep + state.unstarted + 1, Relaxed);
        fence(SeqCst);
        if has_work() {
            self.idle.store(state.asleep + state.unstarted, Relaxed);
            return true;
        }
        state.asleep += 1;
        while state.wakeups == 0 {
            if state.stopped {
                return false;
            }
            state = self.condvar.wait(state).unwrap();
        }
        state.wakeups -= 1;
        true
    }

    pub fn idle(&self) -> usize {
        self.idle.load(Relaxed)
    }

    pub fn stop(&self) {
        self.state.lock().unwrap().stopped = true;
        self.condvar.notify_all();
    }
}
