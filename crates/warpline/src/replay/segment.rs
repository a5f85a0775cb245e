//! Turning the steps of one place and phase into one task.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use warpline_device::Pitched;

use super::graphs::{GraphSpec, NodeOp, NodeSpec};
use super::plan::{Action, Plan, PlannedClaim, PlannedStep};
use super::schedule::Schedule;
use super::{Executable, Repeat, Replay};
use crate::gpu::DeviceState;
use crate::graph::{
    Arg, Body, Internal, Job, Mode, NodeId, Part, Report, Request, Scheduler, SharedBody, TaskGroup,
};
use crate::memory::{BlockOptions, CACHE_LINE, Cell, PinnedBuffer};
use crate::{Cause, Error, Result, TaskError};

pub(super) struct Segment {
    pub device: Option<usize>,
    pub priority: i32,
    pub claims: Vec<(Part, Mode)>,
    pub executable: Executable,
    needs_valid_inputs: bool,
}

impl Segment {
    /// For the task that replays it, once unless it is to `repeat`.
    pub fn request(&self, repeat: Option<Repeat>) -> Request<'static> {
        let Self { device, priority, needs_valid_inputs, .. } = *self;
        let replay = Replay {
            of: self.executable.clone(),
            repeat: repeat.map(Box::new),
            needs_valid_inputs,
        };
        Request {
            name: "replay".into(),
            priority,
            device,
            job: Job::Replay(replay),
            ..Request::default()
        }
    }
}

/// The pinned memory that an upload comes from.
pub(super) struct UploadSource {
    at: Pitched,
    /// `None` if the datum's own memory is pinned.
    buffer: Option<Arc<PinnedBuffer>>,
}

impl Plan {
    /// The steps of each segment, in an order in which the segments can be submitted.
    pub fn segments(&self) -> Vec<Vec<usize>> {
        let mut segments = BTreeMap::<_, Vec<_>>::new();
        for (index, step) in self.steps.iter().enumerate() {
            segments.entry((step.phase, step.device)).or_default().push(index);
        }
        segments.into_values().collect()
    }

    /// The source of each upload. Allocating pinned memory is slow at any size, so a device's
    /// uploads share one buffer.
    pub fn sources(&self, scheduler: &Scheduler) -> Result<Vec<UploadSource>> {
        let devices = scheduler.known_devices();
        let (mut sizes, mut offsets) = (vec![0; devices.len()], Vec::new());
        for (device, leaf) in &self.uploads {
            let (cell, size) = (&self.cells[leaf].0, &mut sizes[*device]);
            offsets.push((!cell.is_from(&devices[*device].pinned)).then(|| {
                let offset = *size;
                *size += cell.extent().bytes().next_multiple_of(CACHE_LINE);
                offset as u64
            }));
        }
        let take = |(device, &size): (&DeviceState, &usize)| {
            (size > 0).then(|| device.pinned.take(size, CACHE_LINE).map(Arc::new)).transpose()
        };
        let buffers = devices.iter().zip(&sizes).map(take).collect::<Result<Vec<_>, _>>()?;
        let source = |((device, leaf), offset): (&(usize, NodeId), Option<u64>)| {
            let cell = &self.cells[leaf].0;
            let Some((offset, buffer)) = offset.zip(buffers[*device].clone()) else {
                return Ok(UploadSource { at: host_memory(cell, "upload")?, buffer: None });
            };
            Ok(UploadSource {
                at: cell.extent().packed_at(buffer.address + offset),
                buffer: Some(buffer),
            })
        };
        self.uploads.iter().zip(offsets).map(source).collect()
    }

    /// Brings the cells of each access together on its device, before a segment's graph can pin some of
    /// them where they are. If that fails, so will a capture.
    pub fn lay_out(&self, scheduler: &Arc<Scheduler>) {
        let mut wide = BTreeMap::<_, HashMap<_, _>>::new();
        for step in self.steps.iter().filter(|step| step.device.is_some()) {
            for PlannedClaim { part, leaves, .. } in
                step.claims.iter().filter(|each| each.leaves.len() > 1)
            {
                let key = (part.root(), part.rect.clone());
                wide.entry(step.device).or_default().insert(key, (part.clone(), leaves.len()));
            }
        }
        let group = Arc::<TaskGroup>::default();
        for (device, parts) in wide {
            let mut parts = Vec::from_iter(parts.into_values());
            parts.sort_by_key(|(part, cells)| {
                (Reverse(*cells), part.root(), part.rect.cols.start, part.rect.rows.start)
            });
            let claims = Vec::from_iter(parts.into_iter().map(|(part, _)| (part, Mode::Reserve)));
            let (name, job, report) =
                ("recording".into(), Job::Upload(BlockOptions::ANY), Report::Never);
            let request =
                Request { name, device, scope: Some(&group), job, report, ..Request::default() };
            scheduler.with_submit_guard(|guard| guard.submit(Internal::Claims(&claims), request));
        }
        group.progress.wait_for_all();
    }

