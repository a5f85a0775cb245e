//! Which of a game's positions are written.

use super::pgn::{DECIDED, Line, Ply};
use super::{Extraction, quiet};

/// The plies whose positions `settings` want, in order.
pub fn plies<'a>(settings: &Extraction, line: &'a Line) -> Vec<&'a Ply> {
    let is_mate = !line.board.checkers().is_empty() && !line.board.generate_moves(|_| true);
    // The position before a mate has a mate score, whether or not a comment says so.
    let plies = &line.plies[..line.plies.len().saturating_sub(is_mate.into())];
    let plies = plies.iter().skip(settings.skip_plies);
    let wanted: Vec<_> = plies.filter(|ply| is_wanted(settings, ply)).collect();
    match settings.per_game.map(usize::from) {
        // The middle one of each of `most` equal stretches.
        Some(most) if most < wanted.len() => {
            (0..most).map(|index| wanted[(2 * index + 1) * wanted.len() / (2 * most)]).collect()
        }
        _ => wanted,
    }
}

fn is_wanted(settings: &Extraction, ply: &Ply) -> bool {
    let is_decided = [ply.searched, ply.analysed].iter().flatten().any(|it| it.abs() >= DECIDED);
    let is_beyond =
        ply.score().zip(settings.max_score).is_some_and(|(it, most)| it.unsigned_abs() > most);
    !(ply.is_book || is_decided || is_beyond)
        && ply.played.is_some_and(|played| quiet::is_quiet(&ply.board, played))
}
