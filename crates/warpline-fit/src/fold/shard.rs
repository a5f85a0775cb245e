//! Folding a range of samples on one thread, with programs and a dictionary of its own.

use rustc_hash::FxHashMap;

use super::block::{self, Code, Lane};
use super::lower::Lowering;
use super::symbol::{Recorded, Symbol, record};
use super::{Entry, LANES, MAX_CODES, Program, Term};
use crate::samples::{Part, Split, key_of};
use crate::{Label, Model, Weights};

#[derive(Default)]
pub struct Shard {
    pub words: Vec<u32>,
    pub entries: Vec<(Part, Entry)>,
    /// For each held-out block, the [places](Split::holdout_index) of its samples.
    pub held: Vec<[usize; LANES]>,
    pub programs: Vec<Program>,
    /// `None` if the codes are wide.
    pub dictionary: Option<Vec<Term>>,
    pub largest_coefficient: f32,
}

/// A sample's place in the order, and where its terms, rows and constants begin.
struct SortEntry {
    part: Part,
    index: usize,
    program: u32,
    /// Blocks are padded to their longest lane, so alike lengths go together. Ties are scattered,
    /// since neighbours are often alike in their labels too.
    rank: u64,
    starts: [usize; 3],
}

fn blocks(order: &[SortEntry]) -> impl Iterator<Item = &[SortEntry]> {
    let groups = order.chunk_by(|a, b| (a.part, a.program) == (b.part, b.program));
    groups.flat_map(|group| group.chunks(LANES))
}

/// Assigns codes to terms as they come. The codes are invalid if there are more than [`MAX_CODES`].
struct Encoder {
    dictionary: Vec<Term>,
    codes: FxHashMap<u64, u16>,
    /// The last code for each hash, which is quicker than the map.
    recent: Box<[u16; 1 << 14]>,
}

impl Encoder {
    fn new() -> Self {
        let dictionary = vec![Term::PADDING; LANES];
        Self { dictionary, codes: FxHashMap::default(), recent: Box::new([0; 1 << 14]) }
    }

    #[inline(always)]
    fn code(&mut self, term: Term) -> u16 {
        let hash = (term.bits().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 50) as usize;
        if self.dictionary[usize::from(self.recent[hash])].bits() != term.bits() {
            self.recent[hash] = self.look_up(term);
        }
        self.recent[hash]
    }

    #[cold]
    fn look_up(&mut self, term: Term) -> u16 {
        *self.codes.entry(term.bits()).or_insert_with(|| {
            self.dictionary.push(term);
            (self.dictionary.len() - 1) as u16
        })
    }
}

/// Not inlined, so that the model has all the registers.
#[inline(never)]
fn run<T: Model>(model: &T, values: &[f64], sample: &T::Sample) -> Symbol {
    model.predict(Weights::<Recorded>::new(values), sample).0
}

impl Shard {
    /// `first` is the index of the first of `samples`.
    pub fn fold<T: Model>(
        model: &T,
        samples: &[T::Sample],
        label: &impl Fn(&T::Sample) -> Label,
        (split, first): (&Split, usize),
        lowering: &mut Lowering,
    ) -> Self {
        let values = model.parameters().values();
        lowering.folded.clear();
        let (mut programs, mut numbers) = (Vec::<Program>::new(), FxHashMap::default());
        let mut order = Vec::<SortEntry>::with_capacity(samples.len());
        for (sample, index) in samples.iter().zip(first..) {
            let folded = &lowering.folded;
            let starts = [folded.terms.len(), folded.row_lens.len(), folded.constants.len()];
            record(
                || run(model, values, sample),
                |recording, output| {
                    lowering.lower(recording, output, split.label(index, label(sample)))
                },
            );
            let Lowering { program, folded, .. } = &*lowering;
            let last = order.last().map(|last| last.program);
            let same = last.filter(|&last| programs[last as usize] == *program);
            let program = same.or_else(|| numbers.get(program).copied()).unwrap_or_else(|| {
                programs.push(program.clone());
                *numbers.entry(program.clone()).or_insert(programs.len() as u32 - 1)
            });
            let longest = folded.row_lens[starts[1]..].iter().copied().fold(0, u32::max);
            let lens = [longest as usize, folded.terms.len() - starts[0]];
            let [longest, all] = lens.map(|len| len.min(0xf_ffff) as u64);
            let rank = longest << 44 | all << 24 | key_of(0, index as u64) >> 40;
            order.push(SortEntry { part: split.part_of(index), index, program, rank, starts });
        }
        Self::from_lowered(lowering, programs, order, split)
    }

