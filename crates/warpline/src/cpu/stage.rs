//! Staging a task on the host: getting its data into host memory, and its arguments pointed at it.

use std::sync::Arc;

use warpline_device::Direction;

use crate::copy::Outbox;
use crate::graph::{Arg, CellUse, Mode, Report, Scheduler, Task, TaskData};
use crate::nested::Kin;
use crate::{Cause, copy};

/// Returns the task with its arguments resolved, or with its failure set. If it must wait for
/// downloads or locks, it is routed again when it has them.
#[inline(always)]
pub(crate) fn stage(
    scheduler: &Arc<Scheduler>,
    mut task: Task,
    worker: Option<usize>,
) -> Option<Task> {
    if task.has_locks {
        task = scheduler.exclusions.acquire(task)?;
    }
    task.check_copies();
    scheduler.fail_if_stopped(&mut task);
    if !task.uses.iter().all(|each| each.cell.is_plain()) {
        task = fetch_inputs(scheduler, task)?;
        let uses = task.uses.iter().filter(|_| task.failure.is_none());
        let awaited =
            uses.filter(|each| each.cell.use_on_host(task.id, each.mode, || task.waiter()));
        if awaited.count() > 0 {
            task.park().into_iter().for_each(|task| scheduler.route(task));
            return None;
        }
    }
    if task.failure.is_none() {
        resolve_args(&mut task, worker).unwrap_or_else(|cause| task.fail(cause));
        if task.has_kin {
            Kin::offset_args(&mut task);
        }
    }
    Some(task)
}

#[inline(never)]
fn fetch_inputs(scheduler: &Arc<Scheduler>, mut task: Task) -> Option<Task> {
    let copy_failed = task.failure.is_some();
    inherit_poison(&mut task);
    let has_caller = task.report == Report::ToCaller;
    // A closing scope must get back all its unpoisoned data, even if other data is poisoned.
    if copy_failed || task.failure.is_some() && !has_caller {
        return Some(task);
    }
    let allocate = |each: &CellUse| each.cell.allocate_on_host(!each.mode.reads() && !has_caller);
    if let Err(cause) = task.uses.iter().try_for_each(allocate) {
        task.fail(cause);
        return Some(task);
    }
    let inputs = task.uses.iter().filter(|each| each.mode.reads());
    let mut outbox = Outbox::new(scheduler, Direction::Download);
    if inputs.filter(|each| copy::fetch(each.cell, &task, &mut outbox)).count() == 0 {
        // A sibling on the same cell may have failed meanwhile, and poison is not fetched.
        if task.has_kin {
            inherit_poison(&mut task);
        }
        return Some(task);
    }
    outbox.send();
    task.failure = None;
    task.park().into_iter().for_each(|task| scheduler.route(task));
    None
}

fn resolve_args(task: &mut TaskData, worker: Option<usize>) -> Result<(), Cause> {
    if task.has_deferred_args {
        let uses = &*task.uses;
        task.args.refill(
            uses.len(),
            #[inline(always)]
            |index| {
                let cell = uses[index].cell;
                let arg = Arg::unresolved(&cell.rect, cell.element(), 1);
                Arg { at: cell.on_host().unwrap_or(arg.at), ..arg }
            },
        );
        return Ok(());
    }
    for (arg, uses) in task.accesses() {
        let Some(first) = uses.first() else { continue };
        if let Some(at) = first.cell.on_host() {
            arg.at = at;
        } else if first.mode == Mode::Contribute
            && let Some((buffers, worker)) = first.cell.worker_buffers().zip(worker)
        {
            buffers.resolve(worker, arg)?;
        }
    }
    Ok(())
}

fn inherit_poison(task: &mut TaskData) {
    for input in task.uses.iter().filter(|each| each.mode.takes_poison()) {
        if let Some(poison) = &input.cell.lock().poison {
            poison.keep_if_earliest(&mut task.failure);
        }
    }
}
