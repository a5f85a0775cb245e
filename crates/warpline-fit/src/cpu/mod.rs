//! The passes over folded samples on a CPU.
//!
//! Each lane is computed by itself and no multiplication is fused, so the width of the processor's
//! vectors does not change the bits.

mod interpreter;
mod math;
mod table;

use std::marker::PhantomData;

use interpreter::Interpreter;
use pulp::{Arch, Simd, WithSimd};
use table::Table;

use crate::fold::{Block, Code, FoldedSamples, LANES, Program, Term};
use crate::samples::{
    JacobianEntry, Part, Samples, Selection, Sums, Totals, VisitHoldout, VisitJacobian,
};

/// The blocks that are interpreted together, which amortises the dispatch of each step.
const BLOCKS_PER_GROUP: usize = 4;
const WIDTH: usize = BLOCKS_PER_GROUP * LANES;

type Lanes = [f32; WIDTH];

/// The blocks whose gradient is summed in `f32`, before it joins the rest in `f64`.
const BLOCKS_PER_FLUSH: usize = 1024;

impl Samples for FoldedSamples {
    fn unit(&self) -> usize {
        LANES
    }

    fn units(&self, deinterleave: Part) -> usize {
        self.directory[deinterleave as usize].len()
    }

    fn sum(&self, selection: &Selection, weights: &[f64], sums: Sums<'_>) {
        sum(self, &mut self.entries(selection).map(|entry| self.block(entry)), weights, sums);
    }

    fn jacobian(&self, selection: &Selection, weights: &[f64], visit: VisitJacobian<'_>) {
        jacobian(self, &mut self.entries(selection).map(|entry| self.block(entry)), weights, visit);
    }

    fn holdout_losses(&self, selection: &Selection, weights: &[f64], visit: VisitHoldout<'_>) {
        let blocks = Vec::from_iter(self.entries(selection).map(|entry| self.block(entry)));
        let mut places = selection.units().flat_map(|unit| self.held[unit]);
        let mut each = |totals| visit(places.next().expect("each lane has a place"), totals);
        run(self, &Table::at(&self.dictionary, weights), &blocks, Output::Losses(&mut each));
    }

    fn mark_read(&self, selection: &Selection, _: &[f64], is_read: &mut [bool]) {
        let mut mark = |term: &Term| {
            if term.coefficient != 0.0 {
                is_read[term.key.indices()].fill(true);
            }
        };
        if !self.is_wide {
            return self.dictionary.iter().for_each(mark);
        }
        for entry in self.entries(selection) {
            self.block(entry).rows::<Term>().flatten().flatten().for_each(&mut mark);
        }
    }
}

type Blocks<'a, 'b> = &'a mut dyn Iterator<Item = Block<'b>>;

/// [`Samples::sum`], for blocks that may lie elsewhere.
pub fn sum(folded: &FoldedSamples, blocks: Blocks<'_, '_>, weights: &[f64], mut sums: Sums<'_>) {
    let table = Table::at(&folded.dictionary, weights);
    let zeros = || Table::new(folded.dictionary.iter().map(|_| [0.0; 2]));
    let (mut by_entry, mut batch) =
        (sums.gradient.is_some().then(zeros), Vec::with_capacity(BLOCKS_PER_FLUSH));
    loop {
        batch.clear();
        batch.extend(blocks.take(BLOCKS_PER_FLUSH));
        if batch.is_empty() {
            return;
        }
        if folded.programs.len() > 1 {
            // The programs lie in one vector, so this is the order of their numbers.
            batch.sort_by_key(|block| std::ptr::from_ref(block.program));
        }
        run(folded, &table, &batch, Output::Sums(sums.totals, by_entry.as_mut()));
        let (Some(gradient), Some(by_entry)) = (&mut sums.gradient, &mut by_entry) else {
            continue;
        };
        let terms = folded.dictionary.iter().zip(by_entry.entries());
        for (term, sum) in terms.filter(|(term, _)| term.coefficient != 0.0) {
            let [mg, eg] =
                std::mem::take(sum).map(|sum| f64::from(sum) * f64::from(term.coefficient));
            gradient[term.key.index()] += mg;
            if term.key.is_pair() {
                gradient[term.key.index() + 1] += eg;
            }
        }
    }
}

/// [`Samples::jacobian`], for blocks that may lie elsewhere.
pub fn jacobian(
    folded: &FoldedSamples,
    blocks: Blocks<'_, '_>,
    weights: &[f64],
    visit: VisitJacobian<'_>,
) {
    run(
        folded,
        &Table::at(&folded.dictionary, weights),
        &Vec::from_iter(blocks),
        Output::Jacobian(visit),
    );
}

