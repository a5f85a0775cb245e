//! Holding out whole games from positions that are not in the order of their games.
//!
//! Runs of neighbours would then leave most of each held position's game in training, and the held-out
//! loss would reward overfitting. A game's pawns stand still for many moves, so its likest positions
//! share a *family*: a pawn structure with a result. Such positions are held out by family.

use std::collections::{HashMap, HashSet};

use warpline::Runtime;

use super::Result;
use super::sample::Sample;
use crate::{Labelled, Labels, ranks};

/// With this many pawns, different games rarely have the same structure.
const TELLING_PAWNS: std::ops::RangeInclusive<u8> = 4..=11;
/// The mean number of other positions in a position's family from which games would leak.
const LEAST_SIBLINGS: f64 = 0.5;
/// In the order of games, far more neighbours are of one family than this share.
const MOST_NEIGHBOURS: f64 = 0.05;
const PAIRS: usize = 4096;
/// A family of more positions is of many games, as that of no pawns is. Holding it out would show how
/// the weights do on a kind of position that they have never seen.
const LARGEST: usize = 1024;
/// Fewer of the sample's positions do not show that.
const LEAST_SEEN: usize = 16;

/// The families that may be held out.
pub struct Families {
    too_large: HashSet<u32>,
}

fn family(labels: Labels) -> Option<u32> {
    labels.board.map(|board| board.pawn_hash ^ u32::from(labels.result))
}

fn telling_family(labels: Labels) -> Option<u32> {
    family(labels)
        .filter(|_| labels.board.is_some_and(|board| TELLING_PAWNS.contains(&board.pawns)))
}

fn sizes(families: impl Iterator<Item = u32>) -> HashMap<u32, usize> {
    let mut sizes = HashMap::new();
    families.for_each(|family| *sizes.entry(family).or_default() += 1);
    sizes
}

/// Whether positions share games with others that are not their neighbours. All ranks agree.
pub fn is_shuffled<S: Labelled>(
    rt: &Runtime,
    positions: &[S],
    sample: &Sample<'_, S>,
) -> Result<bool> {
    let sizes = sizes(sample.labels.iter().copied().filter_map(telling_family));
    let (seen, pairs) =
        sizes.values().fold((0, 0), |(seen, pairs), size| (seen + size, pairs + size * (size - 1)));
    if seen < LEAST_SEEN || (pairs as f64 * sample.step as f64) < LEAST_SIBLINGS * seen as f64 {
        return Ok(false);
    }
    let mut neighbours = [0u32; 2];
    for pair in positions.windows(2).step_by(positions.len().div_ceil(PAIRS).max(1)) {
        if let [Some(first), second] = [0, 1].map(|at| telling_family(pair[at].labels_with_board()))
        {
            neighbours[usize::from(second == Some(first))] += 1;
        }
    }
    ranks::add_up(rt, &mut neighbours)?;
    let [apart, together] = neighbours.map(f64::from);
    Ok(together < MOST_NEIGHBOURS * (apart + together))
}

impl Families {
    pub fn new<S>(sample: &Sample<'_, S>) -> Self {
        let sizes = sizes(sample.labels.iter().copied().filter_map(family)).into_iter();
        let too_large =
            sizes.filter(|&(_, size)| size >= LEAST_SEEN && size * sample.step > LARGEST);
        Self { too_large: too_large.map(|(family, _)| family).collect() }
    }

    /// `None` if it is always trained on.
    pub fn of(&self, position: &impl Labelled) -> Option<u32> {
        family(position.labels_with_board()).filter(|family| !self.too_large.contains(family))
    }
}
