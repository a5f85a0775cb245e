//! From one sample's recording to its rows, its constants and its program.

use super::symbol::{Kind, Node, Recording, Referent, Symbol};
use super::{Operand, Program, Step, Term};
use crate::Label;
use crate::model::{Key, Op};

/// The rows and constants of many samples, one after the other.
#[derive(Default)]
pub struct FoldedBuffers {
    pub terms: Vec<Term>,
    pub row_lens: Vec<u32>,
    pub constants: Vec<f32>,
}

impl FoldedBuffers {
    pub fn clear(&mut self) {
        self.terms.clear();
        self.row_lens.clear();
        self.constants.clear();
    }
}

/// A node's coefficient in the sum that is being collected.
#[derive(Clone, Copy, Default)]
struct Contribution {
    coefficient: f32,
    is_reached: bool,
    /// Whether the coefficient may be other than 1 in another sample.
    is_scaled: bool,
}

/// The parts of an expanded sum, other than its weights.
#[derive(Default)]
struct Sum {
    has_row: bool,
    offset: Option<f32>,
    /// Nodes that the program has computed.
    leaves: Vec<([Operand; 2], Contribution)>,
    /// What joins add to each half of a pair.
    joined: [Vec<Symbol>; 2],
    /// The nodes that are reached and not yet expanded, which all lie below `top`.
    pending: usize,
    top: usize,
}

pub struct Lowering {
    /// The program of the last sample.
    pub program: Program,
    pub folded: FoldedBuffers,
    /// For each node, its halves in the program.
    lowered: Vec<Option<[Operand; 2]>>,
    /// For each node and each key. Between sums they are all zero.
    contributions: Vec<Contribution>,
    coefficients: Vec<f32>,
    /// The keys that occur in the sum, with repeats.
    keys_seen: Vec<Key>,
    /// Reused, to avoid allocations.
    spare: Vec<Sum>,
}

impl Lowering {
    pub fn new(weights: usize) -> Self {
        Self {
            program: Program { rows: 0, constants: 0, steps: Vec::new(), output: Program::TARGET },
            folded: FoldedBuffers::default(),
            lowered: Vec::new(),
            contributions: Vec::new(),
            coefficients: vec![0.0; 2 * weights],
            keys_seen: Vec::new(),
            spare: Vec::new(),
        }
    }

    pub fn lower(&mut self, recording: &Recording, output: Symbol, label: Label) {
        (self.program.rows, self.program.constants) = (0, 0);
        self.program.steps.clear();
        self.lowered.clear();
        self.lowered.resize(recording.nodes.len(), None);
        self.contributions
            .resize(self.contributions.len().max(recording.nodes.len()), Contribution::default());
        self.constant(label.target);
        self.constant(label.weight);
        for &index in &recording.steps {
            let node = recording.nodes[index];
            let is_of_pair = !matches!(node.kind, Kind::Op(_));
            let [a, b] = self.operand(recording, node.operands[0], is_of_pair);
            let value = match node.kind {
                Kind::Op(op) if op.is_unary() => self.step(op, a, a),
                Kind::Op(op) => {
                    let b = self.operand(recording, node.operands[1], false)[0];
                    self.step(op, a, b)
                }
                Kind::Half(which) => [a, b][usize::from(which)],
                // A blend, as `b + (a − b) phase`, which takes one constant a sample. A half with a
                // factor of 0 still gets no gradient.
                _ => {
                    let (gap, phase) =
                        (self.step(Op::Sub, a, b), self.constant(node.operands[1].scale));
                    let contribution = self.step(Op::Mul, gap, phase);
                    self.step(Op::Add, b, contribution)
                }
            };
            self.lowered[index] = Some([value; 2]);
        }
        self.program.output = self.operand(recording, output, false)[0];
    }

    fn constant(&mut self, value: f32) -> Operand {
        self.folded.constants.push(value);
        self.program.constants += 1;
        Operand::Constant(self.program.constants as u32 - 1)
    }

    fn step(&mut self, op: Op, a: Operand, b: Operand) -> Operand {
        self.program.steps.push(Step { op, operands: [a, b] });
        Operand::Step(self.program.steps.len() as u32 - 1)
    }

    /// The operands that hold a symbol's two halves. For a scalar they are the same.
    fn operand(&mut self, recording: &Recording, symbol: Symbol, is_pair: bool) -> [Operand; 2] {
        match symbol.referent() {
            Referent::One => [self.constant(symbol.scale); 2],
            Referent::Node(index) if !symbol.is_scaled() => {
                let known = self.lowered[index];
                let halves = known.unwrap_or_else(|| self.sum(recording, &[symbol], is_pair));
                *self.lowered[index].insert(halves)
            }
            _ => self.sum(recording, &[symbol], is_pair),
        }
    }

