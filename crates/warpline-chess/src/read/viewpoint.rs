//! Whose side a text file's labels are from.
//!
//! They should be White's, but some engines write the mover's in the very same form. Such labels
//! follow the truth when White is to move and oppose it when Black is, which a sample shows.

use std::collections::HashSet;
use std::path::Path;

use cozy_chess::Color;
use warpline::Runtime;

use super::{FileFault, ReadError};
use crate::labels::{NO_SCORE, WIN};
use crate::position::CLEAR_LEAD;
use crate::{Position, ranks};

const SAMPLE: usize = 4096;

/// Turns scores that are the mover's into White's, and says whether it did. Results that are the
/// mover's are an error, since no form has them. All ranks vote, each with its share of the file.
pub(super) fn normalize(
    rt: &Runtime,
    path: &Path,
    positions: &mut [Position],
) -> Result<bool, ReadError> {
    let (mut results, mut scores) = (SignsByMover::default(), SignsByMover::default());
    let stride = positions.len().div_ceil(SAMPLE).max(1);
    // Pairs, since the mover may alternate from line to line.
    let sample = positions.chunks(2 * stride).flat_map(|run| run.iter().take(2));
    // A board that is repeated is no further evidence.
    let mut seen = HashSet::new();
    for position in sample.filter(|position| seen.insert((position.occupied, position.pieces))) {
        let (mover, lead) = (position.side_to_move(), position.material());
        let result = i32::from(position.result) - i32::from(WIN / 2);
        if lead.abs() >= CLEAR_LEAD {
            results.add(mover, result, lead);
        }
        scores.add(mover, position.score().map_or(0, i32::from), result);
    }
    ranks::all_reduce_sum(rt, results.0.as_flattened_mut())?;
    ranks::all_reduce_sum(rt, scores.0.as_flattened_mut())?;
    if results.are_movers() {
        let [with, against] = results.0[Color::Black as usize];
        return Err(FileFault::MoversResults { against, of: with + against }.of(path));
    }
    if scores.are_movers() {
        for position in positions {
            if position.side_to_move() == Color::Black && position.score != NO_SCORE {
                position.score = -position.score;
            }
        }
    }
    Ok(scores.are_movers())
}

/// For each mover, how often a label had the sign of its reference, and how often the other.
#[derive(Default)]
struct SignsByMover([[u32; 2]; 2]);

impl SignsByMover {
    fn add(&mut self, mover: Color, label: i32, reference: i32) {
        if label != 0 && reference != 0 {
            self.0[mover as usize][usize::from((label > 0) != (reference > 0))] += 1;
        }
    }

    fn are_movers(&self) -> bool {
        let [[white_with, white_against], [black_with, black_against]] = self.0;
        is_clear(white_with, white_against) && is_clear(black_against, black_with)
    }
}

/// Whether `many` is twice `few`, and three standard deviations beyond chance.
fn is_clear(many: u32, few: u32) -> bool {
    many > 2 * few && u64::from(many - few).pow(2) >= 9 * u64::from(many + few)
}
