//! Making one launch of a list's independent tasks of one [kernel](mod@crate::kernel).
//!
//! Such a task leaves only its frame in the list. The tasks are merged when the list is sent, since all their
//! edges are known then: those at the same level cannot depend on each other.

use std::ops::Range;
use std::ptr;

use warpline_device::{DeferredLaunch, RawArg};

use super::sender::Launches;
use crate::kernel::Program;

/// The launches of a list that may be merged. Each is the only one of its task.
#[derive(Default)]
pub(super) struct Frames {
    each: Vec<Frame>,
    words: Vec<u64>,
}

struct Frame {
    program: &'static Program,
    words: Range<usize>,
    blocks: usize,
    /// The task's number in the list, and its id.
    step: usize,
    task: u64,
}

impl Frames {
    #[inline]
    pub fn len(&self) -> usize {
        self.each.len()
    }

    pub fn clear(&mut self) {
        self.each.clear();
        self.words.clear();
    }

    /// # Safety
    ///
    /// The list's device has accepted both small entries of `program`, and this is a valid launch of them.
    #[inline]
    pub unsafe fn push(
        &mut self,
        (program, frame, blocks): (&'static Program, &[u64], usize),
        (step, task): (usize, u64),
    ) {
        let words = self.words.len()..self.words.len() + frame.len();
        self.words.extend_from_slice(frame);
        self.each.push(Frame { program, words, blocks, step, task });
    }

    fn launch_of(&self, frames: &[&Frame], table: &mut Vec<u64>) -> DeferredLaunch {
        let ((kernel, shape), argument) = match frames {
            [only] => (only.program.alone(only.blocks), &self.words[only.words.clone()]),
            _ => {
                let tasks = frames.iter().map(|it| (&self.words[it.words.clone()], it.blocks));
                (frames[0].program.together(tasks, table), &table[..])
            }
        };
        // SAFETY: the promise of `push`.
        unsafe { DeferredLaunch::new(kernel, shape, &(RawArg(argument),)) }
    }
}

/// Turns the frames of a list into launches, and changes its shape to suit. A merged launch has the id of its
/// first task. Returns that id beside the id of each of the others.
pub(super) fn merge(Launches { each, frames, shape, .. }: &mut Launches) -> Vec<(u64, u64)> {
    let mut frame_of = vec![None; shape.tasks()];
    frames.each.iter().for_each(|frame| frame_of[frame.step] = Some(frame));
    // The frames of each new step. It has none if it is another task.
    let mut groups = Vec::<(usize, Vec<&Frame>)>::new();
    let mut group_of = vec![0; shape.tasks()];
    for level in shape.levels().chunk_by(|a, b| a.0 == b.0) {
        let first = groups.len();
        for &(_, step) in level {
            let has_room = |(_, group): &(usize, Vec<&Frame>)| {
                group.first().zip(frame_of[step]).is_some_and(|(member, new)| {
                    ptr::eq(member.program, new.program) && group.len() < new.program.capacity
                })
            };
            group_of[step] =
                groups[first..].iter().rposition(has_room).map_or(groups.len(), |it| first + it);
            if group_of[step] == groups.len() {
                groups.push((step, Vec::new()));
            }
            groups[group_of[step]].1.extend(frame_of[step]);
        }
    }

    let mut others = std::mem::take(each).into_iter();
    let mut launches_of =
        Vec::from_iter(shape.steps().iter().zip(&frame_of).map(|(step, frame)| {
            Vec::from_iter(others.by_ref().take(step.launches() - usize::from(frame.is_some())))
        }));
    let (mut table, mut members) = (Vec::new(), Vec::new());
    for (step, group) in &groups {
        each.append(&mut launches_of[*step]);
        if let [first, rest @ ..] = &group[..] {
            each.push((frames.launch_of(group, &mut table), first.task));
            members.extend(rest.iter().map(|member| (first.task, member.task)));
        }
    }
    shape.regroup(&group_of, groups.len());
    frames.clear();
    members
}