    fn sum(&mut self, recording: &Recording, terms: &[Symbol], is_pair: bool) -> [Operand; 2] {
        let mut sum = self.spare.pop().unwrap_or_default();
        terms.iter().for_each(|&term| self.add_term(&mut sum, term));
        self.expand(recording, &mut sum);
        let row = std::mem::take(&mut sum.has_row).then(|| self.row());
        let mut halves = [Program::TARGET; 2];
        for half in 0..=usize::from(is_pair) {
            let mut total = row.map(|row| Operand::Row(2 * row + half as u32));
            let mut add = |this: &mut Self, term| {
                total = Some(total.map_or(term, |total| this.step(Op::Add, total, term)));
            };
            if let Some(offset) = sum.offset.take() {
                let offset = self.constant(offset);
                add(self, offset);
            }
            for &(leaf, contribution) in &sum.leaves {
                let factor =
                    contribution.is_scaled.then(|| self.constant(contribution.coefficient));
                let term =
                    factor.map_or(leaf[half], |factor| self.step(Op::Mul, leaf[half], factor));
                add(self, term);
            }
            if !sum.joined[half].is_empty() {
                let side = self.sum(recording, &sum.joined[half], false)[0];
                add(self, side);
                sum.joined[half].clear();
            }
            halves[half..].fill(total.expect("a sum ends in weights, constants, leaves or joins"));
        }
        sum.leaves.clear();
        self.spare.push(sum);
        halves
    }

    #[inline(always)]
    fn add_term(&mut self, sum: &mut Sum, term: Symbol) {
        match term.referent() {
            Referent::Node(index) => {
                let contribution = &mut self.contributions[index];
                sum.pending += usize::from(!contribution.is_reached);
                sum.top = sum.top.max(index + 1);
                contribution.coefficient += term.scale;
                contribution.is_scaled |= contribution.is_reached | term.is_scaled();
                contribution.is_reached = true;
            }
            Referent::Weight(key) => {
                self.coefficients[key.0 as usize] += term.scale;
                self.keys_seen.push(key);
                sum.has_row = true;
            }
            Referent::One => *sum.offset.get_or_insert(0.0) += term.scale,
            Referent::EmptySum => sum.has_row = true,
        }
    }

    /// Goes from the last node to the first, so that one that is shared is expanded once.
    fn expand(&mut self, recording: &Recording, sum: &mut Sum) {
        while sum.pending > 0 {
            sum.top -= 1;
            let index = sum.top;
            if !self.contributions[index].is_reached {
                continue;
            }
            let (contribution, node) =
                (std::mem::take(&mut self.contributions[index]), &recording.nodes[index]);
            sum.pending -= 1;
            let [a, b] = node
                .operands
                .map(|term| term.times(contribution.coefficient, contribution.is_scaled));
            if let Some(halves) = self.lowered[index] {
                sum.leaves.push((halves, contribution));
            } else if matches!(node.kind, Kind::Join) {
                sum.joined[0].push(a);
                sum.joined[1].push(b);
            } else {
                self.add_term(sum, b);
                let keys_seen = self.keys_seen.len();
                let rest = self.follow_chain(&recording.nodes, a);
                sum.has_row |= self.keys_seen.len() > keys_seen;
                self.add_term(sum, rest);
            }
        }
        sum.top = 0;
    }

    /// Most nodes add one weight to a running sum. This is a fast path for a chain of those, and
    /// returns the symbol that the chain starts from.
    #[inline(never)]
    fn follow_chain(&mut self, nodes: &[Node], last: Symbol) -> Symbol {
        let (lowered, contributions) =
            (&self.lowered[..nodes.len()], &self.contributions[..nodes.len()]);
        let (coefficients, mut rest) = (&mut self.coefficients[..], last.unscaled());
        while let Some(index) = rest.as_plain_node()
            && let Node { kind: Kind::Sum, operands: [earlier, term] } = nodes[index]
            && let Referent::Weight(key) = term.referent()
            && lowered[index].is_none()
            && !contributions[index].is_reached
        {
            coefficients[key.0 as usize] += term.scale * last.scale;
            self.keys_seen.push(key);
            rest = earlier;
        }
        rest.times(last.scale, last.is_scaled())
    }

    /// Makes a row of the weights that were met and have not cancelled.
    #[inline(never)]
    fn row(&mut self) -> u32 {
        let (terms, coefficients) = (&mut self.folded.terms, &mut self.coefficients[..]);
        let (first, mut len) = (terms.len(), 0);
        terms.resize(first + self.keys_seen.len(), Term::PADDING);
        let row = &mut terms[first..];
        for &key in &self.keys_seen {
            let coefficient = std::mem::take(&mut coefficients[key.0 as usize]);
            row[len] = Term { key, coefficient };
            len += usize::from(coefficient != 0.0);
        }
        terms.truncate(first + len);
        self.keys_seen.clear();
        self.folded.row_lens.push(len as u32);
        self.program.rows += 1;
        self.program.rows as u32 - 1
    }
}
