//! What a task is to do, and on which data.

use std::borrow::Cow;
use std::cmp::{Ordering, Reverse};
use std::sync::Arc;

use super::Task;
use super::list::List;
use crate::collection::TableUpdate;
use crate::exclusion::Locks;
use crate::gpu::{Fetch, GatherBuffer, StatusCheck};
use crate::graph::acquire::AcquireJob;
use crate::graph::batch::{Batchable, FixedBatch};
use crate::graph::body::{Body, RepeatableBody};
use crate::graph::claim::{Arg, Mode};
use crate::graph::failures::TaskGroup;
use crate::memory::{BlockOptions, Cell, CellRef};
use crate::nested::Kin;
use crate::replay::{GraphSpec, Replay};
use crate::{Cause, Interrupt, TaskError};

/// A record frees longer lists than this. Allocating them costs little compared to filling them.
const MAX_KEPT_USES: usize = 256;

/// One cell of one access.
#[derive(Clone, Copy)]
pub(crate) struct CellUse {
    pub cell: CellRef,
    pub mode: Mode,
    /// The task whose output the cell held when this one was launched.
    pub seen_writer: u64,
}

/// The part of a task that only its owner touches.
#[derive(Default)]
#[repr(C)]
pub(crate) struct TaskData {
    /// The position in submission order, from 1.
    pub id: u64,
    /// `None` is the host.
    pub device: Option<usize>,
    pub priority: i32,
    /// Set while a failed copy may have left an error in the task's record.
    pub awaited_copies: bool,
    pub report: Report,
    /// Set by staging on a device, if the launch has to store zeros first.
    pub has_blank_inputs: bool,
    /// Set if each access is one cell, and host staging has to build the arguments.
    pub has_deferred_args: bool,
    /// Set if the task may share a launch with others.
    pub is_batched: bool,

    /// Set if other ranks depend on the task. Its failure aborts them all, and an abort stops it.
    pub is_distributed: bool,
    /// Set if `interrupt` is this task's, and not left over from the record's previous task.
    pub is_interruptible: bool,
    /// Set if it writes a cell that is large enough to be worth a particular worker.
    pub writes_much: bool,
    /// These two save a look at `kin` and `locks`, which lie in another cache line.
    pub has_kin: bool,
    pub has_locks: bool,
    pub failure: Option<TaskError>,
    pub scope: Option<Arc<TaskGroup>>,
    pub name: Cow<'static, str>,
    pub job: Job,
    pub uses: List<CellUse>,
    pub args: List<Arg>,
    /// In deterministic mode, the batch that the task has been assigned to.
    pub fixed_batch: Option<FixedBatch>,
    pub check: Option<StatusCheck>,
    pub gather_buffers: Vec<GatherBuffer>,
    pub interrupt: Option<Interrupt>,
    pub kin: Option<Box<Kin>>,
    pub locks: Locks,
}

/// What a task does once it is ready. The tag is a plain byte, which is cheaper to test than a
/// niche in a field.
#[derive(Default)]
#[repr(u8)]
pub(crate) enum Job {
    /// Nothing is left to do.
    #[default]
    Done,
    Run(Body),
    /// Hands the task to outside code, which finishes it.
    Acquire(AcquireJob),
    /// Only copies its data to a device, into blocks with these options.
    Upload(BlockOptions),
    /// Copies a few bytes from a device for a host access that follows it.
    Fetch(Box<Fetch>),
    /// Builds a device graph from recorded tasks.
    Capture(Box<GraphSpec>),
    Replay(Replay),
    /// Adds tensors to a collection's table on a device, or removes them.
    UpdateTable(Box<TableUpdate>),
}

/// How the user learns of a task's failure, besides the poison on its outputs.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Report {
    /// It is logged for the next wait.
    #[default]
    AtWait,
    /// A thread or a future waits for this particular task.
    ToCaller,
    /// Only through the poison.
    Never,
}

impl TaskData {
    pub fn queue_key(&self) -> QueueKey {
        (self.priority, Reverse(self.id))
    }

    /// Does nothing if the task has failed already, or was skipped for a poisoned input.
    pub fn fail(&mut self, cause: Cause) {
        self.fail_as(None, cause);
    }

    /// The same, under the name of one of its steps if that is given.
    pub fn fail_as(&mut self, step: Option<Cow<'static, str>>, cause: Cause) {
        let name = || step.unwrap_or_else(|| self.name.clone());
        self.failure.get_or_insert_with(|| TaskError::new(self.id, name(), cause));
    }

    /// Call before the record is reused. Otherwise every record would eventually keep lists as long
    /// as those of the largest task.
    #[inline(always)]
    pub fn free_long_lists(&mut self) {
        #[cold]
        fn free(data: &mut TaskData) {
            (data.uses, data.args, data.gather_buffers) = Default::default();
        }
        if self.uses.len() > MAX_KEPT_USES {
            free(self);
        }
    }

    pub fn repeatable_body(&self) -> Option<&dyn RepeatableBody> {
        if let Job::Run(body) = &self.job { body.as_repeatable() } else { None }
    }

    /// See [`RepeatableBody::needs_valid_inputs`].
    pub fn needs_valid_inputs(&self) -> bool {
        match &self.job {
            Job::Replay(replay) => replay.needs_valid_inputs,
            _ => self.repeatable_body().is_some_and(RepeatableBody::needs_valid_inputs),
        }
    }

    pub fn batchable(&self) -> Option<Batchable<'_>> {
        let Self { device, priority, ref args, .. } = *self;
        Some(Batchable { body: self.repeatable_body()?, device, priority, args, merges_as: None })
    }

    /// Each access with its cells.
    pub fn accesses(&mut self) -> impl Iterator<Item = (&mut Arg, &[CellUse])> {
        let mut rest = &self.uses[..];
        self.args.iter_mut().map(move |arg| {
            let uses;
            (uses, rest) = rest.split_at(arg.cells as usize);
            (arg, uses)
        })
    }

    /// Whether it is on a device, and may have children that start once it has run.
    #[inline]
    pub fn awaits_children(&self) -> bool {
        self.has_kin && self.kin.as_ref().is_some_and(|kin| kin.children.is_some())
    }

    /// If the task has failed, poisons the cells that it writes. No successor has started.
    #[inline]
    pub fn poison_outputs(&self) {
        self.failure.iter().for_each(|failure| self.poison_with(Cell::poison, failure));
    }

    /// The same after a launch, when later tasks may have written some of the cells already.
    #[inline]
    pub fn poison_remaining_outputs(&self) {
        let poison = Cell::poison_unless_overwritten;
        self.failure.iter().for_each(|failure| self.poison_with(poison, failure));
    }

    #[cold]
    fn poison_with(&self, poison: fn(&Cell, u64, &TaskError), failure: &TaskError) {
        for each in self.uses.iter() {
            if each.mode.reduces() {
                each.cell.poison_buffer(failure);
            } else if each.mode.writes() {
                poison(&each.cell, self.id, failure);
            }
        }
    }
}

/// The greatest key has the highest priority, and of those the lowest id.
pub(crate) type QueueKey = (i32, Reverse<u64>);

/// A task in a heap.
pub(crate) struct Queued<T = Task> {
    pub key: QueueKey,
    pub task: T,
}

impl From<Task> for Queued {
    fn from(task: Task) -> Self {
        Self { key: task.queue_key(), task }
    }
}

impl<T> Ord for Queued<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key.cmp(&other.key)
    }
}

impl<T> PartialOrd for Queued<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Queued<T> {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl<T> Eq for Queued<T> {}
