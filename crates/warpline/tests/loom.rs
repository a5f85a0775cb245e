//! Models of the lock-free parts: the files of `src/sync`, built over loom's primitives.
//!
//! loom runs each model under every interleaving and every reordering that the atomics allow. It
//! fails on a data race on a [`Plain`] value, and when all threads are asleep.

#[path = "../src/sync/progress.rs"]
#[allow(dead_code, reason = "loom has no time-outs")]
mod progress;
#[path = "../src/sync/record.rs"]
mod record;
#[path = "../src/sync/sleep.rs"]
mod sleep;
#[path = "../src/sync/stack.rs"]
mod stack;

use std::ptr::NonNull;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering, fence};
use loom::sync::{Condvar, Mutex};
use loom::thread::{self, JoinHandle};

use progress::{AsyncWait, Progress};
use record::{Countdown, Lifecycle};
use sleep::Sleep;
use stack::{Link, Linked, Stack};

/// No waker of these models panics.
fn wake(code: impl FnOnce()) {
    code();
}

/// Memory that only the structure under test keeps free of races.
#[derive(Default)]
struct Plain(UnsafeCell<u32>);

// SAFETY: loom runs one thread at a time, and reports accesses that are not ordered.
unsafe impl Sync for Plain {}

impl Plain {
    fn get(&self) -> u32 {
        // SAFETY: see `Sync`.
        self.0.with(|value| unsafe { *value })
    }

    fn set(&self, new: u32) {
        // SAFETY: see `Sync`.
        self.0.with_mut(|value| unsafe { *value = new });
    }
}

fn spawn<S: 'static, R: 'static>(
    shared: &Arc<S>,
    thread: impl FnOnce(&S) -> R + 'static,
) -> JoinHandle<R> {
    let shared = shared.clone();
    thread::spawn(move || thread(&shared))
}

/// For models whose full search would take minutes.
fn model_with_few_preemptions(model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(model);
}

#[derive(Default)]
struct Item {
    link: Link<Item>,
    value: Plain,
}

impl Linked for Item {
    fn link(&self) -> &Link<Self> {
        &self.link
    }
}

#[derive(Default)]
struct Stacked {
    stack: Stack<Item>,
    items: [Item; 2],
    output: Plain,
}

impl Stacked {
    /// The items have the values 1 and 2.
    fn push(&self, index: usize) -> bool {
        self.items[index].value.set(index as u32 + 1);
        // SAFETY: an item is pushed only when it is on no stack, and lives as long as this one.
        unsafe { self.stack.push(NonNull::from(&self.items[index])) }
    }
}

fn sum(items: impl Iterator<Item = NonNull<Item>>) -> u32 {
    // SAFETY: the items outlive the model's threads.
    items.map(|item| unsafe { item.as_ref() }.value.get()).sum()
}

#[test]
fn a_push_is_either_taken_by_the_close_or_sees_what_came_before_it() {
    loom::model(|| {
        let shared = Arc::new(Stacked::default());
        let pushers = [0, 1].map(|index| {
            spawn(&shared, move |shared| {
                if shared.push(index) {
                    return index as u32 + 1;
                }
                assert_eq!(shared.output.get(), 7);
                0
            })
        });
        shared.output.set(7);
        let taken = sum(shared.stack.close());
        assert_eq!(taken, pushers.map(|pusher| pusher.join().unwrap()).iter().sum());
        assert!(shared.stack.close().peek().is_none() && shared.stack.peek().is_none());
    });
}

#[test]
fn whoever_finds_a_stack_closed_sees_what_came_before() {
    loom::model(|| {
        let shared = Arc::new(Stacked::default());
        let closer = spawn(&shared, |shared| {
            shared.output.set(7);
            shared.stack.close();
        });
        if shared.stack.is_closed() {
            assert_eq!(shared.output.get(), 7);
        }
        closer.join().unwrap();
        shared.stack.reopen();
        assert!(!shared.stack.is_closed() && shared.push(0));
    });
}

#[test]
fn one_holder_of_a_countdown_is_last_and_sees_what_all_wrote() {
    fn give_up((countdown, outputs): &(Countdown, [Plain; 3]), holder: usize) -> bool {
        outputs[holder].set(1);
        // The first holder also gives up a share that it found no use for.
        let last = countdown.give_up(if holder == 0 { 2 } else { 1 });
        if last {
            assert!(outputs.iter().all(|output| output.get() == 1));
            countdown.add(1);
            assert!(!countdown.give_up(1) && countdown.give_up(1), "it has one share again");
        }
        last
    }
    loom::model(|| {
        let shared = Arc::new((Countdown::new(), Default::default()));
        shared.0.divide(4);
        let others = [1, 2].map(|holder| spawn(&shared, move |shared| give_up(shared, holder)));
        let first = give_up(&shared, 0);
        let [second, third] = others.map(|other| other.join().unwrap());
        assert_eq!([first, second, third].iter().filter(|&&last| last).count(), 1);
    });
}

