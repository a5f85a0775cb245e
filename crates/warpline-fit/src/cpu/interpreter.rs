//! Running one program forward and backward on a few blocks at once, a sample to each SIMD lane.

use super::table::Table;
use super::{BLOCKS_PER_GROUP, Lanes, WIDTH, math};
use crate::Loss;
use crate::fold::{Block, Code, LANES, Operand, Program};

/// A value and its two partial derivatives, and its adjoint.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Slot {
    results: [Lanes; 3],
    adjoint: Lanes,
}

const ZEROS: Slot = Slot { results: [[0.0; WIDTH]; 3], adjoint: [0.0; WIDTH] };

/// Call `load` for each block, then `forward`, then `backward`. Lanes without a block have the
/// weight 0.
pub struct Interpreter {
    slots: Vec<Slot>,
    /// Each row's sums, and later its adjoints.
    rows: Vec<[[f32; 2]; WIDTH]>,
    /// The loss, its slope and its curvature, each times the weight.
    pub costs: [Lanes; 3],
}

impl Interpreter {
    pub fn new() -> Self {
        Self { slots: Vec::new(), rows: Vec::new(), costs: ZEROS.results }
    }

    #[inline(always)]
    pub fn value(&self, program: &Program, operand: Operand) -> &Lanes {
        &self.slots[program.slot(operand)].results[0]
    }

    /// Each row's adjoints, for one of the blocks.
    #[inline(always)]
    pub fn adjoints(&self, block: usize) -> impl Iterator<Item = &[[f32; 2]; LANES]> {
        self.rows.iter().map(move |row| &row.as_chunks().0[block])
    }

    /// Takes the `index`th of up to [`BLOCKS_PER_GROUP`] blocks. `table` has the value of each
    /// entry of the dictionary at the present weights.
    #[inline(always)]
    pub fn load<C: Code>(&mut self, index: usize, block: Block<'_>, table: &Table) {
        let program = block.program;
        if index == 0 {
            self.rows.resize(program.rows, [[0.0; 2]; WIDTH]);
            self.slots.resize(self.slots.len().max(program.slots()), ZEROS);
            self.slots[program.slot(Program::WEIGHT)].results[0].fill(0.0);
        }
        for (sums, row) in self.rows.iter_mut().zip(block.rows::<C>()) {
            table.gather(row, &mut sums.as_chunks_mut().0[index % BLOCKS_PER_GROUP]);
        }
        for (constant, slot) in block.constants().zip(&mut self.slots[2 * program.rows..]) {
            slot.results[0].as_chunks_mut().0[index % BLOCKS_PER_GROUP] = constant;
        }
    }

    #[inline(always)]
    pub fn forward(&mut self, program: &Program, loss: Loss) {
        for (sums, [mg, eg]) in self.rows.iter().zip(self.slots.as_chunks_mut().0) {
            deinterleave(sums, &mut mg.results[0], &mut eg.results[0]);
        }
        for (step, slot) in program.steps.iter().zip(2 * program.rows + program.constants..) {
            let (earlier, rest) = self.slots.split_at_mut(slot);
            let a = &earlier[program.slot(step.operands[0])].results[0];
            let b = &earlier[program.slot(step.operands[1])].results[0];
            math::evaluate(step.op, a, b, &mut rest[0].results);
        }
        let value = |operand| &self.slots[program.slot(operand)].results[0];
        let (prediction, target) = (value(program.output), value(Program::TARGET));
        math::evaluate_loss(loss, prediction, target, value(Program::WEIGHT), &mut self.costs);
    }

    /// Takes the derivatives of the loss, or else those of the prediction, to the rows.
    #[inline(always)]
    pub fn backward(&mut self, program: &Program, is_of_loss: bool) {
        let slots = &mut self.slots[..program.slots()];
        let (rows, first) = (2 * program.rows, slots.len() - program.steps.len());
        for slot in (0..rows).chain(first..slots.len()) {
            slots[slot].adjoint.fill(0.0);
        }
        let seed = if is_of_loss { &self.costs[1] } else { &[1.0; WIDTH] };
        slots[program.slot(program.output)].adjoint = *seed;
        for (index, step) in program.steps.iter().enumerate().rev() {
            let (earlier, rest) = slots.split_at_mut(first + index);
            let Slot { results: [_, partials @ ..], adjoint } = &rest[0];
            let operands = &step.operands[..if step.op.is_unary() { 1 } else { 2 }];
            for (&operand, partial) in operands.iter().zip(partials) {
                if !matches!(operand, Operand::Constant(_)) {
                    math::add_chained(
                        &mut earlier[program.slot(operand)].adjoint,
                        adjoint,
                        partial,
                    );
                }
            }
        }
        for (pairs, [mg, eg]) in self.rows.iter_mut().zip(slots.as_chunks().0) {
            interleave(pairs, &mg.adjoint, &eg.adjoint);
        }
    }
}

#[inline(always)]
fn deinterleave(pairs: &[[f32; 2]; WIDTH], mg: &mut Lanes, eg: &mut Lanes) {
    for lane in 0..WIDTH {
        (mg[lane], eg[lane]) = (pairs[lane][0], pairs[lane][1]);
    }
}

#[inline(always)]
fn interleave(pairs: &mut [[f32; 2]; WIDTH], mg: &Lanes, eg: &Lanes) {
    for lane in 0..WIDTH {
        (pairs[lane][0], pairs[lane][1]) = (mg[lane], eg[lane]);
    }
}
