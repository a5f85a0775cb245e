//! The paths on a tape from the weights to a prediction, and whether a gradient passes along them.

use super::{ARENA, Kind, Node};
use crate::model::{Key, Op};

/// Whether a gradient flows from the prediction to a value, along the best of the paths between
/// them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum GradientFlow {
    /// No values of the weights would give it a gradient.
    #[default]
    None,
    /// The present ones give it none: a clamp cuts it off, say, or a sigmoid is flat.
    Blocked,
    Open,
}

/// Scratch for following paths.
#[derive(Default)]
pub struct Paths {
    /// For each node, whether any weight feeds it.
    is_tuned: Vec<bool>,
    flows: Vec<[GradientFlow; 2]>,
}

impl Paths {
    /// Calls `visit` for each use of a weight on this thread's tape, whose last node is the
    /// prediction. Returns whether the prediction is linear in the weights.
    pub fn analyse(&mut self, mut visit: impl FnMut(usize, GradientFlow)) -> bool {
        ARENA.with_borrow(|arena| {
            let node_at = |slot: u32| slot.checked_sub(arena.base).map(|node| node as usize);
            let is_tuned = |known: &[bool], slot| node_at(slot).map_or(slot > 0, |at| known[at]);
            self.is_tuned.clear();
            for node in &arena.nodes {
                let own = node.operands.iter().any(|&slot| is_tuned(&self.is_tuned, slot));
                self.is_tuned.push(own);
            }
            self.flows.clear();
            self.flows.resize(arena.nodes.len() - 1, [GradientFlow::None; 2]);
            self.flows.push([GradientFlow::Open; 2]);

            let mut is_linear = true;
            for (index, node) in arena.nodes.iter().enumerate().rev() {
                let [mg, eg] = self.flows[index];
                let own = if node.kind == Kind::Pair { [mg, eg] } else { [mg.max(eg); 2] };
                let are_tuned = node.operands.map(|slot| is_tuned(&self.is_tuned, slot));
                for operand in (0..2).filter(|&operand| are_tuned[operand]) {
                    let varies = node.partial_varies(operand, are_tuned);
                    is_linear &= !varies;
                    let passed = [0, 1].map(|half| own[half].min(node.edge(operand, half, varies)));
                    let slot = node.operands[operand];
                    match (node_at(slot), Key(slot - 1)) {
                        (Some(at), _) => {
                            self.flows[at] = [0, 1].map(|i| self.flows[at][i].max(passed[i]));
                        }
                        (None, key) if key.is_pair() => {
                            key.indices().zip(passed).for_each(|(index, flow)| visit(index, flow));
                        }
                        (None, key) => visit(key.index(), passed[0].max(passed[1])),
                    }
                }
            }
            is_linear
        })
    }
}

impl Node {
    /// Whether the partial by a tuned operand changes with the weights.
    fn partial_varies(&self, operand: usize, are_tuned: [bool; 2]) -> bool {
        let Kind::Operation { op, .. } = self.kind else { return false };
        match op {
            Op::Add | Op::Sub | Op::Sign => false,
            Op::Mul => are_tuned[1 - operand],
            Op::Div => are_tuned[1],
            Op::Then | Op::Else => operand == 1 && are_tuned[0],
            Op::Pow | Op::Min | Op::Max => true,
            Op::Exp | Op::Ln | Op::Sigmoid | Op::Abs => operand == 0,
        }
    }

    fn edge(&self, operand: usize, half: usize, varies: bool) -> GradientFlow {
        let is_flat = matches!(self.kind, Kind::Operation { is_saturated: true, .. });
        match self.partials[operand][half] != 0.0 && !is_flat {
            true => GradientFlow::Open,
            false if varies && half == 0 => GradientFlow::Blocked,
            false => GradientFlow::None,
        }
    }
}
