//! The one evaluation: with `i32` it plays, and with the tuner's numbers it records.

use warpline_eval::{Number, Pair};

use crate::board::{Board, KING, KNIGHT, PAWN, QUEEN, WHITE, count, squares};
use crate::weights::Weights;

/// In centipawns for the side to move.
///
/// ```
/// use example_engine::{WEIGHTS, evaluate};
///
/// let a_queen_up = "4k3/p7/8/8/8/8/P7/3QK3 w - - 0 1".parse()?;
/// assert!(evaluate(&WEIGHTS, &a_queen_up) > 500);
/// # Ok::<(), example_engine::BadFen>(())
/// ```
pub fn evaluate<N: Number>(weights: &Weights<N>, board: &Board) -> N {
    let (us, them) = (board.mover, board.mover ^ 1);
    let score = side(weights, board, us) - side(weights, board, them) + weights.tempo;
    let kept = score.eg().select(scale(weights, board, us), scale(weights, board, them));
    let eg = score.eg() * kept / 128;
    let phase = board.phase();
    (score.mg() * phase + eg * (24 - phase)) / 24
}

fn side<N: Number>(weights: &Weights<N>, board: &Board, us: usize) -> N::Pair {
    let relative = |square: usize| if us == WHITE { square } else { square ^ 56 };
    let zone = board.king_zone(us ^ 1);
    let mut score = N::Pair::ZERO;
    let mut danger = weights.danger_base;
    for kind in PAWN..=KING {
        for square in squares(board.pieces[us][kind]) {
            score += weights.squares[kind][relative(square)];
            if kind != KING {
                score += weights.material[kind];
            }
            if (KNIGHT..=QUEEN).contains(&kind) {
                let moves = board.moves(us, kind, square);
                score += weights.mobility[kind - KNIGHT] * count(moves);
                danger += weights.danger[kind - KNIGHT] * count(moves & zone);
            }
        }
    }
    for square in squares(board.passed_pawns(us)) {
        score += weights.passed[7 - relative(square) / 8];
    }
    let danger = danger.at_least(0);
    score + N::Pair::new(danger * danger / 256, 0)
}

fn scale<N: Number>(weights: &Weights<N>, board: &Board, leader: usize) -> N {
    let pawns = board.pieces[leader][PAWN].count_ones() as usize;
    if pawns < 4 { weights.scale[pawns] } else { N::from(128) }
}
