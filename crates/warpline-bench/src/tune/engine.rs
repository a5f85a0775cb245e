//! An engine's own evaluation: the example as a model, and integer play beside hand-packed scores.

use std::hint::black_box;

use warpline_chess::{LinkedEngine, Position};
use warpline_eval::tables::{Entries, Tables};
use warpline_eval::{Number, Pair, S, Score, weights};
use warpline_fit::{Mode, Model, Parameters, Real};

use crate::measure::{Measurement, compare_pairs, timed};
use crate::{Result, Settings};

/// The Rust example, as its tuner sees it.
pub struct Example(LinkedEngine);

impl Default for Example {
    fn default() -> Self {
        Self(LinkedEngine::new::<example_engine::Example>().expect("its tables are sound"))
    }
}

impl Model for Example {
    type Sample = Position;

    fn parameters(&self) -> &Parameters {
        self.0.parameters()
    }

    fn predict<M: Mode>(
        &self,
        weights: warpline_fit::Weights<'_, M>,
        sample: &Position,
    ) -> Real<M> {
        self.0.predict(weights, sample)
    }
}

/// Bitboards by colour and kind. Nothing is computed of them, so that the scores are most of the work.
type Board = [[u64; 6]; 2];

const FAR_HALF: [u64; 2] = [!0 << 32, !0 >> 32];
const PHASE: [i32; 6] = [0, 1, 1, 2, 4, 0];

weights! {
    static ZEROS: Weights {
        squares: [[Score; 64]; 6] = [[S(0, 0); 64]; 6];
        material: [Score; 6] = [S(0, 0); 6];
        danger: [i32; 6] = [0; 6];
    }
}

/// The same tables, as an engine without Warpline has them.
struct Packed {
    squares: [[i32; 64]; 6],
    material: [i32; 6],
    danger: [i32; 6],
}

struct Random(fastrand::Rng);

impl Entries<i32> for Random {
    fn number(&mut self) -> i32 {
        self.0.i32(-99..100)
    }

    fn pair(&mut self) -> Score {
        S(self.0.i16(-99..100), self.0.i16(-99..100))
    }
}

#[inline(never)]
fn generic<N: Number>(weights: &Weights<N>, board: &Board) -> N {
    let (mut sides, mut phase) = ([N::Pair::ZERO; 2], 0);
    for (color, score) in sides.iter_mut().enumerate() {
        let mut danger = N::ZERO;
        for (kind, &pieces) in board[color].iter().enumerate() {
            for_squares(pieces, |square| *score += weights.squares[kind][square ^ (56 * color)]);
            *score += weights.material[kind] * count(pieces);
            danger += weights.danger[kind] * count(pieces & FAR_HALF[color]);
            phase += PHASE[kind] * count(pieces);
        }
        *score += N::Pair::new(danger.at_least(0) * danger / 256, 0);
    }
    (sides[0] - sides[1]).taper(phase.min(24), 24)
}

#[inline(never)]
fn by_hand(weights: &Packed, board: &Board) -> i32 {
    let (mut sides, mut phase) = ([0; 2], 0);
    for (color, score) in sides.iter_mut().enumerate() {
        let mut danger = 0;
        for (kind, &pieces) in board[color].iter().enumerate() {
            for_squares(pieces, |square| *score += weights.squares[kind][square ^ (56 * color)]);
            *score += weights.material[kind] * count(pieces);
            danger += weights.danger[kind] * count(pieces & FAR_HALF[color]);
            phase += PHASE[kind] * count(pieces);
        }
        *score += danger.max(0) * danger / 256;
    }
    let (score, phase) = (sides[0] - sides[1], phase.min(24));
    (i32::from(score as i16) * phase + ((score + 0x8000) >> 16) * (24 - phase)) / 24
}

#[inline]
fn for_squares(mut pieces: u64, mut visit: impl FnMut(usize)) {
    while pieces != 0 {
        visit(pieces.trailing_zeros() as usize);
        pieces &= pieces - 1;
    }
}

fn count(pieces: u64) -> i32 {
    pieces.count_ones() as i32
}

pub fn play(with: Settings) -> Result<Measurement> {
    let rt = super::cpu_runtime(1)?;
    let board = |position: Position| {
        let mut board = Board::default();
        for (square, color, piece) in position.pieces() {
            board[color as usize][piece as usize] |= square.bitboard().0;
        }
        board
    };
    let boards = Vec::from_iter(super::read(&rt, with)?.into_iter().map(board));
    let weights = Weights::filled::<i32>(&mut Random(fastrand::Rng::with_seed(0)));
    let pack = |score: Score| (score.eg() << 16) + score.mg();
    let packed = Packed {
        squares: weights.squares.map(|table| table.map(pack)),
        material: weights.material.map(pack),
        danger: weights.danger,
    };
    if boards.iter().any(|board| generic(&weights, board) != by_hand(&packed, board)) {
        return Err("the evaluation is not the baseline's".into());
    }
    let all = || boards.iter().cycle().take(super::MILLION);
    let ours = || Ok(black_box(all().fold(0, |xor, board| xor ^ generic(&weights, board))));
    let theirs = || Ok(black_box(all().fold(0, |xor, board| xor ^ by_hand(&packed, board))));
    compare_pairs(&rt, with.effort, || Ok(timed(ours)?.1), || Ok(timed(theirs)?.1))
}
