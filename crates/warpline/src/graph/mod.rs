//! The task graph: how the order of submission becomes edges between tasks, and how a ready task
//! reaches the thread that runs it.
//!
//! - [`admit`] checks the user's tasks, and [`submit`] adds any task to the graph under the
//!   submission lock.
//! - [`tree`] has each cell's history, which gives a task's predecessors. [`lifetime`] splits and
//!   frees data.
//! - [`task`] has the task records and their edges. [`scheduler`] routes ready tasks and finishes
//!   them.
//! - A task is its [`claim`]s and a job: mostly a [`body`], or else to be [`acquire`]d. It gets its
//!   device in [`placement`], and may share a [`batch`].
//! - [`wait`] has the window and the waits, [`failures`] what they return, and [`user_code`] the
//!   guards around the user's closures.
//!
//! The rest of the runtime relies on one guarantee: **a task finishes only after all its
//! predecessors have**. So a task needs no reference count on its data: the datum is freed by a
//! *chore*, an internal task that follows its last users.

mod acquire;
mod admit;
mod batch;
mod body;
mod claim;
mod failures;
mod lifetime;
mod placement;
mod scheduler;
mod submit;
mod task;
mod tree;
mod user_code;
mod wait;

pub(crate) use acquire::{AcquireChannel, AcquireJob, Acquired, Grant};
pub(crate) use admit::WhenFull;
pub(crate) use batch::{Batchable, FixedBatch, cut_into_batches};
pub use body::Outcome;
pub(crate) use body::{Body, RepeatableBody, SharedBody};
pub(crate) use claim::{Arg, Mode, NodeId, Part, Rect};
pub(crate) use failures::{FailureLog, TaskGroup};
pub(crate) use placement::Bodies;
pub(crate) use scheduler::Scheduler;
pub(crate) use submit::{DependencyState, Internal, Request, SubmitGuard};
pub(crate) use task::{
    CellUse, FinishedTask, Job, QueueKey, Queued, Report, Task, TaskData, TaskRef, Waiter,
};
pub(crate) use tree::Tree;
pub(crate) use user_code::{
    RuntimeThread, STACK_BYTES, catch_panic, drop_quietly, is_in_body, outside_bodies,
    refuse_in_body, spawn, wake,
};
pub(crate) use wait::{FlushGuard, WindowExemption};
