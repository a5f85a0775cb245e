//! King safety: the pawns in front of it, and the attack on it.

use cozy_chess::{BitBoard, Piece, get_bishop_moves, get_knight_moves, get_rook_moves};
use warpline_fit::{Mode, Pair, Pairs, Parameters, Real, Result, Scalars, Weights};

use super::Score;
use super::side::{Side, east_and_west, north, north_fill};

/// The danger that takes the sigmoid from a half to 0.73.
const DANGER_UNIT: f64 = 100.0;

#[derive(Clone, Copy, Debug)]
pub struct Shelter(Pairs);

impl Shelter {
    pub fn declare(parameters: &mut Parameters) -> Result<Self> {
        let start = |index: usize| [[-20.0, 15.0, 8.0].get(index % 8).map_or(0.0, |&mg| mg), 0.0];
        parameters.pairs("king", "shelter", &[8, 8], start).map(Self)
    }

    /// Scores the king's file and those beside it by the rank of the nearest pawn that is not behind
    /// the king, or 0 without one.
    #[inline(always)]
    pub fn score<M: Mode>(self, score: &mut Score<'_, M>, us: &Side, them: &Side) {
        if (them.of(Piece::Queen) | them.of(Piece::Rook)).is_empty() {
            return;
        }
        for square in us.of(Piece::King) | east_and_west(us.of(Piece::King)) {
            let pawn = (us.pawns() & north_fill(square.bitboard())).next_square();
            score.add(self.0, 8 * square.file() as usize + pawn.map_or(0, |at| at.rank() as usize));
        }
    }
}

/// A king costs its side `danger_cost × sigmoid(danger / 100)`.
#[derive(Clone, Copy, Debug)]
pub struct Danger {
    cost: Pairs,
    base: Scalars,
    attacks: Scalars,
    checks: Scalars,
    weak: Scalars,
}

impl Danger {
    pub fn declare(parameters: &mut Parameters) -> Result<Self> {
        let (group, p) = ("danger", parameters);
        let danger = Self {
            cost: p.pairs(group, "danger_cost", &[], |_| [500.0, 50.0])?,
            base: p.scalars(group, "danger_base", &[2], |queen| [-400.0, -300.0][queen])?,
            attacks: p.scalars(group, "danger_attacks", &[4], |_| 15.0)?,
            checks: p.scalars(group, "danger_checks", &[4], |_| 60.0)?,
            weak: p.scalars(group, "danger_weak", &[], |_| 15.0)?,
        };
        // With no cost the danger has no gradient, and with no danger the cost has none.
        p.bound("danger_cost.mg", 100.0..=2000.0)?;
        Ok(danger)
    }

    /// For White, given each side's view of itself and of the other.
    #[inline(always)]
    pub fn score<M: Mode>(&self, weights: Weights<'_, M>, sides: [(&Side, &Side); 2]) -> Pair<M> {
        let [white, black] = sides.map(|(us, them)| self.against(weights, us, them));
        weights.pair(self.cost, 0) * (black - white)
    }

    /// From 0 to 1.
    #[inline(always)]
    fn against<M: Mode>(&self, weights: Weights<'_, M>, us: &Side, them: &Side) -> Real<M> {
        let has_queen = !them.of(Piece::Queen).is_empty();
        let mut danger = Real::ZERO + weights.scalar(self.base, has_queen.into());
        let mut add = |table, index, squares: BitBoard| {
            if !squares.is_empty() {
                danger += weights.scalar(table, index) * f64::from(squares.len());
            }
        };

        let (king, occupied, ring) = (us.king(), us.all | them.all, us.attacks(Piece::King));
        let (zone, safe) = (ring | north(ring), !(us.attacked | them.all));
        let (diagonals, lines) = (get_bishop_moves(king, occupied), get_rook_moves(king, occupied));
        let checks = [get_knight_moves(king), diagonals, lines, diagonals | lines];
        let mut weak = ring & them.attacked;
        for (index, checks) in checks.into_iter().enumerate() {
            let piece = Piece::index(index + 1);
            add(self.attacks, index, them.attacks(piece) & zone);
            add(self.checks, index, them.attacks(piece) & checks & safe);
            weak -= us.attacks(piece);
        }
        add(self.weak, 0, weak - us.attacks(Piece::Pawn));
        (danger / DANGER_UNIT).sigmoid()
    }
}
