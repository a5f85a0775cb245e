//! The passes over folded samples on a CPU.
//!
//! Each lane is computed by itself and no multiplication is fused, so the width of the processor's
//! vectors does not change the bits.

mod machine;
mod math;
mod table;

use std::marker::PhantomData;

use machine::Machine;
use pulp::{Arch, Simd, WithSimd};
use table::Table;

use crate::fold::{Block, Code, LANES, Program, Rows, Term};
use crate::samples::{Part, Samples, Selection, Slope, Sums, Totals, Visit, VisitHeld};

/// The blocks that share each step of their program.
const ABREAST: usize = 4;
const WIDTH: usize = ABREAST * LANES;

type Lanes = [f32; WIDTH];

/// The blocks whose gradient is summed in `f32`, before it joins the rest in `f64`.
const STRETCH: usize = 1024;

impl Samples for Rows {
    fn unit(&self) -> usize {
        LANES
    }

    fn units(&self, part: Part) -> usize {
        self.directory[part as usize].len()
    }

    fn sum(&self, selection: &Selection, weights: &[f64], sums: Sums<'_>) {
        sum(self, &mut self.entries(selection).map(|entry| self.block(entry)), weights, sums);
    }

    fn slopes(&self, selection: &Selection, weights: &[f64], visit: Visit<'_>) {
        slopes(self, &mut self.entries(selection).map(|entry| self.block(entry)), weights, visit);
    }

    fn held_losses(&self, selection: &Selection, weights: &[f64], visit: VisitHeld<'_>) {
        let blocks = Vec::from_iter(self.entries(selection).map(|entry| self.block(entry)));
        let mut places = selection.units().flat_map(|unit| self.held[unit]);
        let mut each = |totals| visit(places.next().expect("each lane has a place"), totals);
        run(self, &Table::at(&self.dictionary, weights), &blocks, Goal::Losses(&mut each));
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
pub fn sum(rows: &Rows, blocks: Blocks<'_, '_>, weights: &[f64], mut sums: Sums<'_>) {
    let table = Table::at(&rows.dictionary, weights);
    let zeros = || Table::new(rows.dictionary.iter().map(|_| [0.0; 2]));
    let (mut by_entry, mut stretch) =
        (sums.gradient.is_some().then(zeros), Vec::with_capacity(STRETCH));
    loop {
        stretch.clear();
        stretch.extend(blocks.take(STRETCH));
        if stretch.is_empty() {
            return;
        }
        if rows.programs.len() > 1 {
            // The programs lie in one vector, so this is the order of their numbers.
            stretch.sort_by_key(|block| std::ptr::from_ref(block.program));
        }
        run(rows, &table, &stretch, Goal::Sums(sums.totals, by_entry.as_mut()));
        let (Some(gradient), Some(by_entry)) = (&mut sums.gradient, &mut by_entry) else {
            continue;
        };
        let terms = rows.dictionary.iter().zip(by_entry.entries());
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

/// [`Samples::slopes`], for blocks that may lie elsewhere.
pub fn slopes(rows: &Rows, blocks: Blocks<'_, '_>, weights: &[f64], visit: Visit<'_>) {
    run(rows, &Table::at(&rows.dictionary, weights), &Vec::from_iter(blocks), Goal::Slopes(visit));
}

enum Goal<'a> {
    /// With the gradient by each entry of the dictionary, if that is wanted.
    Sums(&'a mut Totals, Option<&'a mut Table>),
    Slopes(Visit<'a>),
    /// That of each lane, in order.
    Losses(&'a mut dyn FnMut(Totals)),
}

fn run(rows: &Rows, table: &Table, blocks: &[Block<'_>], goal: Goal<'_>) {
    match rows.is_wide {
        true => Arch::new().dispatch(Pass::<Term> { rows, table, blocks, goal, code: PhantomData }),
        false => Arch::new().dispatch(Pass::<u16> { rows, table, blocks, goal, code: PhantomData }),
    }
}

struct Pass<'a, 'g, C> {
    rows: &'a Rows,
    table: &'a Table,
    blocks: &'a [Block<'a>],
    goal: Goal<'g>,
    code: PhantomData<C>,
}

impl<C: Code> WithSimd for Pass<'_, '_, C> {
    type Output = ();

    /// All that is inlined here is compiled for each width.
    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let Self { rows, table, blocks, mut goal, .. } = self;
        let (mut machine, mut slopes) = (Machine::new(), Vec::new());
        let (mut losses, mut weights) = ([0.0; WIDTH], [0.0; WIDTH]);
        let mut ahead = blocks.iter().skip(ABREAST);
        let runs = blocks.chunk_by(|a, b| std::ptr::eq(a.program, b.program));
        for group in runs.flat_map(|run| run.chunks(ABREAST)) {
            let program = group[0].program;
            for (index, &block) in group.iter().enumerate() {
                ahead.next().inspect(|next| prefetch(next.words));
                machine.load::<C>(index, block, table);
            }
            machine.forward(program, rows.loss);
            add_widened(&mut losses, &machine.costs[0]);
            add_widened(&mut weights, machine.value(program, Program::WEIGHT));
            if let Goal::Losses(visit) = &mut goal {
                let lanes = machine.costs[0].iter().zip(machine.value(program, Program::WEIGHT));
                for (&loss, &weight) in lanes.take(group.len() * LANES) {
                    visit(Totals { loss: loss.into(), weight: weight.into() });
                }
            }
            if matches!(goal, Goal::Sums(_, None) | Goal::Losses(_)) {
                continue;
            }
            machine.backward(program, matches!(goal, Goal::Sums(..)));
            for (index, &block) in group.iter().enumerate() {
                match &mut goal {
                    Goal::Sums(_, None) | Goal::Losses(_) => {}
                    Goal::Sums(_, Some(by_entry)) => {
                        for (row, adjoints) in block.rows::<C>().zip(machine.adjoints(index)) {
                            by_entry.scatter(row, adjoints);
                        }
                    }
                    Goal::Slopes(visit) => {
                        visit_lanes::<C>(rows, &machine, (index, block), &mut slopes, visit)
                    }
                }
            }
        }
        if let Goal::Sums(totals, _) = goal {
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
    rows: &Rows,
    machine: &Machine,
    (index, block): (usize, Block<'_>),
    slopes: &mut Vec<Slope>,
    visit: Visit<'_>,
) {
    let weights = &machine.value(block.program, Program::WEIGHT)[index * LANES..];
    for lane in (0..LANES).filter(|&lane| weights[lane] > 0.0) {
        slopes.clear();
        for (row, adjoints) in block.rows::<C>().zip(machine.adjoints(index)) {
            for code in
                row.iter().map(|codes| codes[lane]).take_while(|_| adjoints[lane] != [0.0; 2])
            {
                let term = rows.dictionary[code.entry()];
                let coefficient = term.coefficient * code.factor();
                if coefficient == 0.0 {
                    break;
                }
                Slope::push(slopes, term.key, adjoints[lane].map(|half| half * coefficient));
            }
        }
        visit(slopes, machine.costs[2][index * LANES + lane]);
    }
}

/// Shuffled blocks come from all over the memory.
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