/// One record that holds task 1, and the pool that it goes back to.
struct Reused {
    lifecycle: Lifecycle<Item>,
    /// Whether the record has come back. A submitter holds this lock as it would the submission lock.
    is_returned: Mutex<bool>,
    edge: Item,
    output: Plain,
}

impl Reused {
    fn new() -> Arc<Self> {
        let (is_returned, edge, output) = (Mutex::new(false), Item::default(), Plain::default());
        let shared = Arc::new(Self { lifecycle: Lifecycle::new(), is_returned, edge, output });
        shared.lifecycle.reuse(1);
        shared
    }

    /// Runs task 1 to its end, and returns how many successors it has released.
    fn finish(&self) -> usize {
        self.lifecycle.on_launch.close();
        self.output.set(7);
        let successors = self.lifecycle.on_finish.close().count();
        *self.is_returned.lock().unwrap() = true;
        successors
    }

    /// Gives the record to task 2, if it is back.
    fn reuse(&self) {
        let is_returned = self.is_returned.lock().unwrap();
        if *is_returned {
            self.lifecycle.reuse(2);
        }
    }
}

/// A launcher asks like this about the writers of what it might prefetch.
#[test]
fn a_task_stays_finished_for_any_thread_while_its_record_is_reused() {
    model_with_few_preemptions(|| {
        let shared = Reused::new();
        let (worker, submitter) = (spawn(&shared, Reused::finish), spawn(&shared, Reused::reuse));
        if shared.lifecycle.has_finished(1) {
            assert_eq!(shared.output.get(), 7);
            assert!(shared.lifecycle.has_finished(1) && shared.lifecycle.has_been_launched(1));
        }
        worker.join().unwrap();
        submitter.join().unwrap();
    });
}

#[test]
fn a_successor_follows_its_predecessor_and_never_the_next_task_of_that_record() {
    model_with_few_preemptions(|| {
        let shared = Reused::new();
        let (worker, submitter) = (spawn(&shared, Reused::finish), spawn(&shared, Reused::reuse));
        let lock = shared.is_returned.lock().unwrap();
        let is_linked = !shared.lifecycle.is_finished(1)
            // SAFETY: the edge is pushed once, and lives as long as the record.
            && unsafe { shared.lifecycle.on_finish.push(NonNull::from(&shared.edge)) };
        drop(lock);
        if !is_linked {
            assert_eq!(shared.output.get(), 7);
        }
        assert_eq!(worker.join().unwrap(), usize::from(is_linked));
        submitter.join().unwrap();
        assert!(shared.lifecycle.on_finish.peek().is_none());
    });
}

#[test]
fn a_wait_for_all_tasks_ends_and_sees_their_outputs() {
    model_with_few_preemptions(|| {
        let shared = Arc::<(Progress, [Plain; 2])>::default();
        for task in 0..2 {
            shared.0.start();
            spawn(&shared, move |(progress, outputs)| {
                outputs[task].set(1);
                progress.finish(1);
            });
        }
        shared.0.wait_for_all();
        assert!(shared.1.iter().all(|output| output.get() == 1));
    });
}

#[test]
fn a_wait_for_all_tasks_covers_those_that_they_start() {
    loom::model(|| {
        let shared = Arc::<(Progress, Plain)>::default();
        shared.0.start();
        spawn(&shared, |(progress, output)| {
            progress.start();
            progress.finish(1);
            output.set(1);
            progress.finish(1);
        });
        shared.0.wait_for_all();
        assert_eq!((shared.1.get(), shared.0.unfinished()), (1, 0));
    });
}

#[test]
fn a_sleeper_with_a_later_target_does_not_hide_an_earlier_one() {
    model_with_few_preemptions(|| {
        let progress = Arc::new(Progress::default());
        let [early, late] = [1, 2]
            .map(|target| spawn(&progress, move |progress| progress.wait_until_finished(target)));
        progress.finish(1);
        early.join().unwrap();
        progress.finish(1);
        late.join().unwrap();
    });
}

/// An executor for one future, which never polls without having been woken.
#[derive(Default)]
struct Executor {
    is_woken: Mutex<bool>,
    bell: Condvar,
}

impl Wake for Executor {
    fn wake(self: Arc<Self>) {
        *self.is_woken.lock().unwrap() = true;
        self.bell.notify_one();
    }
}

