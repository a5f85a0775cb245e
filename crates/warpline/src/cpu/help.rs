//! Idle workers joining the one that runs a task.
//!
//! A request goes into that worker's deque, from which only idle workers steal. Whoever takes it passes it on,
//! so sleepers wake as a tree. The worker waits only for those that have begun.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_deque::Worker as Deque;
use parking_lot::RwLock;

use super::queues::Item;
use super::worker::{self, FAN_OUT};
use crate::graph::Scheduler;

/// What a helper does. It stops early if its argument says so, and must not unwind.
type Work<'a> = dyn Fn(&dyn Fn() -> bool) + Sync + 'a;

#[derive(Clone)]
pub(super) struct Help(Arc<Request>);

struct Request {
    /// Helpers hold the lock while they work. It is `None` once the borrow may end.
    work: RwLock<Option<&'static Work<'static>>>,
    unasked: AtomicUsize,
}

/// Ends a request when it is dropped.
struct Open(Help);

impl Drop for Open {
    fn drop(&mut self) {
        *self.0.0.work.write() = None;
    }
}

/// The workers of this thread's pool, or 1 if it is not a worker.
pub(crate) fn workers_here() -> usize {
    worker::this_worker().map_or(1, |(scheduler, _)| scheduler.settings.threads)
}

/// Runs `own` here, and meanwhile `work` on up to `helpers` workers that are idle.
pub(crate) fn with_helpers(helpers: usize, own: impl FnOnce(), work: &Work<'_>) {
    let Some((scheduler, deque)) = worker::this_worker() else { return own() };
    // SAFETY: only the lifetime changes. `Open` takes the reference back, and waits for its users.
    let work = unsafe { std::mem::transmute::<&Work<'_>, &'static Work<'static>>(work) };
    let open = Open(Help(Arc::new(Request { work: Some(work).into(), unasked: helpers.into() })));
    open.0.ask(&scheduler, &deque);
    own();
    // Requests that nobody took would pile up under a chain of tasks.
    while let Some(item) = deque.pop() {
        if !matches!(item, Item::Help(_)) {
            deque.push(item);
            scheduler.workers.notify(&scheduler);
            break;
        }
    }
}

impl Help {
    fn ask(&self, scheduler: &Arc<Scheduler>, own: &Deque<Item>) {
        let take_one = || self.0.unasked.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        for _ in (0..FAN_OUT).take_while(|_| take_one().is_ok()) {
            own.push(Item::Help(self.clone()));
            scheduler.workers.notify(scheduler);
        }
    }

    pub fn give(self, scheduler: &Arc<Scheduler>, own: &Deque<Item>) {
        // If the lock is taken, the request is ending.
        if let Some(guard) = self.0.work.try_read()
            && let Some(work) = *guard
        {
            self.ask(scheduler, own);
            let has_left = Cell::new(false);
            work(&|| {
                has_left.set(scheduler.workers.queues.has_urgent());
                has_left.get()
            });
            // It comes back after the urgent tasks.
            if has_left.get() {
                own.push(Item::Help(self.clone()));
            }
        }
    }
}
