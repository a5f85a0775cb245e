//! The ways in which a table's weights may lie in nested lists.

use warpline_fit::Table;

use crate::weights::source::Language;
use crate::weights::source::program::Program;
use crate::weights::source::types::{DeclaredType, Dim};
use crate::weights::source::value::Value;

pub struct Layout {
    /// From the outermost, with one of 2 for the halves of pairs.
    pub dims: Vec<usize>,
    /// How many of them lead to an entry: a number, or a pair whose halves stand together.
    pub rank: usize,
    /// Which of them tells the halves apart.
    phase: Option<usize>,
    /// The index of each number's weight, in the order of the text.
    pub weights: Vec<usize>,
}

impl Layout {
    /// The usual ones first. With a `half`, they are those of a table that has only these halves.
    pub fn all(table: &Table, half: Option<usize>) -> impl Iterator<Item = Self> {
        let shapes = shapes(&table.shape);
        let usual = shapes.clone().into_iter().map(|shape| (shape.len(), shape));
        let may_part = table.has_pairs && half.is_none();
        let apart = shapes.into_iter().filter(move |_| may_part);
        let apart = apart.flat_map(|shape| (0..shape.len()).map(move |at| (at, shape.clone())));
        usual.chain(apart).map(move |(phase, shape)| match half {
            None if table.has_pairs => Self::of_pairs(table, shape, phase),
            _ => {
                let weights = table.range.clone().skip(half.unwrap_or(0));
                let weights = weights.step_by(1 + usize::from(table.has_pairs)).collect();
                Self { rank: shape.len(), dims: shape, phase: None, weights }
            }
        })
    }

    fn of_pairs(table: &Table, mut dims: Vec<usize>, phase: usize) -> Self {
        let run: usize = dims[phase..].iter().product();
        let weight = |at: usize| {
            let (entry, half) = (at / (2 * run) * run + at % run, at / run % 2);
            table.range.start + 2 * entry + half
        };
        let rank = dims.len() + usize::from(phase < dims.len());
        dims.insert(phase, 2);
        Self {
            dims,
            rank,
            phase: Some(phase),
            weights: (0..table.range.len()).map(weight).collect(),
        }
    }

    /// Whether a definition of this type and value may have it.
    pub fn suits(
        &self,
        declared: &DeclaredType<'_>,
        value: &Value<'_>,
        program: &Program<'_>,
    ) -> bool {
        // Empty lists of an unknown type may as well be pairs for each colour.
        let holds_numbers =
            || declared.limits.is_some() || value.leaves().iter().any(|leaf| !leaf.is_zero());
        self.fits(&declared.dims, program.files[value.site.file].language)
            && (self.phase.is_none_or(|phase| phase == self.rank) || holds_numbers())
    }

    /// A C++ array may have room to spare.
    pub fn fits(&self, declared: &[Dim], language: Language) -> bool {
        let fits = |(level, (dim, &wanted)): (usize, (&Dim, &usize))| {
            let may_spare = language == Language::Cpp && self.phase != Some(level);
            dim.length.is_none_or(|length| length == wanted || (may_spare && length > wanted))
        };
        declared.len() <= self.dims.len() && declared.iter().zip(&self.dims).enumerate().all(fits)
    }

    /// The numbers in what so many indices select.
    pub fn size(&self, level: usize) -> usize {
        self.dims[level..].iter().product()
    }
}

/// A board may be written as 64 or as 8 x 8, whichever the model has.
fn shapes(shape: &[usize]) -> Vec<Vec<usize>> {
    let split = shape.iter().flat_map(|&dim| if dim == 64 { vec![8, 8] } else { vec![dim] });
    let mut joined = shape.to_vec();
    if let Some(at) = shape.windows(2).rposition(|dims| dims == [8, 8]) {
        joined.splice(at..at + 2, [64]);
    }
    let others = [split.collect(), joined].into_iter().filter(|other| other != shape);
    [shape.to_vec()].into_iter().chain(others).collect()
}
