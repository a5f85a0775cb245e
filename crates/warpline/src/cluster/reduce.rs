//! Reductions across ranks.
//!
//! A rank that reduces into another rank's leaf starts its own copy from the identity, and reduces
//! into that as it would into any data. Before the next other use, the copies are combined up a
//! binary tree whose root is the owner. The tree depends only on the program, so results are
//! bitwise reproducible.

use std::sync::Arc;

use smallvec::smallvec;

use super::directory::OpenReduction;
use super::planner::{Planner, TransferEnd};
use crate::graph::{Arg, Body, Job, Mode, NodeId, Part};
use crate::reduction::Reducer;

fn children(index: usize, count: usize) -> std::ops::Range<usize> {
    count.min(2 * index + 1)..count.min(2 * index + 3)
}

impl Planner<'_, '_> {
    /// Prepares for a task on `rank` that reduces into the leaf.
    pub fn join_reduction(&mut self, node: NodeId, reducer: &dyn Reducer, rank: usize) {
        let open = &self.0.state.directory[node].reduction;
        if !open.as_ref().is_some_and(|open| open.reducer.is(reducer)) {
            self.close_reduction(node);
            self.invalidate(node, None);
        }
        let leaf = &mut self.0.state.directory[node];
        let begin = || {
            Box::new(OpenReduction { reducer: reducer.shared(), ranks: smallvec![leaf.holders[0]] })
        };
        let open = leaf.reduction.get_or_insert_with(begin);
        if open.ranks.contains(&(rank as u32)) {
            return;
        }
        open.ranks.push(rank as u32);
        let reducer = open.reducer.clone();
        if rank == self.rank() {
            self.add_live_copy(node);
            let body = Body::repeatable(move |args, _| {
                let Arg { at, cols, .. } = args[0];
                let column = |col| Arg { at: at.offset(0, col), cols: 1, ..args[0] };
                // SAFETY: the task writes the leaf, and a column has no gaps.
                (0..cols).try_for_each(|col| unsafe { reducer.start(&[column(col)], None) })
            });
            let claims = [(self.0.state.tree.part_of(node), Mode::Write)];
            self.submit("identity", &claims, Job::Run(body));
        }
    }

    #[inline]
    pub fn close_reduction(&mut self, node: NodeId) {
        let Some(open) = self.0.state.directory[node].reduction.take() else { return };
        let OpenReduction { reducer, ranks } = *open;
        if let Some(index) = ranks.iter().position(|&rank| rank as usize == self.rank()) {
            let part = self.0.state.tree.part_of(node);
            self.combine_up(&part, &reducer, (index, ranks.len()), |index| ranks[index] as usize);
            self.0.state.directory[node].device = None;
            self.remove_live_copy(node);
        }
    }

    /// Submits the part of the combining that falls to the rank at `index` in a tree of `count`
    /// ranks.
    fn combine_up(
        &mut self,
        part: &Part,
        reducer: &Arc<dyn Reducer>,
        (index, count): (usize, usize),
        rank_at: impl Fn(usize) -> usize,
    ) {
        let (rows, cols) = (part.rect.rows.len(), part.rect.cols.len());
        for child in children(index, count) {
            let buffer = self.0.state.tree.register_blank(reducer.element(), rows, cols);
            self.submit_transfer(TransferEnd::Receive, rank_at(child), &buffer, None);
            let (reducer, root) = (reducer.clone(), buffer.root());
            // SAFETY: the arguments are the target and a buffer of its size.
            let combine =
                move |args: &[Arg]| unsafe { reducer.combine(&args[0], &args[1..2], None) };
            let job = Job::Run(Body::repeatable(move |args, _| combine(args)));
            let claims = [(part.clone(), Mode::Update), (buffer, Mode::Read)];
            self.submit("combine", &claims, job);
            drop(self.0.unregister(root));
        }
        if index > 0 {
            self.submit_transfer(TransferEnd::Send, rank_at((index - 1) / 2), part, None);
        }
    }

    /// Reduces private data up a tree of all ranks, and broadcasts the result down the same tree.
    pub fn all_reduce(&mut self, part: &Part, reducer: &dyn Reducer) {
        self.0.state.directory.point.advance("all-reduce");
        self.0.state.directory.point.mix_shape(&part.rect, part.element.size());
        let (rank, ranks) = (self.rank(), self.0.scheduler.cluster().seat.ranks);
        self.combine_up(part, &reducer.shared(), (rank, ranks), |index| index);
        if rank > 0 {
            self.submit_transfer(TransferEnd::Receive, (rank - 1) / 2, part, None);
        }
        children(rank, ranks)
            .for_each(|child| self.submit_transfer(TransferEnd::Send, child, part, None));
        self.publish_step();
    }
}
