//! A parent's data, its children's histories on that data, and the parent's wait for them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;

use super::Kin;
use super::window::BodyWindow;
use crate::api::Handle;
use crate::graph::{
    CellUse, Grid, History, Leaves, Mode, Partition, Rect, Scheduler, SubmitGuard, Task, TaskData,
};
use crate::memory::CellRef;
use crate::reduction::{Reducer, Target};
use crate::{Cause, Error, TaskError};

/// A task's access to a rectangle within one of its cells.
#[derive(Clone)]
pub(crate) struct Declared {
    pub datum: u64,
    pub rect: Rect,
    /// It may be looked at only while the family is open.
    pub cell: CellRef,
    pub mode: Mode,
    /// Whether a task outside the family may write another part of the cell meanwhile.
    pub is_shared: bool,
    /// For a reduction. The datum and the rectangle are then its target's, and the cell its buffer.
    pub reducer: Option<Arc<dyn Reducer>>,
}

/// When children can start.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Nesting {
    /// Those that only read what the parent reads start at once, and the others after its body.
    OnHost,
    /// All start once the parent's work has run on the device.
    OnDevice,
    /// Never: the body shares its task or its launch, or later tasks have been launched already.
    Refused,
}

pub(crate) struct Family {
    pub runtime: u64,
    pub parent: u64,
    pub(super) name: Cow<'static, str>,
    pub(super) nesting: Nesting,
    /// Sorted by datum.
    pub(super) declared: Vec<Declared>,
    /// Taken after the submission lock.
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// Set when the body has returned.
    pub is_closed: bool,
    pub histories: Histories,
    pub window: BodyWindow,
    /// The children that wait for the parent's own work.
    pub deferred: Vec<Task>,
    pub unfinished: usize,
    /// The parent, while it waits for its children.
    parent: Option<Task>,
    failure: Option<TaskError>,
    /// An error that no call could return to the body.
    refusal: Option<Error>,
}

/// The children's histories. Only a submitter uses them.
#[derive(Default)]
pub(super) struct Histories {
    /// For each datum that a child has named, the indices of its `areas`.
    partitions: BTreeMap<u64, Partition>,
    pub areas: Vec<Area>,
    /// Counts the submissions.
    pub attempts: u64,
}

/// A rectangle's history, and its index among the parent's `declared` if it lies in one.
type Area = (History, Option<usize>);

const EVERYTHING: Rect = Rect { rows: 0..usize::MAX, cols: 0..usize::MAX };

/// An area with more readers than this puts them behind a chore before it is cut, so that its pieces
/// need no copies of the list.
const FEW_READERS: usize = 64;

impl Histories {
    /// Makes the handle's rectangle consist of whole areas, if the parent has declared its datum.
    pub fn cut(&mut self, guard: &mut SubmitGuard<'_>, family: &Family, handle: &Handle) {
        let (datum, areas) = (guard.state.tree.datum_of(&handle.part), &mut self.areas);
        if family.declared_of(datum).is_empty() {
            return;
        }
        let partition = self.partitions.entry(datum).or_insert_with(|| {
            areas.push(Default::default());
            let mut partition = Partition::Leaf(areas.len() - 1);
            for index in family.declared_of(datum) {
                let rect = &family.declared[index].rect;
                cut(guard, &mut partition, areas, rect);
                under(&partition, rect).into_iter().for_each(|area| areas[area].1 = Some(index));
            }
            partition
        });
        cut(guard, partition, areas, &handle.part.rect);
    }

    /// The areas under a rectangle that has been cut. The first has its first element.
    pub fn areas_of(&self, datum: u64, rect: &Rect) -> Option<Leaves> {
        Some(under(self.partitions.get(&datum)?, rect))
    }
}

/// A datum without elements counts as having one.
fn not_empty(rect: &Rect) -> Rect {
    if rect.is_empty() { Rect::of_size(1, 1) } else { rect.clone() }
}

fn cut(guard: &mut SubmitGuard<'_>, partition: &mut Partition, areas: &mut Vec<Area>, rect: &Rect) {
    partition.cut(&EVERYTHING, &Grid::of(not_empty(rect)), &mut |area, pieces| {
        let (first, history) = (areas.len(), &mut areas[area].0);
        if history.readers() > FEW_READERS {
            let users: Vec<_> = history.users().collect();
            history.set_writer(guard.submit_chore(&users, || ()));
        }
        areas.resize(first + pieces.len() - 1, areas[area].clone());
        (first..areas.len()).chain([area]).collect()
    });
}

fn under(partition: &Partition, rect: &Rect) -> Leaves {
    let mut areas = Leaves::new();
    partition.visit(&EVERYTHING, &not_empty(rect), &mut |area, _| areas.push(area));
    areas
}

