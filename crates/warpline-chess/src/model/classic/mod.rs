//! A hand-crafted evaluation of the usual kind.
//!
//! Each side is scored on a board that is flipped to its point of view, and the mover first. So a
//! position and its mirror image take the same steps, and their scores differ only in sign.

mod king;
mod pawns;
mod pieces;
mod scaling;
mod side;

use cozy_chess::Color;
use warpline_fit::{Mode, Model, Pair, Pairs, Parameters, Real, Result, Weights};

use self::king::{Danger, Shelter};
use self::pawns::Pawns;
use self::pieces::Pieces;
use self::scaling::Scaling;
use self::side::Side;
use super::placement::{PieceCounts, Placement};
use super::{LAYOUT, VALID_TABLES};
use crate::{Position, Schema};

/// A tapered evaluation with material, squares, mobility, threats, pawn structure, passed pawns,
/// king safety through a sigmoid, and an endgame that is scaled for the side that stands better.
///
/// ```
/// use warpline_chess::Classic;
/// use warpline_fit::{Model, predict};
///
/// let model = Classic::new();
/// let score = |line: &str| predict(&model, model.parameters().values(), &line.parse().unwrap());
/// let white = score("4k3/P7/8/8/8/8/8/4K3 w - - 0 1 [1.0]")?;
/// assert_eq!(score("4k3/8/8/8/8/8/p7/4K3 b - - 0 1 [0.0]")?, -white);
/// # Ok::<(), warpline_fit::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Classic {
    parameters: Parameters,
    placement: Placement,
    pieces: Pieces,
    pawns: Pawns,
    shelter: Shelter,
    danger: Danger,
    scaling: Scaling,
}

impl Classic {
    /// The model, with rough values as its defaults.
    pub fn new() -> Self {
        Self::declare(Parameters::new()).expect(VALID_TABLES)
    }

    /// For reading and writing its weights.
    pub fn schema(&self) -> Schema {
        Schema::new("classic", &self.parameters).note(LAYOUT)
    }

    /// Pairs come before scalars, so that each starts at an even index.
    fn declare(mut parameters: Parameters) -> Result<Self> {
        Ok(Self {
            placement: Placement::declare(&mut parameters)?,
            pieces: Pieces::declare(&mut parameters)?,
            pawns: Pawns::declare(&mut parameters)?,
            shelter: Shelter::declare(&mut parameters)?,
            danger: Danger::declare(&mut parameters)?,
            scaling: Scaling::declare(&mut parameters)?,
            parameters,
        })
    }
}

impl Default for Classic {
    fn default() -> Self {
        Self::new()
    }
}

impl Model for Classic {
    type Sample = Position;

    fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    fn predict<M: Mode>(&self, weights: Weights<'_, M>, position: &Position) -> Real<M> {
        let (mut boards, mover) = (Side::both(position), position.side_to_move());
        let counts = PieceCounts(boards.each_ref().map(Side::counts));
        let mut score = Score { weights, sum: Pair::ZERO, sign: 1.0 };
        self.placement.add_material(&mut score.sum, weights, &counts);
        for color in [mover, !mover] {
            let (them, us) = (boards[!color as usize].flipped(), &mut boards[color as usize]);
            score.side(color);
            for (piece, square) in us.pieces() {
                score.sum += self.placement.square(weights, piece, square) * score.sign;
            }
            self.pieces.score_mobility(&mut score, us, &them);
        }

        let flipped = boards.each_ref().map(Side::flipped);
        let view = |color: Color| (&boards[color as usize], &flipped[!color as usize]);
        self.pieces.score_tempo(score.side(mover));
        for color in [mover, !mover] {
            let (us, them) = view(color);
            self.pieces.score_threats_and_placement(score.side(color), us, them);
            self.pawns.score(&mut score, us, them);
            self.shelter.score(&mut score, us, them);
        }

        let sides = Color::ALL.map(view);
        let sum = score.sum + self.danger.score(weights, sides);
        Pair::new(sum.mg(), self.scaling.apply(weights, sum.eg(), sides)).blend(counts.phase())
    }
}

/// The sum of the linear terms, for White.
struct Score<'a, M: Mode> {
    weights: Weights<'a, M>,
    sum: Pair<M>,
    sign: f64,
}

impl<M: Mode> Score<'_, M> {
    /// The terms that follow are this side's.
    #[inline(always)]
    fn side(&mut self, color: Color) -> &mut Self {
        self.sign = if color == Color::White { 1.0 } else { -1.0 };
        self
    }

    #[inline(always)]
    fn add(&mut self, table: Pairs, index: usize) {
        self.sum += self.weights.pair(table, index) * self.sign;
    }

    #[inline(always)]
    fn add_many(&mut self, table: Pairs, index: usize, count: u32) {
        if count > 0 {
            self.sum += self.weights.pair(table, index) * (self.sign * f64::from(count));
        }
    }
}
