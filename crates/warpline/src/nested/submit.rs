//! Submitting a task from a body.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::Kin;
use super::family::{Declared, Family, Nesting, State};
use crate::api::{Claims, Handle};
use crate::exclusion::{Exclusion, Locks};
use crate::graph::{
    Arg, CellUse, Claimant, Leaves, Mode, Rect, Request, Scheduler, SubmitGuard, Task,
    is_any_given_back,
};
use crate::reduction::Reducer;
use crate::{Error, Nested, Result, reduction};

/// Whose data an access is.
enum Source {
    /// The parent's, in these areas of the family's histories.
    Parent(Leaves),
    /// Made by the body, or of no elements.
    Body,
    Other,
}

/// Adds a task whose claims have been checked, as a child or at the end of the order.
#[cold]
pub(crate) fn submit(
    scheduler: &Arc<Scheduler>,
    family: &Arc<Family>,
    claims: &Claims<'_>,
    request: &mut Request<'_>,
) -> Result<()> {
    let mut near = SmallVec::<[Task; 2]>::new();
    let submitted = scheduler.with_submit_guard(|guard| {
        let mut child = Child { guard, family, state: &mut family.lock(), claims };
        let is_recursive = child.submit(request)?;
        if is_recursive {
            near.extend(guard.take_ready());
        }
        Ok(())
    });
    // Running a recursion depth first keeps few of its tasks alive.
    near.into_iter().for_each(|task| scheduler.route_nearby(task));
    submitted
}

struct Child<'a, 'g, 'h> {
    guard: &'a mut SubmitGuard<'g>,
    family: &'a Arc<Family>,
    state: &'a mut State,
    claims: &'a Claims<'h>,
}

