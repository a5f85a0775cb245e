//! Which positions are held out together, since they may be of one game.
//!
//! In the order of their games, those are neighbours with one result. Once shuffled, most of each
//! held-out position's game would be left in training, and the held-out loss would reward
//! overfitting. A game's pawns stand still for many moves, so its most similar positions share a
//! *family*: a pawn structure with a result. Shuffled positions are held out by family.

use rustc_hash::{FxHashMap, FxHashSet};
use warpline::Runtime;

use super::Result;
use super::sample::Sample;
use crate::{Labelled, Labels, ranks};

/// With this many pawns, different games rarely have the same structure.
const DISTINCTIVE_PAWNS: std::ops::RangeInclusive<u8> = 4..=11;
/// The mean number of other positions in a position's family from which games would leak.
const MIN_SIBLINGS: f64 = 0.5;
/// In the order of games, far more neighbours are of one family than this share.
const MAX_NEIGHBOURS: f64 = 0.05;
const PAIRS: usize = 4096;
/// A group of more positions is of many games: the family of no pawns, or a file of draws.
const MAX_GROUP_SIZE: usize = 1024;
/// Fewer of the sample's positions do not show that.
const MIN_SEEN: usize = 16;

/// Gives each position the key of its group.
pub struct Grouping {
    is_by_pawns: bool,
    too_large: FxHashSet<u32>,
}

fn family(labels: Labels) -> Option<u32> {
    labels.board.map(|board| board.pawn_hash ^ u32::from(labels.result))
}

fn distinctive_family(labels: Labels) -> Option<u32> {
    family(labels)
        .filter(|_| labels.board.is_some_and(|board| DISTINCTIVE_PAWNS.contains(&board.pawns)))
}

fn sizes(families: impl Iterator<Item = u32>) -> FxHashMap<u32, usize> {
    let mut sizes = FxHashMap::default();
    families.for_each(|family| *sizes.entry(family).or_default() += 1);
    sizes
}

/// Whether positions share games with others that are not their neighbours. All ranks agree.
pub fn is_shuffled<S: Labelled>(
    rt: &Runtime,
    positions: &[S],
    sample: &Sample<'_, S>,
) -> Result<bool> {
    let sizes = sizes(sample.labels.iter().copied().filter_map(distinctive_family));
    let (seen, pairs) =
        sizes.values().fold((0, 0), |(seen, pairs), size| (seen + size, pairs + size * (size - 1)));
    if seen < MIN_SEEN || (pairs as f64 * sample.step as f64) < MIN_SIBLINGS * seen as f64 {
        return Ok(false);
    }
    let mut neighbours = [0u32; 2];
    for pair in positions.windows(2).step_by(positions.len().div_ceil(PAIRS).max(1)) {
        if let [Some(first), second] =
            [0, 1].map(|at| distinctive_family(pair[at].labels_with_board()))
        {
            neighbours[usize::from(second == Some(first))] += 1;
        }
    }
    ranks::all_reduce_sum(rt, &mut neighbours)?;
    let [apart, together] = neighbours.map(f64::from);
    Ok(together < MAX_NEIGHBOURS * (apart + together))
}

impl Grouping {
    pub fn new<S>(sample: &Sample<'_, S>, is_by_pawns: bool) -> Self {
        let labels = sample.labels.iter().copied();
        let sizes = if is_by_pawns {
            sizes(labels.filter_map(family))
        } else {
            // The mean length of each key's runs.
            let runs = sample.labels.chunk_by(|a, b| a.game_key() == b.game_key());
            let runs = sizes(runs.map(|run| run[0].game_key()));
            sizes(labels.map(Labels::game_key))
                .into_iter()
                .map(|(key, all)| (key, all / runs[&key]))
                .collect()
        };
        let too_large = sizes
            .into_iter()
            .filter(|&(_, size)| size >= MIN_SEEN && size * sample.step > MAX_GROUP_SIZE);
        Self { is_by_pawns, too_large: too_large.map(|(key, _)| key).collect() }
    }

    /// `None` if its group is too large to say anything of games.
    #[inline]
    pub fn key(&self, position: &impl Labelled) -> Option<u32> {
        let key = match self.is_by_pawns {
            true => family(position.labels_with_board()),
            false => Some(position.labels().game_key()),
        };
        key.filter(|key| !self.too_large.contains(key))
    }
}
