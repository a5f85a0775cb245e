//! Endgames that are harder to win than their score says.

use cozy_chess::{BitBoard, Piece};
use warpline_fit::{Mode, Parameters, Real, Result, Scalars, Weights};

use super::side::Side;

const FULL_SCALE: f64 = 128.0;
/// With this many pawns, their number does not scale the score.
const ENOUGH_PAWNS: usize = 5;

/// The endgame score is multiplied by `max(0, 1 + sum / 128)`, where the sum is that of the side
/// that it favours. So weights of zero leave it as it is.
#[derive(Clone, Copy, Debug)]
pub struct Scaling {
    pawns: Scalars,
    bare: Scalars,
    bishops: Scalars,
}

impl Scaling {
    pub fn declare(parameters: &mut Parameters) -> Result<Self> {
        let (group, p) = ("scaling", parameters);
        let missing = |pawns| -5.0 * (ENOUGH_PAWNS - pawns) as f64;
        let scaling = Self {
            pawns: p.scalars(group, "scale_pawns", &[ENOUGH_PAWNS], missing)?,
            bare: p.scalars(group, "scale_bare", &[], |_| -100.0)?,
            bishops: p.scalars(group, "scale_bishops", &[2], |others| [-50.0, -15.0][others])?,
        };
        // Below this bound the scale is clamped at 0, where a term has no gradient and could not
        // recover.
        p.bound(group, 1.0 - FULL_SCALE..=FULL_SCALE)?;
        Ok(scaling)
    }

    /// `sides` are White's and Black's view of itself and of the other.
    #[inline(always)]
    pub fn apply<M: Mode>(
        &self,
        weights: Weights<'_, M>,
        endgame: Real<M>,
        sides: [(&Side, &Side); 2],
    ) -> Real<M> {
        let [white, black] = sides.map(|(us, them)| self.sum(weights, us, them) / FULL_SCALE);
        endgame * (endgame.select(white, black) + 1.0).max(0.0)
    }

    #[inline(always)]
    fn sum<M: Mode>(&self, weights: Weights<'_, M>, us: &Side, them: &Side) -> Real<M> {
        let (mut sum, pawns) = (Real::ZERO, us.pawns().len() as usize);
        if pawns == 0 && non_pawn_material(us) < non_pawn_material(them) + 4 {
            return sum + weights.scalar(self.bare, 0);
        }
        if pawns < ENOUGH_PAWNS {
            sum += weights.scalar(self.pawns, pawns);
        }
        let (ours, theirs) = (us.of(Piece::Bishop), them.of(Piece::Bishop));
        let on_light = ((ours | theirs) & BitBoard::LIGHT_SQUARES).len();
        if (ours.len(), theirs.len(), on_light) == (1, 1, 1) {
            let has_others = us.non_pawns() | them.non_pawns() != ours | theirs;
            sum += weights.scalar(self.bishops, has_others.into());
        }
        sum
    }
}

/// The value of the knights, bishops, rooks and queens, in pawns.
#[inline]
fn non_pawn_material(board: &Side) -> u32 {
    3 * board.non_pawns().len() + 2 * board.of(Piece::Rook).len() + 6 * board.of(Piece::Queen).len()
}
