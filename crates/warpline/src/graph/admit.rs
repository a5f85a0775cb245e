//! Checking and admitting what the user submits.

use std::sync::Arc;

use super::claim::{Mode, Part};
use super::scheduler::Scheduler;
use super::submit::{DependencyState, Request, SubmitGuard};
use crate::api::{Claims, Handle};
use crate::cluster::{RunOn, Runs};
use crate::collection::OverlapCheck;
use crate::reduction::Reducer;
use crate::{Error, Result, Unrecordable, cluster, collection, reduction, replay};

/// What a submitter does about a full window.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WhenFull {
    Wait,
    Refuse,
    /// Ignores the window: other ranks depend on the task, and its submitter must not wait.
    Pass,
}

impl Scheduler {
    /// Submits a task with a body, or adds it to this thread's recording.
    pub fn submit_task(
        self: &Arc<Self>,
        claims: &Claims<'_>,
        request: &mut Request<'_>,
        when_full: WhenFull,
    ) -> Result<()> {
        self.check(claims, &request.name)?;
        if self.recordings.has_this_thread() {
            return replay::record_task(self, claims, std::mem::take(request));
        }
        if when_full == WhenFull::Refuse && self.is_window_full() {
            return Err(Error::WindowFull);
        }
        let started =
            self.admit(claims, &claims.reducers, request, 1).ok_or_else(|| overlap(request))?;
        if when_full == WhenFull::Wait {
            self.keep_within_window(started);
        }
        Ok(())
    }

    /// Submits a host access or a lease, and returns whether it runs on this rank. A reduction runs
    /// as a plain update. The window is ignored, since the caller must stay free to receive the
    /// data.
    pub fn submit_awaited(
        self: &Arc<Self>,
        run_on: RunOn,
        claims: &[(&Handle, Mode)],
        request: Request<'_>,
    ) -> Result<bool> {
        self.check(claims, &request.name)?;
        if self.recordings.has_this_thread() {
            return Err(Unrecordable::Wait.into());
        }
        if self.cluster.is_none() && matches!(run_on, RunOn::All) {
            return self.submit_unchecked(claims, request).map(|()| true);
        }
        let device = request.device;
        let Runs::Here(outputs) =
            cluster::plan_task(self, &request.name, (claims, &[]), run_on, device)?
        else {
            return Ok(false);
        };
        let request = Request { is_distributed: outputs.is_some(), ..request };
        let submitted = self.submit_unchecked(claims, request).map(|()| device);
        if let Some(outputs) = outputs {
            outputs.send_to_owners(self, &submitted);
        }
        submitted.map(|_| true)
    }

    /// Like [`submit_awaited`](Self::submit_awaited), for claims that are known to belong to this
    /// runtime and not to change read-only data.
    pub fn submit_unchecked(
        self: &Arc<Self>,
        claims: &[(&Handle, Mode)],
        mut request: Request<'_>,
    ) -> Result<()> {
        self.admit(claims, &[], &mut request, 0).ok_or_else(|| overlap(&request))?;
        self.workers.end_pause(&self.progress);
        Ok(())
    }

    #[inline(always)]
    pub fn check(&self, claims: &[(&Handle, Mode)], name: &str) -> Result<()> {
        for (handle, mode) in claims {
            if handle.scheduler != self.id {
                return Err(Error::ForeignData { task: name.into() });
            }
            if handle.read_only && mode.writes() {
                return Err(Error::ReadOnly { task: name.into() });
            }
        }
        Ok(())
    }

    /// Returns how many tasks have started, or `None` if the claims conflict with each other. Adds
    /// `counted` to the number of user tasks.
    #[inline(always)]
    fn admit(
        self: &Arc<Self>,
        claims: &[(&Handle, Mode)],
        reducers: &[(usize, &dyn Reducer)],
        request: &mut Request<'_>,
        counted: u64,
    ) -> Option<u64> {
        self.with_submit_guard(
            #[inline(always)]
            |guard| {
                if !guard.state.collections.is_empty() && !guard.admit_among_collections(claims) {
                    return None;
                }
                let started = if reducers.is_empty() && guard.state.reductions.is_empty() {
                    let task = guard.resolve(parts(claims), request.device.is_none())?;
                    guard.enter(task, request)
                } else {
                    guard.admit_among_reductions(claims, reducers, request)?
                };
                guard.state.submitted += counted;
                Some(started)
            },
        )
    }
}

#[cold]
fn overlap(request: &Request<'_>) -> Error {
    Error::Overlap { task: request.name.to_string() }
}

fn parts<'h>(
    claims: &[(&'h Handle, Mode)],
) -> impl ExactSizeIterator<Item = (&'h Part, Mode)> + Clone {
    claims.iter().map(|&(handle, mode)| (&handle.part, mode))
}

impl SubmitGuard<'_> {
    /// Whether one task may make all these claims.
    pub fn are_disjoint(&mut self, claims: &[(&Handle, Mode)]) -> bool {
        let Some(trial) = self.resolve(parts(claims), true) else { return false };
        self.state.records.put_back(trial);
        OverlapCheck::default().add(&self.state.collections, &self.state.tree, parts(claims))
    }

    /// Returns `false` if the claims are found to conflict.
    #[inline(never)]
    fn admit_among_collections(&mut self, claims: &[(&Handle, Mode)]) -> bool {
        let DependencyState { collections, tree, .. } = &*self.state;
        if claims.iter().any(|(handle, _)| collections.overlap(tree, &handle.part)) {
            if !self.are_disjoint(claims) {
                return false;
            }
            collection::before_task(self, parts(claims));
        }
        true
    }

    /// Enters the task. Returns how many have started, or `None` if its claims conflict.
    #[inline(never)]
    fn admit_among_reductions(
        &mut self,
        claims: &[(&Handle, Mode)],
        reducers: &[(usize, &dyn Reducer)],
        request: &mut Request<'_>,
    ) -> Option<u64> {
        if !self.are_disjoint(claims) {
            return None;
        }
        let claims = reduction::before_task(self, parts(claims), reducers, request);
        let task = self.resolve_disjoint(&claims);
        Some(self.enter(task, request))
    }
}