fn block_on(mut poll: impl FnMut(&Waker) -> Poll<()>) {
    let executor = Arc::new(Executor::default());
    while poll(&executor.clone().into()).is_pending() {
        let mut is_woken = executor.is_woken.lock().unwrap();
        while !std::mem::take(&mut *is_woken) {
            is_woken = executor.bell.wait(is_woken).unwrap();
        }
    }
}

#[test]
fn an_alarm_for_all_tasks_covers_those_that_they_start_and_sees_their_outputs() {
    loom::model(|| {
        let shared = Arc::<(Progress, Plain)>::default();
        shared.0.start();
        spawn(&shared, |(progress, output)| {
            progress.start();
            progress.finish(1);
            output.set(1);
            progress.finish(1);
        });
        let mut alarm = AsyncWait::new(&shared.0);
        block_on(|waker| alarm.poll_all(waker));
        assert_eq!((shared.1.get(), shared.0.unfinished()), (1, 0));
    });
}

#[test]
fn an_alarm_stays_set_while_a_sleeper_with_an_earlier_target_is_woken() {
    model_with_few_preemptions(|| {
        let progress = Arc::new(Progress::default());
        spawn(&progress, |progress| progress.finish(1));
        spawn(&progress, |progress| {
            progress.wait_until_finished(1);
            progress.finish(1);
        });
        let mut alarm = AsyncWait::new(&progress);
        block_on(|waker| alarm.poll_finished(2, waker));
    });
}

#[test]
fn racing_finishers_wake_the_latest_waker_of_an_alarm() {
    model_with_few_preemptions(|| {
        let progress = Arc::new(Progress::default());
        let mut alarm = AsyncWait::new(&progress);
        assert!(alarm.poll_finished(1, Waker::noop()).is_pending());
        for _ in 0..2 {
            spawn(&progress, |progress| progress.finish(1));
        }
        block_on(|waker| alarm.poll_finished(2, waker));
    });
}

#[test]
fn a_dropped_alarm_keeps_no_waker_and_hides_no_sleeper() {
    model_with_few_preemptions(|| {
        let (progress, executor) = (Arc::new(Progress::default()), Arc::new(Executor::default()));
        let sleeper = spawn(&progress, |progress| progress.wait_until_finished(1));
        let finisher = spawn(&progress, |progress| progress.finish(1));
        assert!(AsyncWait::new(&progress).poll_finished(2, &executor.clone().into()).is_pending());
        [sleeper, finisher].into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(Arc::strong_count(&executor), 1);
    });
}

/// Workers, and a queue that gives them no ordering.
struct Pool {
    sleep: Sleep,
    queued: AtomicUsize,
}

impl Pool {
    fn new(workers: usize) -> Arc<Self> {
        Arc::new(Self { sleep: Sleep::new(workers), queued: AtomicUsize::new(0) })
    }

    /// Sleeps until there are this many tasks, or the pool is stopped.
    fn await_tasks(&self, tasks: usize) -> bool {
        let has_work = || self.queued.load(Ordering::Relaxed) >= tasks;
        while !has_work() {
            if !self.sleep.sleep(has_work) {
                return false;
            }
        }
        true
    }
}

#[test]
fn a_worker_that_is_falling_asleep_misses_no_task() {
    loom::model(|| {
        let pool = Pool::new(1);
        assert!(pool.sleep.notify() && pool.sleep.idle() == 0);
        let worker = spawn(&pool, |pool| pool.await_tasks(1) && pool.await_tasks(2));
        for tasks in 1..=2 {
            pool.queued.store(tasks, Ordering::Relaxed);
            assert!(!pool.sleep.notify(), "its one worker has been started");
        }
        assert!(worker.join().unwrap());
    });
}

#[test]
fn racing_producers_start_each_worker_once() {
    loom::model(|| {
        let pool = Pool::new(2);
        let others = [(); 2].map(|()| spawn(&pool, |pool| usize::from(pool.sleep.notify())));
        let own = usize::from(pool.sleep.notify());
        assert_eq!(own + others.map(|other| other.join().unwrap()).iter().sum::<usize>(), 2);
    });
}

#[test]
fn stopping_ends_every_worker() {
    model_with_few_preemptions(|| {
        let pool = Pool::new(2);
        assert!(pool.sleep.notify() && pool.sleep.notify());
        let workers = [(); 2].map(|()| spawn(&pool, |pool| pool.await_tasks(1)));
        assert!(!pool.sleep.notify());
        pool.sleep.stop();
        assert_eq!(workers.map(|worker| worker.join().unwrap()), [false; 2]);
    });
}