impl Family {
    /// The family of a task that has these cells.
    pub fn new<'t>(
        (runtime, parent): (u64, u64),
        (name, nesting): (Cow<'static, str>, Nesting),
        uses: impl IntoIterator<Item = &'t CellUse>,
        kin: Option<&Kin>,
    ) -> Arc<Self> {
        let mut declared = kin.map(|kin| kin.declared.clone()).unwrap_or_default();
        if !kin.is_some_and(Kin::is_child) {
            declared.extend(uses.into_iter().map(|each| Declared::whole(each.cell, each.mode)));
        }
        declared.sort_by_key(|each| each.datum);
        Arc::new(Self { runtime, parent, name, nesting, declared, state: Mutex::default() })
    }

    pub fn of(runtime: u64, task: &TaskData, nesting: Nesting) -> Arc<Self> {
        Self::new(
            (runtime, task.id),
            (task.name.clone(), nesting),
            &*task.uses,
            task.kin.as_deref(),
        )
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Indices into `declared`.
    pub(super) fn declared_of(&self, datum: u64) -> Range<usize> {
        let first = self.declared.partition_point(|each| each.datum < datum);
        first..self.declared.partition_point(|each| each.datum <= datum)
    }

    /// Whether any of these may overlap the parent's data.
    pub fn shares_any<'h>(
        &self,
        scheduler: &Arc<Scheduler>,
        mut handles: impl Iterator<Item = &'h Handle>,
    ) -> bool {
        scheduler.with_submit_guard(|guard| {
            handles.any(|handle| {
                let declared =
                    &self.declared[self.declared_of(guard.state.tree.datum_of(&handle.part))];
                let meets = |rect: &Rect| !rect.intersection(&handle.part.rect).is_empty();
                declared.iter().any(|each| each.rect.is_empty() || meets(&each.rect))
                    || self.shares_through_collection(guard, handle)
            })
        })
    }

    /// Whether the handle overlaps the parent's data, with a collection on at least one side.
    pub(super) fn shares_through_collection(
        &self,
        guard: &SubmitGuard<'_>,
        handle: &Handle,
    ) -> bool {
        let (collections, tree) = (&guard.state.collections, &guard.state.tree);
        !collections.is_empty()
            && collections.any_alias(tree, handle, |datum| !self.declared_of(datum).is_empty())
    }

    /// Fails the parent once its body has returned.
    pub fn refuse(&self, error: Error) {
        self.lock().refusal.get_or_insert(error);
    }

    /// Call when the body has returned. Also says whether a child is unfinished or has failed.
    pub fn close(&self) -> (Result<(), Cause>, bool) {
        let mut state = self.lock();
        state.is_closed = true;
        let refusal = state.refusal.take().map_or(Ok(()), |error| Err(Cause::Body(error.into())));
        (refusal, state.unfinished > 0 || state.failure.is_some())
    }

    pub(super) fn fail(&self, failure: &TaskError) {
        failure.keep_if_earliest(&mut self.lock().failure);
    }

    pub(super) fn failure(&self) -> Option<TaskError> {
        self.lock().failure.clone()
    }

    /// Starts the children that waited for the parent's own work, last first. Returns the parent if
    /// it can finish now. Otherwise its last child gets it.
    #[cold]
    pub fn take_parent(
        &self,
        scheduler: &Scheduler,
        mut parent: Task,
        ready: &mut dyn FnMut(Task),
    ) -> Option<Task> {
        scheduler.exclusions.release_places(&mut parent, ready);
        let mut state = self.lock();
        parent.failure.iter().for_each(|failure| failure.keep_if_earliest(&mut state.failure));
        state.parent = Some(parent);
        let (deferred, parent) = (std::mem::take(&mut state.deferred), state.finished_parent());
        drop(state);
        let children: SmallVec<[_; 4]> = deferred.into_iter().filter_map(Task::release).collect();
        children.into_iter().rev().for_each(ready);
        parent
    }

    /// Call when a child has finished. Returns the parent if that can finish now.
    pub fn child_finished(&self) -> Option<Task> {
        let mut state = self.lock();
        state.unfinished -= 1;
        state.finished_parent()
    }
}

impl State {
    fn finished_parent(&mut self) -> Option<Task> {
        let mut parent = self.parent.take_if(|_| self.unfinished == 0)?;
        parent.failure.clone_from(&self.failure);
        parent.poison_outputs();
        Some(parent)
    }
}

impl Declared {
    pub(super) fn whole(cell: CellRef, mode: Mode) -> Self {
        let (datum, rect, reducer) = match cell.reduction_target().filter(|_| mode.reduces()) {
            Some(Target { datum, rect, reducer }) => (*datum, rect.clone(), Some(reducer.clone())),
            None => (cell.datum.serial, cell.rect.clone(), None),
        };
        Self { datum, rect, cell, mode, is_shared: false, reducer }
    }
}
