//! Which samples a pass takes, and in what order.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Training,
    Holdout,
}

/// A range of a part's *units*: samples on a tape, and blocks of them when folded.
#[derive(Clone, Debug)]
pub struct Selection {
    pub part: Part,
    /// The units in the whole part.
    pub count: usize,
    pub range: Range<usize>,
    /// What the part is shuffled by, or 0.
    pub key: u64,
}

impl Selection {
    pub fn units(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.range.clone().map(|at| shuffled(at as u64, self.count as u64, self.key) as usize)
    }

    /// One of `of` nearly equal ranges.
    pub fn share(&self, index: usize, of: usize) -> Self {
        let len = self.range.len() as u128;
        let end_of =
            |shares: usize| self.range.start + (len * shares as u128 / of as u128) as usize;
        Self { range: end_of(index)..end_of(index + 1), ..*self }
    }
}

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// The shuffle's key for a seed and an epoch, which is never 0.
#[inline]
pub fn key_of(seed: u64, epoch: u64) -> u64 {
    let mix = |x: u64| (0..3).fold(x, |x, _| (x ^ x >> 31).wrapping_mul(GOLDEN));
    mix(mix(seed.wrapping_add(GOLDEN)).wrapping_add(epoch)) | 1
}

/// A permutation of `0..count` that needs no table, so a device's kernel can follow it. Each round
/// permutes the next power of two, and what lands beyond `count` goes round again.
#[inline]
fn shuffled(mut index: u64, count: u64, key: u64) -> u64 {
    if key == 0 || count < 2 {
        return index;
    }
    let bits = (count - 1).ilog2() + 1;
    loop {
        for round in 0..4 {
            index = index.wrapping_add(key.rotate_right(16 * round + 1)).wrapping_mul(GOLDEN);
            index &= (1 << bits) - 1;
            index ^= index >> bits.div_ceil(2);
        }
        if index < count {
            return index;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(count: usize, key: u64) -> Vec<usize> {
        Selection { part: Part::Training, count, range: 0..count, key }.units().collect()
    }

    #[test]
    fn a_shuffle_takes_each_unit_once() {
        for count in (0..70).chain([1023, 1024, 1025, 100_003]) {
            let mut units = order(count, key_of(count as u64, 3));
            units.sort_unstable();
            assert_eq!(units, order(count, 0));
        }
    }

    #[test]
    fn a_batch_draws_evenly_from_everywhere_and_differs_by_epoch() {
        let batches = [0, 1].map(|epoch| order(100_000, key_of(0, epoch))[..1000].to_vec());
        for tenth in 0..10 {
            let drawn = batches[0].iter().filter(|&unit| unit / 10_000 == tenth).count();
            assert!((65..135).contains(&drawn), "{drawn}");
        }
        assert!(batches[0].iter().filter(|unit| batches[1].contains(unit)).count() < 30);
    }
}
