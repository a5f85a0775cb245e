//! The weights of a model: their names, shapes, groups, values and limits.

mod pattern;

use std::ops::{Range, RangeInclusive};

use self::pattern::Pattern;
use super::check_count;
use crate::error::require;
use crate::{Error, Result};

/// Leaves a [`Key`](super::Key) room for a recording's flags.
const MAX_WEIGHTS: usize = 1 << 27;
const HALVES: [&str; 2] = [".mg", ".eg"];

/// Named tables of weights, which lie one after the other in one vector. A pair takes two places.
///
/// A *name* is that of a group, of a table, or of a part of one: `squares[2]`, `squares[2][63]` or
/// `squares[2][63].eg`. `squares.eg` is the second half of all its pairs. It may be a pattern: `*` and
/// `?` stand for any characters and for one, and an index may be `*`, a range such as `8..16`, `8..` or
/// `8..=15`, or several of those with commas. A name that covers nothing is an error.
///
/// ```
/// let mut parameters = warpline_fit::Parameters::new();
/// parameters.pairs("pieces", "material", &[2], |piece| [[100.0, 120.0], [300.0, 310.0]][piece])?;
/// parameters.freeze("material[0].mg")?;
/// parameters.bound("pieces", 0.0..=305.0)?;
/// assert_eq!(parameters.values(), [100.0, 120.0, 300.0, 305.0]);
/// assert_eq!(parameters.name_of(3).unwrap(), "material[1].eg");
/// # Ok::<(), warpline_fit::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parameters {
    tables: Vec<Table>,
    values: Vec<f64>,
    bounds: Vec<[f64; 2]>,
    frozen: Vec<bool>,
}

/// What is known of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Table {
    /// Unique among tables and groups.
    pub name: String,
    /// A name that it may share with other tables.
    pub group: String,
    /// Empty for a single entry.
    pub shape: Vec<usize>,
    /// Whether its entries are pairs.
    pub has_pairs: bool,
    /// Where it lies among all the weights.
    pub range: Range<usize>,
}

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident $width:literal)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name {
            first: usize,
            len: usize,
        }

        impl $name {
            #[inline(always)]
            pub(super) fn at(self, index: usize) -> usize {
                if index >= self.len {
                    out_of_range(index, self.len);
                }
                self.first + $width * index
            }
        }
    )*};
}

handles! {
    /// A table of numbers, for [`Weights::scalar`](crate::Weights::scalar).
    Scalars 1
    /// A table of pairs, for [`Weights::pair`](crate::Weights::pair).
    Pairs 2
}

#[cold]
fn out_of_range(index: usize, len: usize) -> ! {
    panic!("the model asked for entry {index} of a table of {len}")
}

impl Parameters {
    /// No weights yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a table of numbers. `start` gives the value for each row-major index.
    pub fn scalars(
        &mut self,
        group: &str,
        name: &str,
        shape: &[usize],
        mut start: impl FnMut(usize) -> f64,
    ) -> Result<Scalars> {
        let (first, len) = self.add(group, name, shape, &mut |index| [start(index)])?;
        Ok(Scalars { first, len })
    }

    /// Adds a table of pairs.
    pub fn pairs(
        &mut self,
        group: &str,
        name: &str,
        shape: &[usize],
        mut start: impl FnMut(usize) -> [f64; 2],
    ) -> Result<Pairs> {
        let (first, len) = self.add(group, name, shape, &mut start)?;
        Ok(Pairs { first, len })
    }

    #[inline(never)]
    fn add<const WIDTH: usize>(
        &mut self,
        group: &str,
        name: &str,
        shape: &[usize],
        start: &mut dyn FnMut(usize) -> [f64; WIDTH],
    ) -> Result<(usize, usize)> {
        let is_table = |name: &str| self.tables.iter().any(|table| table.name == name);
        let is_group = self.tables.iter().any(|table| table.group == name);
        let is_plain = |name: &str| !name.is_empty() && !name.contains(['[', ']', '.']);
        if !is_plain(name) || is_table(name) || is_group {
            return Err(Error::BadName { name: name.into() });
        }
        if !is_plain(group) || is_table(group) || group == name {
            return Err(Error::BadName { name: group.into() });
        }
        let first = self.len();
        let len = shape.iter().fold(1usize, |len, &side| len.saturating_mul(side));
        if len > (MAX_WEIGHTS - first) / WIDTH {
            return Err(Error::TooManyWeights { most: MAX_WEIGHTS });
        }
        let values: Vec<f64> = (0..len).flat_map(start).collect();
        values.iter().try_for_each(|&value| require(value.is_finite(), name, value, "finite"))?;
        self.values.extend(values);
        self.bounds.resize(self.len(), [f64::NEG_INFINITY, f64::INFINITY]);
        self.frozen.resize(self.len(), false);
        let (name, group, range) = (name.into(), group.into(), first..self.len());
        self.tables.push(Table { name, group, shape: shape.into(), has_pairs: WIDTH == 2, range });
        Ok((first, len))
    }