    /// Sorts the samples into blocks, and packs those.
    fn from_lowered(
        lowering: &Lowering,
        programs: Vec<Program>,
        mut order: Vec<SortEntry>,
        split: &Split,
    ) -> Self {
        order.sort_unstable_by_key(|sample| (sample.part as u8, sample.program, sample.rank));

        let places = |block: &[SortEntry]| {
            std::array::from_fn(|lane| {
                split.holdout_index(block.get(lane).unwrap_or(&block[0]).index)
            })
        };
        let held = blocks(&order).filter(|block| block[0].part == Part::Holdout).map(places);
        let mut shard = Self { programs, held: held.collect(), ..Self::default() };
        let magnitudes = lowering.folded.terms.iter().map(|term| term.coefficient.abs().to_bits());
        shard.largest_coefficient = f32::from_bits(magnitudes.fold(0, u32::max));
        let mut encoder = Encoder::new();
        shard.pack(lowering, &order, std::array::from_fn(|lane| lane as u16), |term| {
            encoder.code(term)
        });
        shard.dictionary = Some(encoder.dictionary).filter(|terms| terms.len() <= MAX_CODES);
        if shard.dictionary.is_none() {
            shard.pack(lowering, &order, [Term::PADDING; LANES], |term| term);
        }
        shard
    }

    fn pack<C: Code>(
        &mut self,
        Lowering { folded, .. }: &Lowering,
        order: &[SortEntry],
        padding: [C; LANES],
        mut encode: impl FnMut(Term) -> C,
    ) {
        let mut words =
            Vec::with_capacity(folded.terms.len() * size_of::<C>() / 3 + folded.constants.len());
        let mut lanes = Vec::with_capacity(LANES);
        self.entries.clear();
        for samples in blocks(order) {
            let (at, SortEntry { part, program, .. }) = (words.len(), &samples[0]);
            let Program { rows, constants, .. } = self.programs[*program as usize];
            lanes.clear();
            lanes.extend(samples.iter().map(|SortEntry { starts, .. }| Lane {
                terms: &folded.terms[starts[0]..],
                row_lens: &folded.row_lens[starts[1]..][..rows],
                constants: &folded.constants[starts[2]..][..constants],
            }));
            block::write(&mut words, &lanes, padding, &mut encode);
            let len = (words.len() - at) as u32;
            self.entries.push((*part, Entry { at: at as u64, program: *program, len }));
        }
        self.words = words;
    }

    /// Changes `words` to the codes of this sorted dictionary.
    pub fn recode(&mut self, words: &mut [u32], shared: &[Term]) {
        let Some(own) = self.dictionary.take() else { return };
        let find = |term: &Term| shared.partition_point(|other| other.bits() < term.bits()) as u16;
        let codes: Vec<_> = (0..LANES as u16).chain(own[LANES..].iter().map(find)).collect();
        for (_, entry) in &self.entries {
            let block = &mut words[entry.at as usize..][..entry.len as usize];
            let head = block[0] as usize;
            let terms: &mut [u16] = bytemuck::cast_slice_mut(&mut block[head..]);
            terms.iter_mut().for_each(|code| *code = codes[usize::from(*code)]);
        }
    }

    /// Copies `words` into this shard, with wide codes.
    pub fn widen(&mut self, words: &[u32]) {
        let Some(dictionary) = self.dictionary.take() else { return self.words.extend(words) };
        for (_, entry) in &mut self.entries {
            let block = &words[entry.at as usize..][..entry.len as usize];
            let ((head, codes), at) = (block.split_at(block[0] as usize), self.words.len());
            self.words.extend(head);
            let terms =
                bytemuck::cast_slice::<_, u16>(codes).iter().map(|code| dictionary[code.entry()]);
            self.words.extend(terms.flat_map(bytemuck::cast::<_, [u32; 2]>));
            (entry.at, entry.len) = (at as u64, (self.words.len() - at) as u32);
        }
    }
}
