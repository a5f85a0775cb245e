//! A pair of sums for each entry of the dictionary, and the two loops that take most of an epoch.

use std::cell::RefCell;

use super::math::chain;
use crate::fold::{Code, LANES, MAX_CODES, Term};

thread_local! {
    /// Clearing a new table would take as long as a small task.
    static SPARE: RefCell<Vec<Vec<[f32; 2]>>> = const { RefCell::new(Vec::new()) };
}

/// It has room for every narrow code. What lies beyond the dictionary is arbitrary.
pub struct Table(Vec<[f32; 2]>);

impl Table {
    /// The value of each entry at these weights.
    pub fn at(dictionary: &[Term], weights: &[f64]) -> Self {
        Self::new(dictionary.iter().map(|term| {
            let at = term.key.index();
            let halves = [weights[at], if term.key.is_pair() { weights[at + 1] } else { 0.0 }];
            halves.map(|weight| weight as f32 * term.coefficient)
        }))
    }

    pub fn new(entries: impl ExactSizeIterator<Item = [f32; 2]>) -> Self {
        let len = entries.len().max(MAX_CODES);
        let spare = SPARE.with_borrow_mut(Vec::pop).filter(|spare| spare.len() == len);
        let mut table = spare.unwrap_or_else(|| vec![[0.0; 2]; len]);
        table.iter_mut().zip(entries).for_each(|(to, entry)| *to = entry);
        Self(table)
    }

    pub fn entries(&mut self) -> &mut [[f32; 2]] {
        &mut self.0
    }

    /// Each lane's sum over a row. Inlined, this would become the processor's slow gathers.
    #[inline(never)]
    pub fn gather<C: Code>(&self, row: &[[C; LANES]], to: &mut [[f32; 2]; LANES]) {
        let table = &self.0[..C::ENTRIES.unwrap_or(self.0.len())];
        let mut sums = [[0.0; 2]; LANES];
        for codes in row {
            for (sum, code) in sums.iter_mut().zip(codes) {
                let value = table[code.entry()];
                *sum = [sum[0] + value[0] * code.factor(), sum[1] + value[1] * code.factor()];
            }
        }
        *to = sums;
    }

    /// Adds each lane's adjoint to the entries of its terms.
    #[inline(never)]
    pub fn scatter<C: Code>(&mut self, row: &[[C; LANES]], adjoints: &[[f32; 2]; LANES]) {
        let len = C::ENTRIES.unwrap_or(self.0.len());
        let table = &mut self.0[..len];
        for codes in row {
            for (&[mg, eg], code) in adjoints.iter().zip(codes) {
                let sum = &mut table[code.entry()];
                *sum = [sum[0] + chain(code.factor(), mg), sum[1] + chain(code.factor(), eg)];
            }
        }
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        if self.0.len() == MAX_CODES {
            SPARE.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.0)));
        }
    }
}
