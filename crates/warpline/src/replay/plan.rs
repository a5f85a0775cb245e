//! From recorded tasks to steps with edges.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use super::recording::RecordedTask;
use crate::collection::OverlapCheck;
use crate::graph::{DependencyState, Leaves, Mode, NodeId, Part, Rect, SharedBody, Tree};
use crate::memory::{Cell, Storage};
use crate::reduction::{BufferTask, Reductions};
use crate::trace::DotNode;
use crate::{Builder, Place};

/// A step with more predecessors than this is not searched for redundant edges.
const FEW_PREDECESSORS: usize = 8;

/// A recorded task, or one that the runtime has added.
pub(super) struct PlannedStep {
    pub name: Cow<'static, str>,
    pub priority: i32,
    pub device: Option<usize>,
    pub claims: Vec<PlannedClaim>,
    pub action: Action,
    /// Its predecessors, by index.
    pub after: Vec<usize>,
    /// Greater than the phase of any predecessor at another place, and of any step in an earlier
    /// round. On a device, a step that needs valid inputs has a greater phase than all its predecessors.
    pub phase: usize,
}

pub(super) struct PlannedClaim {
    pub part: Part,
    pub leaves: Leaves,
    pub mode: Mode,
}

pub(super) enum Action {
    Run(SharedBody),
    /// One half of the upload with this index: on the host, the copy into pinned memory; on a
    /// device, the copy out of it.
    Upload(usize),
}

impl Action {
    pub fn needs_valid_inputs(&self) -> bool {
        matches!(self, Self::Run(body) if body.as_repeatable().needs_valid_inputs())
    }
}

#[derive(Default)]
pub(super) struct Plan {
    pub steps: Vec<PlannedStep>,
    /// The device and the cell of each upload.
    pub uploads: Vec<(usize, NodeId)>,
    pub cells: HashMap<NodeId, (Arc<Cell>, Part)>,
    /// Data that the plan has added, and that the graph must release.
    pub internal_data: Vec<NodeId>,
    histories: HashMap<NodeId, History>,
    min_phase: usize,
}

#[derive(Default)]
struct History {
    writer: Option<usize>,
    readers: Vec<usize>,
    /// Set while the last writer is on the host: the devices that its output has been uploaded to.
    uploaded_to: Option<Vec<usize>>,
}

impl Plan {
    pub fn new(
        settings: &Builder,
        DependencyState { tree, collections, .. }: &mut DependencyState,
        tasks: &[RecordedTask],
    ) -> Self {
        let targets = tasks
            .iter()
            .flat_map(|task| task.reducers.iter().map(|(index, _)| &task.claims[*index].0.part));
        let (mut plan, mut reductions) = (Self::default(), Reductions::of_recording(targets));
        let mut overlap = OverlapCheck::default();
        for task in tasks {
            let claims = task.claims.iter().map(|(handle, mode)| (&handle.part, *mode));
            if !overlap.add(collections, tree, claims.clone()) {
                plan.begin_round(tree, &mut reductions);
                overlap = OverlapCheck::default();
                overlap.add(collections, tree, claims.clone());
            }
            let reducers: Vec<_> =
                task.reducers.iter().map(|(index, reducer)| (*index, &**reducer)).collect();
            let claims = reductions.rewrite((settings, tree), claims, &reducers, task.device);
            plan.add_buffer_tasks(tree, &mut reductions);
            let place = (task.device, task.priority);
            match &task.body {
                Some(body) => {
                    plan.add(tree, task.name.clone(), place, claims, Action::Run(body.clone()))
                }
                None => {
                    plan.upload_all(tree, &claims, task.device.expect("an upload has a device"))
                }
            }
        }
        reductions.close_all();
        plan.add_buffer_tasks(tree, &mut reductions);
        reductions.drop_all_spares();
        plan.internal_data.append(&mut reductions.spent);
        plan
    }

    /// A datum without elements, which orders the tasks that use it and passes their failures on.
    pub fn new_token(&mut self, tree: &mut Tree) -> Part {
        let token = tree.register(Storage::empty(), Rect::of_size(0, 0));
        self.internal_data.push(token.root());
        token
    }

    pub fn outline(&self) -> Vec<(DotNode<'static>, Vec<usize>)> {
        let node = |(id, step): (u64, &PlannedStep)| {
            let place = step.device.map_or(Place::Cpu, Place::Device);
            (DotNode { id, name: step.name.clone(), place }, step.after.clone())
        };
        (0..).zip(&self.steps).map(node).collect()
    }