impl Child<'_, '_, '_> {
    /// Returns whether the task uses data, and only that of the body or its task.
    fn submit(&mut self, request: &mut Request<'_>) -> Result<bool> {
        let (family, claims) = (self.family, self.claims);
        let refusal = |cause| Error::Nested {
            task: request.name.to_string(),
            parent: family.name.as_ref().into(),
            cause,
        };
        if is_any_given_back(claims) {
            return Err(Error::GivenBack { task: request.name.to_string() });
        }
        // All cuts come first, since one would change the areas of an earlier claim.
        for (handle, _) in claims.iter().filter(|(handle, _)| !handle.part.is_nothing()) {
            self.state.histories.cut(self.guard, family, handle);
        }
        let sources = (0..claims.len()).map(|index| self.source_of(index));
        let sources: SmallVec<[_; 4]> = sources.collect::<Result<_, _>>().map_err(refusal)?;
        let other = sources.iter().position(|source| matches!(source, Source::Other));
        let is_child = sources.iter().any(|source| matches!(source, Source::Parent(_)));
        match other {
            _ if !is_child => {}
            _ if family.nesting == Nesting::Refused => return Err(refusal(Nested::Unsupported)),
            _ if self.state.is_closed => return Err(refusal(Nested::TooLate)),
            Some(index) => return Err(refusal(self.undeclared(index))),
            None => {}
        }

        for ((handle, _), source) in claims.iter().zip(&sources) {
            match source {
                Source::Parent(_) => {}
                _ if other.is_some() => handle.publish(self.guard),
                _ => handle.make_cuts(self.guard),
            }
        }
        let entered = match is_child {
            true => self.enter(&sources, request),
            false => self.guard.admit(claims, request).map(drop),
        };
        entered.ok_or_else(|| Error::Overlap { task: request.name.to_string() })?;
        self.guard.state.submitted += 1;
        Ok(other.is_none() && !claims.is_empty())
    }

    fn reducer(&self, index: usize) -> Option<&dyn Reducer> {
        self.claims.reducers.iter().find(|each| each.0 == index).map(|each| each.1)
    }

    fn undeclared(&self, index: usize) -> Nested {
        let (Handle { part, .. }, mode) = self.claims[index];
        let elements = match &part.rect {
            rect if rect.is_empty() => "a value".into(),
            Rect { rows, cols } if *cols == (0..1) => format!("elements {rows:?}"),
            Rect { rows, cols } => format!("rows {rows:?} of columns {cols:?}"),
        };
        Nested::Undeclared {
            access: index as u32 + 1,
            elements: elements.into(),
            writes: mode.writes(),
        }
    }

    fn source_of(&self, index: usize) -> Result<Source, Nested> {
        let ((handle, mode), family) = (self.claims[index], self.family);
        let (datum, rect) = (self.guard.state.tree.datum_of(&handle.part), &handle.part.rect);
        if handle.part.is_nothing() {
            return Ok(Source::Body);
        }
        if let Some(areas) = self.state.histories.areas_of(datum, rect) {
            let declared =
                |&area: &usize| Some(&family.declared[self.state.histories.areas[area].1?]);
            let allows = |each: &Declared| match (&each.reducer, self.reducer(index)) {
                // The workers' buffers are of no use on a device.
                _ if each.mode == Mode::Contribute && self.claims.device.is_some() => false,
                (Some(parents), Some(own)) => parents.is(own) && each.rect == *rect,
                (Some(_), None) => false,
                (None, _) => each.mode.writes() || !mode.writes(),
            };
            let is_allowed = |each| family.nesting == Nesting::Refused || allows(each);
            if areas.iter().all(|area| declared(area).is_some_and(is_allowed)) {
                return Ok(Source::Parent(areas));
            } else if areas.iter().any(|area| declared(area).is_some()) {
                return Err(self.undeclared(index));
            }
        }
        if family.shares_through_collection(self.guard, handle) {
            return Err(Nested::ThroughCollection);
        }
        let is_own = family.parent != 0 && handle.owner.maker.load(Relaxed) == family.parent;
        Ok(if is_own { Source::Body } else { Source::Other })
    }

    /// Enters a child. Returns `None` if its claims conflict with each other.
    fn enter(&mut self, sources: &[Source], request: &mut Request<'_>) -> Option<()> {
        let mut task = self.resolve_own(sources, request)?;
        let (mut kin, partial) = self.add_parents_cells(&mut task, sources);
        let is_deferred = kin.shares_failure || self.family.nesting == Nesting::OnDevice;
        kin.siblings = Some(self.family.clone());
        *Kin::of(&mut task) = kin;
        Locks::require(&mut task, Exclusion::OnePlace, partial.iter().map(|each| each.cell));

        let (this, histories) = (task.to_ref(), &mut self.state.histories);
        let (claims, family) = (self.claims, self.family);
        let deferred =
            self.guard.enter_child((task, family.parent), request, is_deferred, |earlier| {
                for (&(_, mode), source) in claims.iter().zip(sources) {
                    let Source::Parent(areas) = source else { continue };
                    for &area in areas {
                        let (history, index) = &mut histories.areas[area];
                        let parents = index.map(|index| family.declared[index].mode);
                        history.record(
                            this,
                            parents.filter(|it| it.reduces()).unwrap_or(mode),
                            earlier,
                        );
                    }
                }
            });
        self.state.deferred.extend(deferred);
        self.state.unfinished += 1;
        Some(())
    }

    /// A task with only the claims on the body's own data, unless any claims conflict.
    fn resolve_own(&mut self, sources: &[Source], request: &Request<'_>) -> Option<Task> {
        let (mut own, mut reducers) = (SmallVec::<[_; 4]>::new(), Vec::new());
        let histories = &mut self.state.histories;
        histories.attempts += 1;
        for (index, (&(handle, mode), source)) in self.claims.iter().zip(sources).enumerate() {
            if let Source::Parent(areas) = source {
                let claim = |&area: &usize| histories.areas[area].0.claim(histories.attempts, mode);
                areas.iter().all(claim).then_some(())?;
            } else {
                let reducer = self.claims.reducers.iter().find(|each| each.0 == index);
                reducers.extend(reducer.map(|&(_, reducer)| (own.len(), reducer)));
                own.push((handle, mode));
            }
        }
        let parts = own.iter().map(|&(handle, mode)| (&handle.part, mode));
        if reducers.is_empty() && self.guard.state.reductions.is_empty() {
            return self.guard.resolve(parts, Claimant::Runtime);
        }
        self.guard.are_disjoint(&own).then_some(())?;
        let rewritten = reduction::before_task(self.guard, parts, &reducers, request);
        Some(self.guard.resolve_disjoint(&rewritten))
    }

    /// Puts the other claims in their places among the task's own. Returns its kin, and its uses of
    /// a part of a cell that others may write meanwhile.
    fn add_parents_cells(&self, task: &mut Task, sources: &[Source]) -> (Kin, Vec<Declared>) {
        let (mut args, mut uses) = (SmallVec::<[Arg; 4]>::new(), SmallVec::<[CellUse; 4]>::new());
        let (mut kin, mut own) = (Kin::default(), task.accesses());
        for (&(handle, mode), source) in self.claims.iter().zip(sources) {
            let (rect, before) = (&handle.part.rect, uses.len());
            if let Source::Parent(areas) = source {
                let pieces = self.pieces(areas);
                kin.shares_failure |=
                    pieces.iter().any(|each| each.mode.writes() || each.mode.reduces());
                for piece in pieces.iter().map(|each| each.narrow(rect, mode)) {
                    uses.push(piece.as_use());
                    kin.declared.push(piece);
                }
            } else {
                let (_, cells) = own.next().expect("the task has an access for each own claim");
                uses.extend(cells.iter().copied());
                kin.declared.extend(cells.iter().map(|each| Declared::whole(each.cell, each.mode)));
            }
            let buffer = uses.get(before).filter(|first| first.mode.reduces());
            let rect = buffer.map_or(rect, |buffer| &buffer.cell.rect);
            kin.rects.push(rect.clone());
            args.push(Arg::unresolved(&handle.part.rect, handle.part.element, uses.len() - before));
        }
        drop(own);
        task.args.refill(args.len(), |index| args[index]);
        task.uses.refill(uses.len(), |index| uses[index]);
        let partial = kin.declared.iter().filter(|each| each.is_shared).cloned().collect();
        (kin, partial)
    }

    /// What the parent has declared in these areas, each once, starting with that of the first.
    fn pieces(&self, areas: &Leaves) -> SmallVec<[&Declared; 2]> {
        let mut indices: Leaves =
            areas.iter().filter_map(|&area| self.state.histories.areas[area].1).collect();
        let first = indices[0];
        indices.sort_unstable_by_key(|&index| (index != first, index));
        indices.dedup();
        indices.into_iter().map(|index| &self.family.declared[index]).collect()
    }
}

impl Declared {
    /// A child's access within this one of its parent's.
    fn narrow(&self, rect: &Rect, mode: Mode) -> Self {
        if self.reducer.is_some() {
            return self.clone();
        }
        let rect = if rect.is_empty() { rect.clone() } else { self.rect.intersection(rect) };
        let is_shared = rect != self.cell.rect && (self.is_shared || self.mode.writes());
        Self { rect, mode, is_shared, ..self.clone() }
    }

    /// The rest of the cell has to survive a write of a part, and other tasks may need the copy.
    fn as_use(&self) -> CellUse {
        let mode = match self.mode {
            Mode::Write if self.rect != self.cell.rect => Mode::Update,
            Mode::ReadOnce => Mode::Read,
            mode => mode,
        };
        CellUse { cell: self.cell, mode, seen_writer: 0 }
    }
}
