//! The edges between the tasks of a list.

use std::ops::{BitOrAssign, Range};

use super::pace::Pace;

/// The most tasks in a list, so that a set of them is one number.
pub(super) const MAX_TASKS: usize = u128::BITS as usize;

/// This many independent small kernels run faster side by side, although that takes a graph of their own.
const MANY_SMALL: usize = 4;

/// How many launches are tried for each place in a piece.
const LOOK_AHEAD: usize = 64;

/// Some of a stream's latest tasks, by their numbers there modulo [`MAX_TASKS`].
#[derive(Clone, Copy, Default)]
pub(crate) struct TaskSet([u64; 2]);

impl TaskSet {
    #[inline]
    pub fn insert(&mut self, seq: u64) {
        self.0[(seq / 64 % 2) as usize] |= 1 << (seq % 64);
    }
}

impl BitOrAssign for TaskSet {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        self.0 = [0, 1].map(|half| self.0[half] | other.0[half]);
    }
}

/// One task. Its launches form a chain.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Step {
    /// Bit `i` is set if it follows task `i` of the list.
    after: u128,
    launches: u32,
}

impl Step {
    pub fn launches(&self) -> usize {
        self.launches as usize
    }
}

#[derive(Default)]
pub(super) struct Shape {
    steps: Vec<Step>,
    /// The tasks that have a kernel of each of these paces.
    small: u128,
    brief: u128,
    /// Once it has been reduced: all the tasks that each task follows.
    ancestors: Vec<u128>,
}

/// The edges of a ready-made graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    /// Each node follows the one before.
    Straight,
    /// There are none.
    Fan,
}

/// One launch of a list.
#[derive(Clone, Copy)]
pub(super) struct Listed {
    pub index: usize,
    /// The length of the longest path to it.
    level: u32,
    task: u32,
}

fn members(mut set: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let last = set.checked_ilog2()?;
        set ^= 1 << last;
        Some(last as usize)
    })
}