    /// Begins a new *round*: all later steps go into later segments. The edges do not show where a
    /// collection overlaps its tensors, so the order in which the segments are submitted takes care
    /// of that.
    fn begin_round(&mut self, tree: &mut Tree, reductions: &mut Reductions) {
        reductions.close_all();
        self.add_buffer_tasks(tree, reductions);
        self.min_phase = self.steps.iter().map(|step| step.phase + 1).max().unwrap_or(0);
        // A copy node writes a tensor, which a collection's step in the same segment might read.
        self.histories.values_mut().for_each(|history| history.uploaded_to = None);
    }

    /// Adds an upload for each cell that the steps so far have not written on the device.
    fn upload_all(&mut self, tree: &mut Tree, claims: &[(Part, Mode)], device: usize) {
        for (part, _) in claims {
            for leaf in tree.leaves_under(part) {
                let history = self.histories.entry(leaf).or_default();
                if history.writer.is_none_or(|writer| self.steps[writer].device != Some(device)) {
                    history.uploaded_to.get_or_insert_default();
                    self.upload_if_on_host(tree, leaf, device);
                }
            }
        }
    }

    fn add_buffer_tasks(&mut self, tree: &mut Tree, reductions: &mut Reductions) {
        for BufferTask { name, device, claims, body } in reductions.pending.drain(..) {
            let body = SharedBody::new(body).expect("a reduction's tasks can run again");
            self.add(tree, name.into(), (device, 0), claims, Action::Run(body));
        }
    }

    fn add(
        &mut self,
        tree: &mut Tree,
        name: Cow<'static, str>,
        (device, priority): (Option<usize>, i32),
        claims: Vec<(Part, Mode)>,
        action: Action,
    ) {
        let planned = |(part, mode)| PlannedClaim { leaves: tree.leaves_under(&part), part, mode };
        let claims: Vec<_> = claims.into_iter().map(planned).collect();
        for PlannedClaim { leaves, mode, .. } in &claims {
            for &leaf in leaves {
                self.cells
                    .entry(leaf)
                    .or_insert_with(|| (tree.cell(leaf).clone(), tree.part_of(leaf)));
                if let Some(device) = device.filter(|_| mode.reads()) {
                    self.upload_if_on_host(tree, leaf, device);
                }
            }
        }
        let (this, mut after) = (self.steps.len(), Vec::new());
        for PlannedClaim { leaves, mode, .. } in &claims {
            for leaf in leaves {
                self.histories.entry(*leaf).or_default().enter(this, *mode, device, &mut after);
            }
        }
        after.sort_unstable();
        after.dedup();
        let phases = after.iter().map(|&index| &self.steps[index]);
        let waits = device.is_some() && action.needs_valid_inputs();
        let must_end_first = |step: &PlannedStep| step.device != device || waits;
        let phase = phases.map(|step| step.phase + usize::from(must_end_first(step))).max();
        let phase = phase.unwrap_or(0).max(self.min_phase);
        if device.is_some() && after.len() <= FEW_PREDECESSORS {
            // Drop the edges that other edges imply, so that the driver sees a sequence of steps as
            // a chain.
            let in_segment = |&index: &usize| {
                (self.steps[index].device, self.steps[index].phase) == (device, phase)
            };
            let siblings: Vec<_> = after.iter().copied().filter(in_segment).collect();
            after.retain(|index| {
                siblings.iter().all(|&other| {
                    self.steps[other].after.binary_search(index).is_err() || !in_segment(index)
                })
            });
        }
        self.steps.push(PlannedStep { name, priority, device, claims, action, after, phase });
    }

    /// A cell that the host writes in every replay is uploaded by a copy node of the graph, which
    /// bypasses the copy engine.
    fn upload_if_on_host(&mut self, tree: &mut Tree, leaf: NodeId, device: usize) {
        let devices = self.histories.get_mut(&leaf).and_then(|each| each.uploaded_to.as_mut());
        let Some(devices) = devices.filter(|devices| !devices.contains(&device)) else { return };
        devices.push(device);
        if tree.cell(leaf).extent().bytes() == 0 {
            return;
        }
        let (cell, token, number) = (tree.part_of(leaf), self.new_token(tree), self.uploads.len());
        self.uploads.push((device, leaf));
        let claims = vec![(cell.clone(), Mode::Read), (token.clone(), Mode::Write)];
        self.add(tree, "pin".into(), (None, 0), claims, Action::Upload(number));
        let claims = vec![(cell, Mode::Upload), (token, Mode::Read)];
        self.add(tree, "upload".into(), (Some(device), 0), claims, Action::Upload(number));
    }
}

impl History {
    fn enter(&mut self, step: usize, mode: Mode, device: Option<usize>, after: &mut Vec<usize>) {
        if mode.writes() && !self.readers.is_empty() {
            after.append(&mut self.readers);
        } else {
            after.extend(self.writer);
        }
        if !mode.writes() {
            return self.readers.push(step);
        }
        self.writer = Some(step);
        if mode != Mode::Upload {
            self.uploaded_to = device.is_none().then(Vec::new);
        }
    }
}