    /// `token` is written by the segment alone, so that two of its replays never run at once.
    pub fn build(
        &self,
        scheduler: &Arc<Scheduler>,
        members: &[usize],
        token: Part,
        sources: &[UploadSource],
    ) -> Result<Segment> {
        let steps = members.iter().map(|&index| &self.steps[index]);
        // Edges from other segments are dropped: the dependencies between the segments' tasks cover
        // them.
        let within = |step: &PlannedStep| -> Vec<_> {
            step.after.iter().filter_map(|index| members.binary_search(index).ok()).collect()
        };
        let steps: Vec<_> = steps.map(|step| (step, within(step))).collect();
        let device = steps[0].0.device;
        let executable = match device {
            None => self.schedule(&steps, sources)?,
            Some(device) => capture(scheduler, device, &steps, sources)?,
        };
        let priority = steps.iter().map(|(step, _)| step.priority).max().unwrap_or(0);
        let mut claims = self.claims(steps.iter().map(|(step, _)| *step));
        claims.push((token, Mode::Write));
        let needs_valid_inputs = steps.iter().any(|(step, _)| step.action.needs_valid_inputs());
        Ok(Segment { device, priority, claims, executable, needs_valid_inputs })
    }

    /// The combined claims of the steps, one for each cell.
    fn claims<'a>(&self, steps: impl Iterator<Item = &'a PlannedStep>) -> Vec<(Part, Mode)> {
        let mut modes = BTreeMap::new();
        for PlannedClaim { leaves, mode, .. } in steps.flat_map(|step| &step.claims) {
            for &leaf in leaves {
                let so_far = modes.get(&leaf).copied();
                let combined = match so_far {
                    None if !mode.reads() => *mode,
                    None | Some(Mode::Read) if mode.writes() => Mode::Update,
                    None => Mode::Read,
                    Some(Mode::Upload) if mode.writes() => Mode::Write,
                    Some(same) => same,
                };
                modes.insert(leaf, combined);
            }
        }
        modes.into_iter().map(|(leaf, mode)| (self.cells[&leaf].1.clone(), mode)).collect()
    }

    fn schedule(
        &self,
        steps: &[(&PlannedStep, Vec<usize>)],
        sources: &[UploadSource],
    ) -> Result<Executable> {
        let mut schedule = Schedule::default();
        for (step, after) in steps {
            let mut args = Vec::new();
            for PlannedClaim { part, leaves, .. } in &step.claims {
                let mut arg = Arg::unresolved(&part.rect, part.element, leaves.len());
                if let Some(first) = leaves.first() {
                    arg.at = host_memory(&self.cells[first].0, &step.name)?;
                }
                args.push(arg);
            }
            let body = match &step.action {
                Action::Run(body) => body.clone(),
                Action::Upload(number) => {
                    copy_to_pinned(&self.cells[&self.uploads[*number].1].0, &sources[*number])
                }
            };
            schedule.add(step.name.clone(), step.priority, body, args, after);
        }
        Ok(Executable::Host(Arc::new(schedule)))
    }
}

/// Gives the cell its host memory, which then never moves, and returns its position.
fn host_memory(cell: &Cell, task: &str) -> Result<Pitched> {
    let failed = |cause: Cause| Error::from(TaskError::new(0, task.to_owned().into(), cause));
    cell.allocate_on_host(false).map_err(failed)?;
    Ok(cell.on_host().expect("it has just been allocated"))
}

fn copy_to_pinned(cell: &Cell, source: &UploadSource) -> SharedBody {
    let (extent, to, buffer) = (cell.extent(), source.at, source.buffer.clone());
    let body = Body::repeatable(move |args, _| {
        if buffer.is_some() {
            // SAFETY: the step reads the cell, and its token keeps the upload away from the buffer.
            unsafe { extent.copy_on_host(args[0].at, to) };
        }
        Ok(())
    });
    SharedBody::new(body).expect("it is repeatable")
}

/// Has the device's launcher make a graph of the steps, and waits for that.
fn capture(
    scheduler: &Arc<Scheduler>,
    device: usize,
    steps: &[(&PlannedStep, Vec<usize>)],
    sources: &[UploadSource],
) -> Result<Executable> {
    // Each distinct access once. The largest get their memory first, so that smaller ones lie
    // inside them.
    let mut planned: Vec<_> = steps.iter().flat_map(|(step, _)| &step.claims).collect();
    planned.sort_by_key(|claim| Reverse(claim.leaves.len()));
    let key = |part: &Part| (part.root(), part.rect.clone(), part.is_nothing());
    let (mut numbers, mut claims) = (HashMap::new(), Vec::new());
    for PlannedClaim { part, .. } in planned {
        numbers.entry(key(part)).or_insert_with(|| {
            claims.push((part.clone(), Mode::Reserve));
            claims.len() - 1
        });
    }
    let node = |(step, after): &(&PlannedStep, Vec<usize>)| NodeSpec {
        name: step.name.clone(),
        priority: step.priority,
        accesses: step
            .claims
            .iter()
            .map(|claim| (numbers[&key(&claim.part)], claim.mode))
            .collect(),
        after: after.clone(),
        op: match &step.action {
            Action::Run(body) => NodeOp::Run(body.clone()),
            Action::Upload(number) => {
                let UploadSource { at, buffer } = &sources[*number];
                NodeOp::Upload { from: *at, _buffer: buffer.clone() }
            }
        },
    };

    let (spec, answer) = GraphSpec::new(steps.iter().map(node).collect());
    let job = Job::Capture(Box::new(spec));
    let request = Request {
        name: "recording".into(),
        device: Some(device),
        job,
        report: Report::ToCaller,
        ..Request::default()
    };
    scheduler.with_submit_guard(|guard| guard.submit(Internal::Claims(&claims), request));
    Ok(Executable::Device(answer.recv().expect("every capture is answered")?))
}