impl Shape {
    pub fn tasks(&self) -> usize {
        self.steps.len()
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    pub fn has_brief(&self) -> bool {
        self.brief != 0
    }

    pub fn clear(&mut self) {
        self.steps.clear();
        (self.small, self.brief) = (0, 0);
    }

    #[inline]
    pub fn add_task(&mut self) {
        self.steps.push(Step::default());
    }

    /// `first` is the number of the list's first task on its stream.
    #[inline]
    pub fn follow(&mut self, TaskSet([low, high]): TaskSet, first: u64) {
        let last = self.steps.len() - 1;
        let tasks = (u128::from(high) << 64 | u128::from(low)).rotate_right(first as u32);
        self.steps[last].after |= tasks & ((1 << last) - 1);
    }

    #[inline]
    pub fn add_launch(&mut self, pace: Pace) {
        let last = self.steps.len() - 1;
        self.steps[last].launches += 1;
        match pace {
            Pace::Tiny => {}
            Pace::Small => self.small |= 1 << last,
            Pace::Brief | Pace::Long => self.brief |= 1 << last,
        }
    }

    /// Drops the edges that others imply. Returns `false` if a ready-made graph has the rest.
    pub fn reduce(&mut self) -> bool {
        let (ancestors, mut is_straight, mut is_fan) = (&mut self.ancestors, true, true);
        ancestors.clear();
        ancestors.resize(self.steps.len(), 0);
        for (index, step) in self.steps.iter_mut().enumerate() {
            let mut left = std::mem::take(&mut step.after);
            while let Some(last) = left.checked_ilog2() {
                step.after |= 1 << last;
                ancestors[index] |= ancestors[last as usize] | 1 << last;
                left &= !ancestors[index];
            }
            is_straight &= step.launches == 0 || step.after == 1 << index >> 1;
            is_fan &= step.launches == 0 || step.after == 0 && step.launches == 1;
        }
        !is_straight && !is_fan
    }

    /// Each task with the indices of its launches.
    fn spans(&self) -> impl Iterator<Item = (&Step, Range<usize>)> {
        self.steps.iter().scan(0, |next, step| {
            let start = std::mem::replace(next, *next + step.launches as usize);
            Some((step, start..*next))
        })
    }

    /// The direct predecessors of each launch.
    pub fn edges(&self) -> Vec<Vec<usize>> {
        // For each task, the launches that end it. A task that has none passes on its predecessors'.
        let (mut edges, mut ends) = (Vec::new(), Vec::<Vec<usize>>::new());
        for (step, launches) in self.spans() {
            let mut after: Vec<_> =
                members(step.after).flat_map(|task| ends[task].clone()).collect();
            after.sort_unstable();
            after.dedup();
            edges.extend(launches.map(|launch| std::mem::replace(&mut after, vec![launch])));
            ends.push(after);
        }
        edges
    }

    /// For each task, the most launches on a path to it.
    fn starts(&self) -> [usize; MAX_TASKS] {
        let mut starts = [0; MAX_TASKS];
        for (task, step) in self.steps.iter().enumerate() {
            let end = |earlier: usize| starts[earlier] + self.steps[earlier].launches();
            starts[task] = members(step.after).map(end).max().unwrap_or(0);
        }
        starts
    }

    /// Each task after its level, in an order that respects the edges. Tasks of one level that have launches
    /// are independent.
    pub fn levels(&self) -> Vec<(usize, usize)> {
        let starts = self.starts();
        let level = |task: usize| 2 * starts[task] + usize::from(self.steps[task].launches > 0);
        let mut levels = Vec::from_iter((0..self.tasks()).map(|task| (level(task), task)));
        levels.sort_unstable();
        levels
    }

    /// Makes each task part of a new one, which has as many launches and the edges of all its parts.
    pub fn regroup(&mut self, group_of: &[usize], groups: usize) {
        let regrouped = |tasks: u128| members(tasks).fold(0, |set, task| set | 1 << group_of[task]);
        let mut steps = vec![Step::default(); groups];
        for (step, &group) in self.steps.iter().zip(group_of) {
            steps[group].after |= regrouped(step.after);
            steps[group].launches = step.launches;
        }
        (self.small, self.brief) = (regrouped(self.small), regrouped(self.brief));
        self.steps.clone_from(&steps);
    }

    /// The launches, in pieces of at most [`MAX_TASKS`] that may run one after another. A level is a fan if
    /// that pays, and the levels between two fans run straight.
    pub fn pieces(&self) -> Vec<(Form, Vec<Listed>)> {
        let (mut launches, starts) = (Vec::with_capacity(MAX_TASKS), self.starts());
        for (task, (_, own)) in self.spans().enumerate() {
            launches.extend((starts[task]..).zip(own).map(|(level, index)| Listed {
                index,
                level: level as u32,
                task: task as u32,
            }));
        }
        launches.sort_by_key(|launch| launch.level);
        let mut pieces = Vec::<(Form, Vec<Listed>)>::new();
        for level in launches.chunk_by(|a, b| a.level == b.level) {
            let tasks = level.iter().fold(0, |tasks, launch| tasks | 1 << launch.task);
            let [small, brief] =
                [self.small, self.brief].map(|set| (set & tasks).count_ones() as usize);
            let form =
                if brief > 1 || small + brief >= MANY_SMALL { Form::Fan } else { Form::Straight };
            match pieces.last_mut() {
                Some((Form::Straight, piece))
                    if form == Form::Straight && piece.len() + level.len() <= MAX_TASKS =>
                {
                    piece.extend(level)
                }
                _ => pieces.push((form, level.into())),
            }
        }
        pieces
    }

    /// Reorders a piece, as far as the edges allow, so that each place gets a launch that `suits` it.
    pub fn arrange(&self, piece: &mut [Listed], suits: impl Fn(usize, Listed) -> bool) {
        for place in 0..piece.len() {
            let mut passed = 0;
            let can_take_place = |&launch: &Listed| {
                let own = 1u128 << launch.task;
                let is_free = (self.ancestors[launch.task as usize] | own) & passed == 0;
                passed |= own;
                is_free && suits(place, launch)
            };
            if let Some(distance @ 1..) =
                piece[place..].iter().take(LOOK_AHEAD).position(can_take_place)
            {
                piece[place..=place + distance].rotate_right(1);
            }
        }
    }
}