    /// How many numbers there are.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The tables, in the order of their weights.
    pub fn tables(&self) -> &[Table] {
        &self.tables
    }

    /// All the numbers. Training starts from them.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// Replaces all the numbers. Those that are beyond their bounds move to them.
    pub fn set_values(&mut self, values: &[f64]) -> Result<()> {
        check_count(values, self.len())?;
        if let Some(index) = values.iter().position(|value| !value.is_finite()) {
            require(false, &self.name_of(index).unwrap_or_default(), values[index], "finite")?;
        }
        let within = |(value, &[low, high]): (&f64, &[f64; 2])| value.clamp(low, high);
        self.values = values.iter().zip(&self.bounds).map(within).collect();
        Ok(())
    }

    /// Keeps the weights of this name at their values.
    pub fn freeze(&mut self, name: &str) -> Result<()> {
        self.find(name)?.into_iter().for_each(|index| self.frozen[index] = true);
        Ok(())
    }

    /// Freezes all weights but those of these names. What is frozen already stays so.
    pub fn freeze_except(&mut self, names: &[impl AsRef<str>]) -> Result<()> {
        let mut frozen = vec![true; self.len()];
        for name in names {
            self.find(name.as_ref())?.into_iter().for_each(|at| frozen[at] = self.frozen[at]);
        }
        self.frozen = frozen;
        Ok(())
    }

    /// Whether a weight was frozen. Panics if there is no such weight.
    pub fn is_frozen(&self, index: usize) -> bool {
        self.frozen[index]
    }

    /// Keeps the weights of this name within bounds, in place of any earlier ones, and moves them
    /// there. Either end may be infinite.
    pub fn bound(&mut self, name: &str, bounds: RangeInclusive<f64>) -> Result<()> {
        let (low, high) = bounds.into_inner();
        let is_valid = low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY;
        require(is_valid, &format!("the lower bound of {name}"), low, "at most the upper one")?;
        for index in self.find(name)? {
            self.bounds[index] = [low, high];
            self.values[index] = self.values[index].clamp(low, high);
        }
        Ok(())
    }

    /// The least and the most that a weight may become, which are equal if it is frozen. Panics if
    /// there is no such weight.
    pub fn limits(&self, index: usize) -> [f64; 2] {
        if self.frozen[index] { [self.values[index]; 2] } else { self.bounds[index] }
    }

    /// The full name of one number.
    pub fn name_of(&self, index: usize) -> Option<String> {
        let table = self.tables.iter().find(|table| table.range.contains(&index))?;
        let (indices, half) = table.locate(index);
        let name = indices.iter().fold(table.name.clone(), |name, at| format!("{name}[{at}]"));
        Some(name + half.map_or("", |half| HALVES[half]))
    }

    /// The indices of the numbers that a name covers.
    pub fn find(&self, name: &str) -> Result<Vec<usize>> {
        let mut found = Vec::new();
        if let Some(pattern) = Pattern::parse(name) {
            found.extend(self.tables.iter().flat_map(|table| pattern.weights_in(table)));
        }
        if found.is_empty() { Err(Error::UnknownName { name: name.into() }) } else { Ok(found) }
    }
}

impl Table {
    /// A weight's index on each side, and which half of a pair it is.
    fn locate(&self, index: usize) -> (Vec<usize>, Option<usize>) {
        let offset = index - self.range.start;
        let (mut entry, half) =
            if self.has_pairs { (offset / 2, Some(offset % 2)) } else { (offset, None) };
        let mut indices = self.shape.clone();
        for side in indices.iter_mut().rev() {
            (entry, *side) = (entry / *side, entry % *side);
        }
        (indices, half)
    }
}
