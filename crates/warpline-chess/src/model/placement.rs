//! Material, squares and the phase, which both models have.

use cozy_chess::{Piece, Square};
use warpline_fit::{Mode, Pair, Pairs, Parameters, Result, Weights};

const MATERIAL: [[f64; 2]; 5] =
    [[85.0, 110.0], [320.0, 300.0], [335.0, 320.0], [460.0, 540.0], [980.0, 1000.0]];
const PHASE: [u32; 6] = [0, 1, 1, 2, 4, 0];
const FULL_PHASE: u32 = 24;

#[derive(Clone, Copy, Debug)]
pub struct Placement {
    material: Pairs,
    squares: Pairs,
}

impl Placement {
    pub fn declare(parameters: &mut Parameters) -> Result<Self> {
        let square = |index| default_square(Piece::index(index / 64), Square::index(index % 64));
        Ok(Self {
            material: parameters.pairs("placement", "material", &[5], |piece| MATERIAL[piece])?,
            squares: parameters.pairs("placement", "squares", &[6, 64], square)?,
        })
    }

    /// For a square as its piece's owner sees it.
    #[inline(always)]
    pub fn square<M: Mode>(self, weights: Weights<'_, M>, piece: Piece, square: Square) -> Pair<M> {
        weights.pair(self.squares, 64 * piece as usize + square as usize)
    }

    /// Adds White's lead in material to `sum`.
    #[inline(always)]
    pub fn add_material<M: Mode>(
        self,
        sum: &mut Pair<M>,
        weights: Weights<'_, M>,
        counts: &PieceCounts,
    ) {
        for piece in 0..MATERIAL.len() {
            let lead = f64::from(counts.0[0][piece]) - f64::from(counts.0[1][piece]);
            if lead != 0.0 {
                *sum += weights.pair(self.material, piece) * lead;
            }
        }
    }
}

/// How many each colour has of each piece.
#[derive(Default)]
pub struct PieceCounts(pub [[u32; 6]; 2]);

impl PieceCounts {
    /// From 0 with only pawns to 1 with all the pieces.
    #[inline]
    pub fn phase(&self) -> f64 {
        let share = |piece: usize| PHASE[piece] * (self.0[0][piece] + self.0[1][piece]);
        f64::from((0..PHASE.len()).map(share).sum::<u32>().min(FULL_PHASE)) / f64::from(FULL_PHASE)
    }
}

/// Pawns like to advance, pieces like the centre, and the king stays at home until the endgame.
fn default_square(piece: Piece, square: Square) -> [f64; 2] {
    let inward = |line: usize| line.min(7 - line) as f64 - 1.5;
    let (rank, file) = (square.rank() as usize, inward(square.file() as usize));
    let (centre, advance) = (file + inward(rank), rank as f64 - 1.0);
    match piece {
        Piece::Pawn if rank == 0 || rank == 7 => [0.0; 2],
        Piece::Pawn => [2.0 * advance.powi(2) + 4.0 * file, 4.0 * advance.powi(2)],
        Piece::Knight => [12.0 * centre, 10.0 * centre],
        Piece::Bishop => [6.0 * centre, 5.0 * centre],
        Piece::Rook => [4.0 * file + 3.0 * advance, 2.0 * advance],
        Piece::Queen => [2.0 * centre, 8.0 * centre],
        Piece::King => [-10.0 * file - 15.0 * advance.min(3.0), 12.0 * centre],
    }
}
