//! The weights that reach a recording's result.

use super::formula::Step;
use super::{Input, Op, Operand, Part, Recording, Term};

/// Which halves of a value are needed. A number is needed if either bit is set.
type Need = u8;
const MG: Need = 1;
const EG: Need = 2;

impl Recording<'_> {
    /// Sets the flag of each weight that the result depends on. A term that is computed and then
    /// dropped does not count.
    pub fn mark_used(&self, is_used: &mut [bool]) {
        let formula = self.formula;
        let mut mark = |entry: u32, need: Need| {
            let entry = &self.spec.entries[entry as usize];
            let first = entry.weight as usize;
            is_used[first] |= need & MG != 0;
            is_used[first + usize::from(entry.is_pair())] |= need & EG != 0;
        };
        let mut needs = vec![0; formula.inputs + formula.steps.len()];
        let mut reach = |needs: &mut [Need], operand, need| match operand {
            Operand::Entry(entry) => mark(entry, need),
            Operand::Input(index) => needs[index as usize] |= need,
            Operand::Step(index) => needs[formula.inputs + index as usize] |= need,
            _ => {}
        };
        reach(&mut needs, formula.output, MG);
        for (index, &Step { op, operands }) in formula.steps.iter().enumerate().rev() {
            let passed = match (op, needs[formula.inputs + index]) {
                (_, 0) => continue,
                (Op::Mul, _) if operands[..2].contains(&Operand::Constant(0.0)) => continue,
                (Op::Mg, _) => [MG, 0, 0],
                (Op::Eg, _) => [EG, 0, 0],
                (Op::Join, need) => [need & MG, need & EG, 0],
                (_, need) => [need; 3],
            };
            (0..3).for_each(|at| reach(&mut needs, operands[at], passed[at]));
        }
        for (input, need) in Input::read(self.inputs, formula.inputs).zip(needs) {
            let (Input::Numbers(terms) | Input::Pairs(terms), 1..) = (input, need) else {
                continue;
            };
            Term::read(terms).for_each(|term| match term.part {
                Part::Whole => mark(term.entry, need),
                Part::Mg => mark(term.entry, MG),
                Part::Eg => mark(term.entry, EG),
            });
        }
    }
}
