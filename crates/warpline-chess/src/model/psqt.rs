//! Material and squares alone.

use cozy_chess::Color;
use warpline_fit::{Mode, Model, Pair, Parameters, Real, Weights};

use super::placement::{PieceCounts, Placement};
use super::{LAYOUT, VALID_TABLES};
use crate::{Position, Schema};

/// A tapered evaluation of 778 numbers: `material[5]` and `squares[6][64]`, each a pair for the
/// middlegame and the endgame.
///
/// ```
/// use warpline_chess::Psqt;
/// use warpline_fit::{Model, predict};
///
/// let (model, rook_up) = (Psqt::new(), "4k3/8/8/8/8/8/8/R3K3 w - - 0 1 [1.0]".parse()?);
/// assert!(predict(&model, model.parameters().values(), &rook_up)? > 400.0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Psqt {
    parameters: Parameters,
    placement: Placement,
}

impl Psqt {
    /// The model, with rough values as its defaults.
    pub fn new() -> Self {
        let mut parameters = Parameters::new();
        Self { placement: Placement::declare(&mut parameters).expect(VALID_TABLES), parameters }
    }

    /// For reading and writing its weights.
    pub fn schema(&self) -> Schema {
        Schema::new("psqt", &self.parameters).note(LAYOUT)
    }
}

impl Default for Psqt {
    fn default() -> Self {
        Self::new()
    }
}

impl Model for Psqt {
    type Sample = Position;

    fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    #[inline]
    fn predict<M: Mode>(&self, weights: Weights<'_, M>, position: &Position) -> Real<M> {
        let (mut sum, mut counts) = (Pair::ZERO, PieceCounts::default());
        for (square, color, piece) in position.pieces() {
            let sign = if color == Color::White { 1.0 } else { -1.0 };
            sum += self.placement.square(weights, piece, square.relative_to(color)) * sign;
            counts.0[color as usize][piece as usize] += 1;
        }
        self.placement.add_material(&mut sum, weights, &counts);
        sum.blend(counts.phase())
    }
}