enum Output<'a> {
    /// With the gradient by each entry of the dictionary, if that is wanted.
    Sums(&'a mut Totals, Option<&'a mut Table>),
    Jacobian(VisitJacobian<'a>),
    /// The loss of each lane, in order.
    Losses(&'a mut dyn FnMut(Totals)),
}

fn run(folded: &FoldedSamples, table: &Table, blocks: &[Block<'_>], output: Output<'_>) {
    match folded.is_wide {
        true => {
            Arch::new().dispatch(Pass::<Term> { folded, table, blocks, output, code: PhantomData })
        }
        false => {
            Arch::new().dispatch(Pass::<u16> { folded, table, blocks, output, code: PhantomData })
        }
    }
}

struct Pass<'a, 'g, C> {
    folded: &'a FoldedSamples,
    table: &'a Table,
    blocks: &'a [Block<'a>],
    output: Output<'g>,
    code: PhantomData<C>,
}

impl<C: Code> WithSimd for Pass<'_, '_, C> {
    type Output = ();

    /// All that is inlined here is compiled for each width.
    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Self { folded, table, blocks, mut output, .. } = self;
        let (mut interpreter, mut jacobian) = (Interpreter::new(), Vec::new());
        let (mut losses, mut weights) = ([0.0; WIDTH], [0.0; WIDTH]);
        let mut ahead = blocks.iter().skip(BLOCKS_PER_GROUP);
        let runs = blocks.chunk_by(|a, b| std::ptr::eq(a.program, b.program));
        for group in runs.flat_map(|run| run.chunks(BLOCKS_PER_GROUP)) {
            let program = group[0].program;
            for (index, &block) in group.iter().enumerate() {
                ahead.next().inspect(|next| prefetch(next.words));
                interpreter.load::<C>(index, block, table);
            }
            interpreter.forward(program, folded.loss);
            add_widened(&mut losses, &interpreter.costs[0]);
            add_widened(&mut weights, interpreter.value(program, Program::WEIGHT));
            if let Output::Losses(visit) = &mut output {
                let lanes =
                    interpreter.costs[0].iter().zip(interpreter.value(program, Program::WEIGHT));
                for (&loss, &weight) in lanes.take(group.len() * LANES) {
                    visit(Totals { loss: loss.into(), weight: weight.into() });
                }
            }
            if matches!(output, Output::Sums(_, None) | Output::Losses(_)) {
                continue;
            }
            interpreter.backward(program, matches!(output, Output::Sums(..)));
            for (index, &block) in group.iter().enumerate() {
                match &mut output {
                    Output::Sums(_, None) | Output::Losses(_) => {}
                    Output::Sums(_, Some(by_entry)) => {
                        for (row, adjoints) in block.rows::<C>().zip(interpreter.adjoints(index)) {
                            by_entry.scatter(row, adjoints);
                        }
                    }
                    Output::Jacobian(visit) => {
                        visit_lanes::<C>(folded, &interpreter, (index, block), &mut jacobian, visit)
                    }
                }
            }
        }
        if let Output::Sums(totals, _) = output {
            totals.add(losses.iter().sum(), weights.iter().sum());
        }
    }
}

#[inline(always)]
fn add_widened(sums: &mut [f64; WIDTH], terms: &Lanes) {
    for lane in 0..WIDTH {
        sums[lane] += f64::from(terms[lane]);
    }
}

fn visit_lanes<C: Code>(
    folded: &FoldedSamples,
    interpreter: &Interpreter,
    (index, block): (usize, Block<'_>),
    jacobian: &mut Vec<JacobianEntry>,
    visit: VisitJacobian<'_>,
) {
    let weights = &interpreter.value(block.program, Program::WEIGHT)[index * LANES..];
    for lane in (0..LANES).filter(|&lane| weights[lane] > 0.0) {
        jacobian.clear();
        for (row, adjoints) in block.rows::<C>().zip(interpreter.adjoints(index)) {
            for code in
                row.iter().map(|codes| codes[lane]).take_while(|_| adjoints[lane] != [0.0; 2])
            {
                let term = folded.dictionary[code.entry()];
                let coefficient = term.coefficient * code.factor();
                if coefficient == 0.0 {
                    break;
                }
                JacobianEntry::push(
                    jacobian,
                    term.key,
                    adjoints[lane].map(|half| half * coefficient),
                );
            }
        }
        visit(jacobian, interpreter.costs[2][index * LANES + lane]);
    }
}

/// Shuffled blocks lie anywhere in memory, so the hardware cannot prefetch them.
#[inline(always)]
fn prefetch(words: &[u32]) {
    #[cfg(target_arch = "x86_64")]
    for line in words.chunks(16) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has this instruction, and it changes nothing.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().cast()) };
    }
    let _ = words;
}
