//! Progress bars. They go to stderr, on a terminal only, and appear only once work proves long.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::Scope;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use warpline::Runtime;

const SHOW_AFTER: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(100);

/// Clears itself when dropped.
pub struct Bar {
    bar: ProgressBar,
    /// `None` once the bar is shown.
    began: Option<Instant>,
    /// The template for work of unknown length.
    open_ended: &'static str,
}

impl Bar {
    pub fn new(label: String) -> Self {
        let bar = ProgressBar::hidden().with_message(label);
        Self { bar, began: Some(Instant::now()), open_ended: "{msg} {bytes} {elapsed}" }
    }

    /// For work that is not counted in bytes, and whose label says how it is going.
    pub fn set_labelled(&mut self, label: String, done: u64, total: Option<u64>) {
        self.open_ended = "{msg} {elapsed}";
        self.bar.set_message(label);
        self.set(done, total);
    }

    pub fn set(&mut self, done: u64, total: Option<u64>) {
        if self.began.take_if(|began| began.elapsed() > SHOW_AFTER).is_some()
            && crate::report::is_rank_zero()
        {
            let template = if total.is_some() {
                "{msg} {wide_bar} {percent:>3}% {elapsed}"
            } else {
                self.open_ended
            };
            self.bar
                .set_style(ProgressStyle::with_template(template).expect("the template is valid"));
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.update(|state| {
            state.set_len(total.unwrap_or(u64::MAX).max(done));
            state.set_pos(done);
        });
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Runs `job` with a bar of its finished tasks, out of `planned` or else of those submitted.
pub fn with_task_count<R>(rt: &Runtime, label: &str, planned: u64, job: impl FnOnce() -> R) -> R {
    let before = rt.stats().tasks;
    let count = || {
        let submitted = rt.stats().tasks - before;
        (submitted.saturating_sub(rt.unfinished()), planned.max(submitted))
    };
    with_polling(label, count, job)
}

/// Reports how much is done, and out of how much, from any thread.
pub type Callback<'a> = &'a (dyn Fn(u64, u64) + Sync);

/// Runs `job` with a bar that it updates through a callback.
pub fn with_callback<R>(label: &str, job: impl FnOnce(Callback<'_>) -> R) -> R {
    let (done, total) = (AtomicU64::new(0), AtomicU64::new(0));
    let on_progress = |now, all| {
        done.store(now, Relaxed);
        total.store(all, Relaxed);
    };
    with_polling(label, || (done.load(Relaxed), total.load(Relaxed)), || job(&on_progress))
}

/// Runs `job` with a bar that asks `count` how much is done, and out of how much.
pub fn with_polling<R>(
    label: &str,
    count: impl Fn() -> (u64, u64) + Sync,
    job: impl FnOnce() -> R,
) -> R {
    let update = |bar: &mut Bar| {
        let (done, total) = count();
        bar.set(done, Some(total.max(1)));
    };
    with_updates(label, &update, job)
}

/// Runs a `job` that cannot tell how far it is, and shows the time that it has taken.
pub fn with_clock<R>(label: &str, job: impl FnOnce() -> R) -> R {
    with_updates(label, &|bar| bar.set_labelled(label.into(), 0, None), job)
}

type Update<'a> = &'a (dyn Fn(&mut Bar) + Sync);

fn with_updates<R>(label: &str, update: Update<'_>, job: impl FnOnce() -> R) -> R {
    std::thread::scope(|threads| {
        let _running = poll(threads, label, update);
        job()
    })
}

/// Shows the bar until the result is dropped.
fn poll<'scope>(
    threads: &'scope Scope<'scope, '_>,
    label: &str,
    update: Update<'scope>,
) -> Sender<()> {
    let (mut bar, (running, ended)) = (Bar::new(label.into()), mpsc::channel());
    // If no thread can be had, the job goes without its bar.
    let _ = std::thread::Builder::new().spawn_scoped(threads, move || {
        while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            update(&mut bar);
        }
    });
    running
}
