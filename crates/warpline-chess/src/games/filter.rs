//! Which of a game's positions are written.

use super::Extraction;
use super::pgn::Line;
use crate::read::{MATE_THRESHOLD, quiet};

/// The indices of the plies whose positions are wanted, whatever their scores turn out to be.
pub fn candidates(settings: &Extraction, line: &Line) -> Vec<usize> {
    // The position before a mate has a mate score, whether or not a comment says so.
    let end = line.plies.len().saturating_sub(quiet::is_mate(&line.board).into());
    let is_wanted = |&index: &usize| {
        let ply = &line.plies[index];
        !ply.is_book && ply.played.is_some_and(|played| quiet::is_quiet(&ply.board, played))
    };
    (settings.skip_plies..end).filter(is_wanted).collect()
}

/// Whether a position with these scores is wanted. The first is the one that is written.
pub fn allows(settings: &Extraction, mut scores: impl Iterator<Item = i16> + Clone) -> bool {
    let first = scores.clone().next().zip(settings.max_score);
    first.is_none_or(|(score, most)| u32::from(score.unsigned_abs()) <= most)
        && scores.all(|score| score.abs() < MATE_THRESHOLD)
}

/// Keeps no more of a game's positions than `settings` allow.
pub fn subsample<T: Copy>(settings: &Extraction, wanted: &mut Vec<T>) {
    if let Some(most) = settings.per_game.map(usize::from).filter(|&most| most < wanted.len()) {
        // The middle one of each of `most` equal stretches.
        *wanted = (0..most).map(|at| wanted[(2 * at + 1) * wanted.len() / (2 * most)]).collect();
    }
}
