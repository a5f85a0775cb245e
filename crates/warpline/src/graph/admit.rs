//! Checking and admitting what the user submits.

use std::sync::Arc;

use super::claim::{Mode, Part};
use super::scheduler::Scheduler;
use super::submit::{Claimant, DependencyState, Request, SubmitGuard};
use super::task::TaskRef;
use crate::api::{Claims, Handle};
use crate::cluster::{RunOn, Runs};
use crate::collection::OverlapCheck;
use crate::exclusion::Commuting;

use crate::{Error, Result, Unrecordable, cluster, collection, gpu, nested, reduction, replay};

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
        let Checked { is_from_body, is_lent } = self.check(claims, &request.name)?;
        let is_recorded = self.recordings.has_this_thread();
        if nested::is_in_task()
            && !is_recorded
            && let Some(family) = nested::current_family(self.id)
        {
            return nested::submit(self, &family, claims, request);
        }
        if is_from_body {
            claims.iter().for_each(|(handle, _)| handle.publish_if_from_body());
        }
        if is_recorded {
            return replay::record_task(self, claims, std::mem::take(request));
        }
        if when_full == WhenFull::Refuse && self.is_window_full() {
            return Err(Error::WindowFull);
        }
        let started = self.with_submit_guard(
            #[inline(always)]
            |guard| {
                if is_lent && is_any_given_back(claims) {
                    return None;
                }
                guard.admit(claims, request).inspect(|_| guard.state.submitted += 1)
            },
        );
        let started = started.ok_or_else(|| refusal(claims, request))?;
        if when_full == WhenFull::Wait {
            self.keep_within_window(started);
        }
        Ok(())
    }

    /// Submits a host access or a lease, and returns whether it runs on this rank. Reductions and
    /// commutative updates run as plain ones. The window is ignored, since the caller must stay free to receive the
    /// data.
    pub fn submit_awaited(
        self: &Arc<Self>,
        run_on: RunOn,
        claims: &[(&Handle, Mode)],
        request: Request<'_>,
    ) -> Result<bool> {
        self.check(claims, &request.name)?;
        claims.iter().for_each(|(handle, _)| handle.publish_if_from_body());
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
        let mut plain = Claims::at(request.device);
        claims.iter().for_each(|&(handle, mode)| plain.push(handle, mode));
        let started = self.with_submit_guard(|guard| {
            if is_any_given_back(claims) {
                return None;
            }
            match guard.fetch_for(claims, &request) {
                Some(fetch) => {
                    let task = guard.resolve(parts(claims), Claimant::HostTask)?;
                    Some(guard.enter_after(task, &mut request, fetch))
                }
                None => guard.admit(&plain, &mut request),
            }
        });
        started.ok_or_else(|| refusal(claims, &request))?;
        self.workers.end_pause(&self.progress);
        Ok(())
    }

    #[inline(always)]
    pub fn check(&self, claims: &[(&Handle, Mode)], name: &str) -> Result<Checked> {
        let (mut is_from_body, mut is_lent) = (false, false);
        for (handle, mode) in claims {
            if handle.scheduler != self.id {
                return Err(Error::ForeignData { task: name.into() });
            }
            if handle.read_only && mode.writes() {
                return Err(Error::ReadOnly { task: name.into() });
            }
            is_from_body |= handle.is_from_body;
            is_lent |= handle.is_lent;
        }
        if is_lent && is_any_given_back(claims) {
            return Err(Error::GivenBack { task: name.into() });
        }
        Ok(Checked { is_from_body, is_lent })
    }
}

/// What any of a task's handles is.
pub(crate) struct Checked {
    /// See [`Handle::is_from_body`].
    is_from_body: bool,
    is_lent: bool,
}

/// Loans end under the submission lock, so only there is the answer final.
pub(crate) fn is_any_given_back(claims: &[(&Handle, Mode)]) -> bool {
    claims.iter().any(|(handle, _)| handle.is_given_back())
}

/// Why these claims were not admitted.
#[cold]
fn refusal(claims: &[(&Handle, Mode)], request: &Request<'_>) -> Error {
    let task = request.name.to_string();
    if is_any_given_back(claims) { Error::GivenBack { task } } else { Error::Overlap { task } }
}

fn parts<'h>(
    claims: &[(&'h Handle, Mode)],
) -> impl ExactSizeIterator<Item = (&'h Part, Mode)> + Clone {
    claims.iter().map(|&(handle, mode)| (&handle.part, mode))
}

impl SubmitGuard<'_> {
    /// Adds a task at the end of the order. Returns how many tasks have started, or `None` if the
    /// claims conflict with each other.
    #[inline(always)]
    pub fn admit(&mut self, claims: &Claims<'_>, request: &mut Request<'_>) -> Option<u64> {
        if !self.state.collections.is_empty() && !self.admit_among_collections(claims) {
            return None;
        }
        if claims.reducers.is_empty()
            && claims.commuting.is_empty()
            && self.state.reductions.is_empty()
        {
            let claimant = request.device.map_or(Claimant::HostTask, |_| Claimant::DeviceTask);
            let task = self.resolve(parts(claims), claimant)?;
            Some(self.enter(task, request))
        } else {
            self.admit_rewritten(claims, request)
        }
    }

    /// Submits a [fetch](gpu::Fetch) for a host access that gains from one. No collection or reduction has
    /// a claim on its cells then.
    ///
    /// Whether there is one depends on timing, which must show neither in a trace nor in the placement of
    /// a deterministic program.
    fn fetch_for(&mut self, claims: &[(&Handle, Mode)], request: &Request<'_>) -> Option<TaskRef> {
        let (scheduler, DependencyState { collections, tree, .. }) = (self.scheduler, &*self.state);
        if request.device.is_some()
            || scheduler.known_devices().is_empty()
            || scheduler.settings.trace
            || scheduler.settings.deterministic
            || !collections.is_empty()
                && parts(claims).any(|(part, _)| collections.overlap(tree, part))
        {
            return None;
        }
        if !self.state.reductions.is_empty() {
            reduction::before_task(self, parts(claims), &[], request);
        }
        gpu::before_host_access(self, parts(claims))
    }

    /// Whether one task may make all these claims.
    pub fn are_disjoint(&mut self, claims: &[(&Handle, Mode)]) -> bool {
        let Some(trial) = self.resolve(parts(claims), Claimant::Runtime) else { return false };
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

    /// [`admit`](Self::admit), for a task that reduces or commutes, or while others reduce.
    #[inline(never)]
    fn admit_rewritten(&mut self, claims: &Claims<'_>, request: &mut Request<'_>) -> Option<u64> {
        let mut task = self.resolve(parts(claims), Claimant::Runtime)?;
        if claims.commuting.is_empty()
            && reduction::join_in_place(self, &mut task, claims, request.device)
        {
            return Some(self.enter(task, request));
        }
        self.state.records.put_back(task);
        let mut rewritten = reduction::before_task(self, parts(claims), &claims.reducers, request);
        // The order of submission is one of those that are allowed, and the same in every run.
        let may_commute = !self.scheduler.settings.deterministic && !request.is_distributed;
        for &index in claims.commuting.iter().filter(|_| may_commute) {
            rewritten[index].1 = Mode::Commute;
        }
        let mut task = self.resolve_disjoint(&rewritten);
        if !claims.commuting.is_empty() {
            Commuting::require_locks(&mut task);
        }

        Some(self.enter(task, request))
    }
}
