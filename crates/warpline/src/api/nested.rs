//! The runtime's methods for tasks that bodies submit. They are implemented in
//! [`nested`](crate::nested).

use std::fmt;
use std::sync::Arc;

use super::runtime::Runtime;
use crate::graph::RuntimeThread;
use crate::nested::{self, Family};

impl Runtime {
    /// The task whose body this thread is running, for other threads that work for that body.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let x = rt.zeros::<u32>(4)?;
    /// let (inner, all) = (rt.clone(), x.clone());
    /// rt.task(x.write())
    ///     .cpu(move |_| {
    ///         let parent = inner.current_task().expect("this is a body");
    ///         let fill = |half: warpline::Data<u32>| inner.task(half.write()).cpu(|x| x.fill(7)).submit();
    ///         std::thread::scope(|threads| {
    ///             let helpers: Vec<_> = (all.chunks(2)?.into_iter())
    ///                 .map(|half| threads.spawn(|| parent.enter(|| fill(half))))
    ///                 .collect();
    ///             helpers.into_iter().try_for_each(|helper| helper.join().unwrap())
    ///         })
    ///     })
    ///     .submit()?;
    /// assert_eq!(x.to_vec()?, [7; 4]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn current_task(&self) -> Option<CurrentTask> {
        nested::current_family(self.scheduler().id).map(CurrentTask)
    }

    /// Runs `f` so that the tasks that it submits are not children of this thread's task. They join
    /// the end of the order, whatever data they use, and the task does not wait for them.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let (x, log) = (rt.data(vec![7]), rt.value(Vec::new()));
    /// let (inner, later, entries) = (rt.clone(), x.clone(), log.clone());
    /// let note = move || {
    ///     inner.task((later.read(), entries.update())).cpu(|(x, log)| log.push(x[0])).submit()
    /// };
    /// let outer = rt.clone();
    /// rt.task(x.update()).cpu(move |_| outer.detached(note)).submit()?;
    /// rt.wait()?;
    /// assert_eq!(log.take()?, [7]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn detached<R>(&self, f: impl FnOnce() -> R) -> R {
        nested::enter(None, f)
    }
}

/// A task whose body is running. See [`Runtime::current_task`].
#[derive(Clone)]
pub struct CurrentTask(Arc<Family>);

impl CurrentTask {
    /// Runs `f` as a part of the body: it submits children, ignores the window and may not wait.
    /// Children are refused once the body has returned.
    pub fn enter<R>(&self, f: impl FnOnce() -> R) -> R {
        let _runtime_thread = RuntimeThread::enter(self.0.runtime);
        nested::enter(Some(&self.0), f)
    }
}

impl fmt::Debug for CurrentTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CurrentTask").finish_non_exhaustive()
    }
}
