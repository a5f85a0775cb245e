//! Tasks that bodies submit.
//!
//! A task on data that its submitter's task has declared is a *child*, and takes its parent's place
//! in the order. The parent's successors are in the cells' histories already, so its children are
//! ordered in histories of their own ([`family`]), and the parent finishes only after them. They use
//! the parent's cells as they are, and a child on a part of a cell gets an offset into it.
//!
//! Any other task of a body joins the end of the order. A child may use the data that the body made
//! only while all tasks on it are the body's own, since any other might be waiting for the parent.
//!
//! - [`running`] knows whose body a thread is in, and [`submit`] takes the tasks from there.
//!   [`window`] bounds the memory of those.
//! - Workers and launchers call [`run`] around a body, and [`Family::take_parent`] once the parent's
//!   own work has run. The scheduler calls [`Kin::leave`] when a child finishes.

mod family;
mod running;
mod submit;
mod window;

use std::sync::Arc;

use family::Declared;
pub(crate) use family::{Family, Nesting};
pub(crate) use running::{current_family, current_task, enter, is_in_task, run, run_in, run_open};
pub(crate) use submit::submit;
pub(crate) use window::hold_back;

use crate::graph::{Rect, TaskData};

/// What a task has for its part in a family. Most tasks have none.
#[derive(Default)]
pub(crate) struct Kin {
    /// Set if the task is a child.
    siblings: Option<Arc<Family>>,
    /// Whether it uses data that its parent writes. It then fails with its siblings, since they can
    /// clear each other's poison from a cell that they share.
    shares_failure: bool,
    /// For a child, what its own children may use.
    declared: Vec<Declared>,
    /// For a child, the rectangle of each access among its cells.
    pub rects: Vec<Rect>,
    /// On a device, from the launch of a task that has children until it has run.
    pub children: Option<Arc<Family>>,
}

impl Kin {
    pub fn of(task: &mut TaskData) -> &mut Self {
        task.has_kin = true;
        task.kin.get_or_insert_default()
    }

    pub fn is_child(&self) -> bool {
        self.siblings.is_some()
    }

    /// Passes a child's failure to its family, or else the family's to the child.
    #[cold]
    pub fn share_failure(task: &mut TaskData) {
        let Some(Self { siblings: Some(family), shares_failure, .. }) = task.kin.as_deref() else {
            return;
        };
        match &task.failure {
            Some(failure) => family.fail(failure),
            None if *shares_failure => task.failure = family.failure(),
            None => {}
        }
    }

    /// Call before a task finishes. Returns the family that must then be told, if it is a child.
    pub fn leave(task: &mut TaskData) -> Option<Arc<Family>> {
        task.has_kin = false;
        let family = task.kin.take()?.siblings?;
        task.failure.iter().for_each(|failure| family.fail(failure));
        Some(family)
    }

    /// Moves each staged argument of a child from the start of its first cell to its own.
    #[cold]
    pub fn offset_args(task: &mut TaskData) {
        let Some(kin) = task.kin.take() else { return };
        for ((arg, uses), rect) in task.accesses().zip(&kin.rects) {
            if let Some(first) = uses.first() {
                arg.at = rect.locate(&first.cell.rect, arg.at, first.cell.element().size());
            }
        }
        task.kin = Some(kin);
    }
}
