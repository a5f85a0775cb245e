//! The task graph: how the order of submission becomes edges between tasks, and how a ready task
//! reaches the thread that runs it.
//!
//! - [`admit`] checks the user's tasks, and [`submit`] adds any task to the graph under the
//!   submission lock.
//! - [`tree`] has the data, each a [`partition`] into cells of some [`rect`]. A cell's [`history`] gives
//!   a task's predecessors. [`cuts`] makes and merges cells, and [`lifetime`] frees them.
//! - [`task`] has the task records and their edges. [`scheduler`] routes ready tasks and finishes
//!   them.
//! - A task is its [`claim`]s and a job: mostly a [`body`], or else to be [`acquire`]d. It gets its
//!   device in [`placement`], and may share a [`batch`].
//! - [`window`] holds submitters back. [`wait`] has the waits, [`failures`] what they return, and
//!   [`user_code`] the guards around the user's closures.
//!
//! The rest of the runtime relies on one guarantee: **a task finishes only after all its
//! predecessors have**. So a task needs no reference count on its data: the datum is freed by a
//! *chore*, an internal task that follows its last users.

mod acquire;
mod admit;
mod batch;
mod body;
mod claim;
mod cuts;
mod failures;
mod history;
mod lifetime;
mod partition;
mod placement;
mod rect;
mod scheduler;
mod submit;
mod task;
mod tree;
mod user_code;
mod wait;
mod window;

pub(crate) use acquire::{AcquireChannel, AcquireJob, Acquired, Grant};
pub(crate) use admit::{WhenFull, is_any_given_back};
pub(crate) use batch::{Batchable, FixedBatch, cut_into_batches};
pub use body::Outcome;
pub(crate) use body::{Body, RepeatableBody, SharedBody};
pub(crate) use claim::{Arg, Mode, NodeId, Part};
pub(crate) use failures::{FailureLog, TaskGroup};
pub(crate) use history::History;
pub(crate) use partition::{Leaves, Partition};
pub(crate) use placement::Bodies;
pub(crate) use rect::{Grid, Rect};
pub(crate) use scheduler::Scheduler;
pub(crate) use submit::{Claimant, DependencyState, Internal, Request, SubmitGuard};
pub(crate) use task::{
    CellUse, FinishedTask, Job, QueueKey, Queued, Report, Task, TaskData, TaskRef, Waiter,
};
pub(crate) use tree::{KeptLeaf, Tree};
pub(crate) use user_code::{
    RuntimeThread, STACK_BYTES, catch_panic, drop_outside_lock, drop_quietly, is_in_body,
    is_waking, outside_bodies, refuse_in_body, spawn, wake,
};
pub(crate) use wait::FlushGuard;
pub(crate) use window::WindowExemption;
