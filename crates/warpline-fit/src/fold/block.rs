//! The form in which folded samples are stored, for the CPU and for a GPU alike.
//!
//! A block holds [`LANES`] samples of one program, in 32-bit words:
//!
//! | Words | Content |
//! |---|---|
//! | 1 | the length of the head, which is all but the terms; a multiple of 4 |
//! | 1 | the number of rows |
//! | 1 a row | its length: that of the longest lane |
//! | 1 for 32 constants | a bit for each that differs between the lanes |
//! | 1 or `LANES` a constant | its value or values |
//! | the rest | row by row, and term by term, a [`Code`] for each lane |
//!
//! A lane without a sample has the weight 0.

use bytemuck::{Pod, Zeroable};

use super::Program;
use crate::model::Key;

pub const LANES: usize = 16;
pub const MAX_CODES: usize = 1 << 16;

/// A multiple of a weight or of a pair.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Term {
    pub key: Key,
    pub coefficient: f32,
}

impl Term {
    pub const PADDING: Self = Self { key: Key(0), coefficient: 0.0 };

    /// Orders by key.
    #[inline]
    pub fn bits(self) -> u64 {
        u64::from(self.key.0) << 32 | u64::from(self.coefficient.to_bits())
    }
}

/// A term as it is stored: a multiple of an entry of the
/// [dictionary](super::FoldedSamples::dictionary).
pub trait Code: Pod {
    /// A table of this length needs no check of its bounds. `None` if there is no such length.
    const ENTRIES: Option<usize> = None;

    fn entry(self) -> usize;
    fn factor(self) -> f32;
}

/// *Narrow*: the dictionary has each distinct term, after an entry of padding for each lane.
impl Code for u16 {
    const ENTRIES: Option<usize> = Some(MAX_CODES);

    #[inline(always)]
    fn entry(self) -> usize {
        self.into()
    }

    #[inline(always)]
    fn factor(self) -> f32 {
        1.0
    }
}

/// *Wide*, for samples with too many distinct terms: the dictionary has each key.
impl Code for Term {
    #[inline(always)]
    fn entry(self) -> usize {
        self.key.0 as usize
    }

    #[inline(always)]
    fn factor(self) -> f32 {
        self.coefficient
    }
}

/// A block's entry in the directory.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    /// The block's first word. On the host, the number of its segment is in the bits above that.
    pub at: u64,
    pub program: u32,
    pub len: u32,
}

impl Entry {
    pub const SEGMENT_SHIFT: u32 = 40;

    /// The segment and the word in it.
    #[inline]
    pub fn location(self) -> (usize, usize) {
        ((self.at >> Self::SEGMENT_SHIFT) as usize, (self.at % (1 << Self::SEGMENT_SHIFT)) as usize)
    }
}

#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub program: &'a Program,
    pub words: &'a [u32],
}

impl<'a> Block<'a> {
    #[inline(always)]
    pub fn rows<C: Code>(self) -> impl Iterator<Item = &'a [[C; LANES]]> {
        let mut terms: &[[C; LANES]] = bytemuck::cast_slice(&self.words[self.words[0] as usize..]);
        self.words[2..][..self.program.rows].iter().map(move |&len| {
            let row;
            (row, terms) = terms.split_at(len as usize);
            row
        })
    }

    #[inline(always)]
    pub fn constants(self) -> impl Iterator<Item = [f32; LANES]> {
        let count = self.program.constants;
        let (masks, values) = self.words[2 + self.program.rows..].split_at(count.div_ceil(32));
        let mut values: &[f32] = bytemuck::cast_slice(values);
        (0..count).map(move |index| {
            if masks[index / 32] >> (index % 32) & 1 == 0 {
                let value = values[0];
                values = &values[1..];
                return [value; LANES];
            }
            let lanes;
            (lanes, values) = values.split_first_chunk().expect("a head is whole");
            *lanes
        })
    }
}

/// One sample, before it is packed.
#[derive(Clone, Copy)]
pub struct Lane<'a> {
    /// Its rows, and whatever follows them.
    pub terms: &'a [Term],
    pub row_lens: &'a [u32],
    pub constants: &'a [f32],
}

/// Appends a block of 1 to [`LANES`] samples. `encode` makes each term's code, and `padding` has
/// one for each lane.
#[inline(never)]
pub fn write<C: Code>(
    words: &mut Vec<u32>,
    lanes: &[Lane<'_>],
    padding: [C; LANES],
    mut encode: impl FnMut(Term) -> C,
) {
    let (start, rows, constants) = (words.len(), lanes[0].row_lens.len(), lanes[0].constants.len());
    words.extend([0, rows as u32]);
    words
        .extend((0..rows).map(|row| lanes.iter().map(|lane| lane.row_lens[row]).fold(0, u32::max)));
    let masks = words.len();
    words.resize(masks + constants.div_ceil(32), 0);
    for index in 0..constants {
        let is_weight = super::Operand::Constant(index as u32) == Program::WEIGHT;
        let mut values = [if is_weight { 0 } else { lanes[0].constants[index].to_bits() }; LANES];
        values.iter_mut().zip(lanes).for_each(|(to, lane)| *to = lane.constants[index].to_bits());
        let differs = values != [values[0]; LANES];
        words[masks + index / 32] |= u32::from(differs) << (index % 32);
        words.extend(&values[..if differs { LANES } else { 1 }]);
    }
    let head = (words.len() - start).next_multiple_of(4);
    words[start] = head as u32;

    let len: u32 = words[start + 2..][..rows].iter().sum();
    words.resize(start + head + len as usize * size_of::<[C; LANES]>() / 4, 0);
    let (head, codes) = words[start..].split_at_mut(head);
    let codes: &mut [[C; LANES]] = bytemuck::cast_slice_mut(codes);
    codes.fill(padding);
    for (index, lane) in lanes.iter().enumerate() {
        let (mut terms, mut first) = (lane.terms.iter(), 0);
        for (&own, &longest) in lane.row_lens.iter().zip(&head[2..]) {
            let row = codes[first..][..own as usize].iter_mut();
            row.zip(&mut terms).for_each(|(codes, &term)| codes[index] = encode(term));
            first += longest as usize;
        }
    }
}
