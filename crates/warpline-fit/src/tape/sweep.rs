//! The reverse sweep over a thread's tape.

use super::{ARENA, Kind, NONE, Node, Taped, push};
use crate::model::{Key, Op};
use crate::samples::JacobianEntry;
use crate::{Branching, Real, Weights};

/// The adjoints of this thread's tape, which it starts afresh.
pub struct Sweep<'a> {
    weights: &'a [f64],
    adjoints: Vec<[f64; 2]>,
    base: usize,
}

impl<'a> Sweep<'a> {
    pub fn new(weights: &'a [f64]) -> Self {
        let base = 1 + 2 * weights.len();
        ARENA.with_borrow_mut(|arena| {
            arena.nodes.clear();
            arena.base = base as u32;
        });
        Self { weights, adjoints: vec![NONE; base], base }
    }

    #[inline]
    pub fn run<'t, T: Branching>(&self, model: &T, sample: &T::Sample) -> Real<Taped<'t>> {
        model.run(Weights::new(self.weights), sample)
    }

    /// Seeds the sweep with the derivative of the loss by a prediction.
    #[inline]
    pub fn seed(&mut self, prediction: Real<Taped<'_>>, adjoint: f64) {
        let last = push((), Kind::Scalar, [prediction.0.slot, 0], [[1.0, 0.0], NONE]).slot as usize;
        self.adjoints.resize(last, NONE);
        self.adjoints.push([adjoint, 0.0]);
    }

    /// Passes the seeds on to the weights, calls `then` with the nodes, and empties the tape.
    fn backward(&mut self, then: impl FnOnce(&[Node], &mut [[f64; 2]])) {
        ARENA.with_borrow_mut(|arena| {
            let adjoints = &mut self.adjoints;
            adjoints.resize(self.base + arena.nodes.len(), NONE);
            for (index, node) in arena.nodes.iter().enumerate().rev() {
                let [mg, eg] = adjoints[self.base + index];
                let adjoint = if node.kind == Kind::Pair { [mg, eg] } else { [mg + eg; 2] };
                // A node that the loss does not depend on may have partials that are not finite.
                if adjoint == NONE {
                    continue;
                }
                for (operand, partials) in node.operands.into_iter().zip(node.partials) {
                    let sum = &mut adjoints[operand as usize];
                    *sum = [sum[0] + adjoint[0] * partials[0], sum[1] + adjoint[1] * partials[1]];
                }
            }
            then(&arena.nodes, &mut adjoints[..self.base]);
            adjoints.truncate(self.base);
            arena.nodes.clear();
        });
    }

    /// Empties the tape into the weights' adjoints.
    pub fn flush(&mut self) {
        self.backward(|_, _| ());
    }

    pub fn add_gradient_to(mut self, gradient: &mut [f64]) {
        self.flush();
        for (index, [scalar, pair]) in self.adjoints[1..].as_chunks().0.iter().enumerate() {
            gradient[index] += scalar[0] + scalar[1] + pair[0];
            gradient.get_mut(index + 1).into_iter().for_each(|next| *next += pair[1]);
        }
    }

    /// Empties the tape, which holds one sample, into that sample's derivatives.
    pub fn take_jacobian(&mut self, jacobian: &mut Vec<JacobianEntry>) {
        self.backward(|nodes, leaves| {
            for slot in nodes.iter().flat_map(|node| node.operands) {
                let Some(adjoint) = leaves.get_mut(slot as usize) else { continue };
                let [mg, eg] = std::mem::take(adjoint).map(|half| half as f32);
                if slot > 0 && [mg, eg] != [0.0; 2] {
                    let key = Key(slot - 1);
                    JacobianEntry::push(
                        jacobian,
                        key,
                        if key.is_pair() { [mg, eg] } else { [mg + eg, 0.0] },
                    );
                }
            }
        });
    }

    /// Empties the tape. Calls `visit` for each weight or pair that it has read.
    pub fn take_keys(&mut self, mut visit: impl FnMut(Key)) {
        let leaves = 1..self.base as u32;
        self.backward(|nodes, _| {
            let slots = nodes.iter().flat_map(|node| node.operands);
            slots.filter(|slot| leaves.contains(slot)).for_each(|slot| visit(Key(slot - 1)));
        });
    }

    /// Empties the tape. Calls `visit` for each use of a weight that feeds a sigmoid, and whether
    /// all that it feeds are saturated.
    pub fn take_sigmoids(&mut self, mut visit: impl FnMut(usize, bool)) {
        let base = self.base;
        self.backward(|nodes, _| {
            let mut feeds: Vec<Option<bool>> = vec![None; nodes.len()];
            let both = |a: Option<bool>, b: bool| Some(a.unwrap_or(true) && b);
            for (index, node) in nodes.iter().enumerate().rev() {
                let is_saturated = match (node.kind, feeds[index]) {
                    (Kind::Operation { op: Op::Sigmoid, is_saturated }, _)
                    | (_, Some(is_saturated)) => is_saturated,
                    _ => continue,
                };
                for slot in node.operands.into_iter().filter(|&slot| slot > 0) {
                    match (slot as usize).checked_sub(base) {
                        Some(operand) => feeds[operand] = both(feeds[operand], is_saturated),
                        None => visit(Key(slot - 1).index(), is_saturated),
                    }
                }
            }
        });
    }
}
