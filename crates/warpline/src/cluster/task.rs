//! Where a task on owned data runs, and what moves before and after it.

use std::sync::Arc;

use smallvec::SmallVec;

use super::planner::Planner;
use super::shared::seat;
use crate::api::Handle;
use crate::graph::{Mode, NodeId, Scheduler, is_in_body};
use crate::reduction::Reducer;
use crate::{Error, Result, Unrecordable};

type ClaimList<'a> = &'a [(&'a Handle, Mode)];

type Reducers<'a> = &'a [(usize, &'a dyn Reducer)];

/// Which ranks are to run a task.
#[derive(Clone, Copy)]
pub(crate) enum RunOn {
    ByData,
    One(usize),
    All,
}

/// Where a task runs, as one rank sees it.
#[must_use]
pub(crate) enum Runs {
    /// On another rank. This rank has planned its transfers for it.
    Elsewhere,
    /// On this rank, and its inputs are on their way. If it uses owned data, the outputs must be
    /// sent to their owners after it is submitted.
    Here(Option<Box<Outputs>>),
}

/// The owned leaves that a task writes.
pub(crate) struct Outputs {
    /// `None` if all ranks run the task.
    runner: Option<usize>,
    leaves: SmallVec<[NodeId; 4]>,
}

fn runner(claims: ClaimList<'_>, reducers: Reducers<'_>) -> Option<usize> {
    let (mut input, mut target, mut writes_private) = (None, None, false);
    for (index, (handle, mode)) in claims.iter().enumerate() {
        match handle.rank() {
            None => writes_private |= mode.writes(),
            owner if !mode.writes() => input = input.or(owner),
            owner if reducers.iter().any(|reducer| reducer.0 == index) => target = target.or(owner),
            owner => return owner,
        }
    }
    input.or(target).filter(|_| target.is_some() || !writes_private)
}

pub(crate) fn check_rank(scheduler: &Scheduler, rank: usize) -> Result<()> {
    let ranks = seat(scheduler).ranks;
    if rank < ranks { Ok(()) } else { Err(Error::NoSuchRank { rank, ranks }) }
}

/// A body cannot take a step, since bodies run in no fixed order and each on only one rank.
pub(crate) fn refuse_step_in_body(scheduler: &Scheduler) -> Result<()> {
    if is_in_body(scheduler.id) { Err(Error::OwnedInsideTask) } else { Ok(()) }
}

/// Whether this thread may do something that all ranks must do alike.
pub(crate) fn allow_step(scheduler: &Scheduler, name: &str) -> Result<()> {
    refuse_step_in_body(scheduler)?;
    if scheduler.recordings.has_this_thread() {
        return Err(Unrecordable::Shared { task: name.into() }.into());
    }
    scheduler.cluster().check_not_aborted()
}

/// Decides which rank runs a task, and plans the transfers that it needs first. `device` is where
/// it will run, if that is known.
#[inline(never)]
pub(crate) fn plan_task(
    scheduler: &Arc<Scheduler>,
    name: &str,
    (claims, reducers): (ClaimList<'_>, Reducers<'_>),
    run_on: RunOn,
    device: Option<usize>,
) -> Result<Runs> {
    scheduler.check(claims, name)?;
    let runner = match run_on {
        RunOn::ByData => runner(claims, reducers),
        RunOn::One(rank) => check_rank(scheduler, rank).map(|()| Some(rank))?,
        RunOn::All => None,
    };
    let runs_here = runner.is_none_or(|runner| runner == seat(scheduler).rank);
    if claims.iter().all(|(handle, _)| handle.rank().is_none()) {
        return Ok(if runs_here { Runs::Here(None) } else { Runs::Elsewhere });
    }
    allow_step(scheduler, name)?;
    let takes_work = |index| scheduler.can_start(index) && scheduler.start_device(index).is_ok();
    let device = device.filter(|&index| {
        index < scheduler.known_devices().len() && (!runs_here || takes_work(index))
    });
    let before = scheduler.progress.started();
    let runs = scheduler.with_submit_guard(|guard| {
        let mut planner = Planner(guard);
        let outputs = planner.bring_inputs(name, (claims, reducers), runner, device);
        if runs_here {
            return Runs::Here(Some(Box::new(outputs)));
        }
        planner.return_outputs(&outputs, None);
        Runs::Elsewhere
    });
    if !runs_here && scheduler.progress.started() > before {
        scheduler.keep_within_window(scheduler.progress.started());
    }
    Ok(runs)
}

impl Outputs {
    /// Call with the result of the submission: the task's device, or an error. An error aborts the
    /// program, since the other ranks cannot know of it and count on the task.
    #[inline(never)]
    pub fn send_to_owners(
        self: Box<Self>,
        scheduler: &Arc<Scheduler>,
        submitted: &Result<Option<usize>>,
    ) {
        submitted.as_ref().err().into_iter().for_each(|error| scheduler.abort(error));
        let device = submitted.as_ref().ok().copied().flatten();
        scheduler.with_submit_guard(|guard| Planner(guard).return_outputs(&self, device));
    }
}

impl Planner<'_, '_> {
    fn bring_inputs(
        &mut self,
        name: &str,
        (claims, reducers): (ClaimList<'_>, Reducers<'_>),
        runner: Option<usize>,
        device: Option<usize>,
    ) -> Outputs {
        self.0.state.directory.point.advance(name);
        self.0.state.directory.point.mix(runner.map_or(u64::MAX, |rank| rank as u64));
        let (mut leaves, runs_here) = (SmallVec::new(), runner.is_none_or(|r| r == self.rank()));
        let owned = claims.iter().enumerate().filter(|(_, (handle, _))| handle.rank().is_some());
        for (index, &(handle, mode)) in owned {
            let reducer = reducers
                .iter()
                .find(|reducer| reducer.0 == index)
                .map(|reducer| reducer.1)
                .zip(runner);
            for node in self.0.state.tree.leaves_under(&handle.part) {
                let directory = &mut self.0.state.directory;
                let how = u64::from(mode.reads()) + 2 * u64::from(mode.writes());
                directory.point.mix(directory[node].name ^ how ^ u64::from(reducer.is_some()) << 2);
                if let Some((reducer, runner)) = reducer {
                    self.join_reduction(node, reducer, runner);
                    continue;
                }
                self.close_reduction(node);
                match runner {
                    _ if !mode.reads() => {}
                    Some(runner) => self.bring(node, runner, device),
                    None => self.bring_to_all(node, device),
                }
                if mode.writes() {
                    leaves.push(node);
                    runs_here.then(|| self.add_live_copy(node));
                }
            }
        }
        Outputs { runner, leaves }
    }

    /// Plans the transfers of a task's outputs to their owners. If all ranks ran the task, the
    /// owner's result counts.
    fn return_outputs(&mut self, Outputs { runner, leaves }: &Outputs, device: Option<usize>) {
        for &node in leaves {
            let owner = self.0.state.directory[node].owner();
            let remote = runner.filter(|&runner| runner != owner);
            self.0.state.directory[node].device = device;
            remote.into_iter().for_each(|runner| self.plan_transfer(node, runner, owner, None));
            self.invalidate(node, remote);
        }
        self.publish_step();
    }
}
