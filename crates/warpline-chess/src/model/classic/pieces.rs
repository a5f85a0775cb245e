//! Mobility, threats and rook files, outposts and bishops.

use cozy_chess::{BitBoard, Piece, get_bishop_moves, get_knight_moves, get_rook_moves};
use warpline_fit::{Mode, Pairs, Parameters, Result};

use super::Score;
use super::side::{Side, file_fill, south_fill};

/// Ranks 4 to 6.
const OUTPOSTS: BitBoard = BitBoard(0x0000_ffff_ff00_0000);
/// What can be threatened: all but the king.
const VICTIMS: usize = 5;

#[derive(Clone, Copy, Debug)]
pub struct Pieces {
    /// From the knight to the queen.
    mobility: [Pairs; 4],
    threats: Pairs,
    rook_file: Pairs,
    outpost: Pairs,
    bishop_pawns: Pairs,
    bishop_pair: Pairs,
    tempo: Pairs,
}

impl Pieces {
    pub fn declare(parameters: &mut Parameters) -> Result<Self> {
        let mut mobility = |name, most: usize, gain: f64| {
            let usual = (most as f64 / 2.0).sqrt();
            let start = |moves| [(gain * ((moves as f64).sqrt() - usual)).round(); 2];
            parameters.pairs("mobility", name, &[most + 1], start)
        };
        let mobility = [
            mobility("knight_mobility", 8, 20.0)?,
            mobility("bishop_mobility", 13, 22.0)?,
            mobility("rook_mobility", 14, 16.0)?,
            mobility("queen_mobility", 27, 12.0)?,
        ];
        let mut pairs =
            |name, shape: &[usize], start| parameters.pairs("pieces", name, shape, start);
        type Start = fn(usize) -> [f64; 2];
        Ok(Self {
            mobility,
            threats: pairs("threats", &[2, 6, VICTIMS], default_threat as Start)?,
            rook_file: pairs("rook_file", &[2, 8], |at| [[30.0, 5.0], [12.0, 8.0]][at / 8])?,
            outpost: pairs("outpost", &[2], |_| [25.0, 10.0])?,
            bishop_pawns: pairs("bishop_pawns", &[], |_| [-3.0, -5.0])?,
            bishop_pair: pairs("bishop_pair", &[], |_| [25.0, 50.0])?,
            tempo: pairs("tempo", &[], |_| [15.0, 10.0])?,
        })
    }

    /// Scores each piece's moves to squares that no pawn attacks, and records its attacks.
    #[inline(always)]
    pub fn score_mobility<M: Mode>(&self, score: &mut Score<'_, M>, us: &mut Side, them: &Side) {
        let (occupied, open) = (us.all | them.all, !(us.all | them.attacks(Piece::Pawn)));
        let non_pawns = [Piece::Knight, Piece::Bishop, Piece::Rook, Piece::Queen];
        for (piece, table) in non_pawns.into_iter().zip(self.mobility) {
            for square in us.of(piece) {
                let attacks = match piece {
                    Piece::Knight => get_knight_moves(square),
                    Piece::Bishop => get_bishop_moves(square, occupied),
                    Piece::Rook => get_rook_moves(square, occupied),
                    _ => get_bishop_moves(square, occupied) | get_rook_moves(square, occupied),
                };
                us.add_attacks(piece, attacks);
                score.add(table, (attacks & open).len() as usize);
            }
        }
    }

    #[inline(always)]
    pub fn score_tempo<M: Mode>(&self, score: &mut Score<'_, M>) {
        score.add(self.tempo, 0);
    }

    /// All attacks must have been added.
    #[inline(always)]
    pub fn score_threats_and_placement<M: Mode>(
        &self,
        score: &mut Score<'_, M>,
        us: &Side,
        them: &Side,
    ) {
        // A defended pawn is not worth a term.
        let targets = them.non_pawns() | (them.pawns() - them.attacked);
        for attacker in Piece::ALL {
            for square in us.attacks(attacker) & targets {
                let victim =
                    (1..VICTIMS).map(|at| at * usize::from(them.of(Piece::index(at)).has(square)));
                let row = 6 * usize::from(them.attacked.has(square)) + attacker as usize;
                score.add(self.threats, VICTIMS * row + victim.sum::<usize>());
            }
        }

        let half_open = file_fill(them.pawns());
        for rook in us.of(Piece::Rook) - file_fill(us.pawns()) {
            score.add(self.rook_file, 8 * usize::from(half_open.has(rook)) + rook.file() as usize);
        }

        let outposts = (OUTPOSTS & us.attacks(Piece::Pawn)) - south_fill(them.attacks(Piece::Pawn));
        let bishops = us.of(Piece::Bishop);
        score.add_many(self.outpost, 0, (us.of(Piece::Knight) & outposts).len());
        score.add_many(self.outpost, 1, (bishops & outposts).len());

        let shades = [BitBoard::LIGHT_SQUARES, BitBoard::DARK_SQUARES];
        let [light, dark] = shades.map(|shade| u32::from(!bishops.is_disjoint(shade)));
        let [on_light, on_dark] = shades.map(|shade| (us.pawns() & shade).len());
        score.add_many(self.bishop_pawns, 0, light * on_light + dark * on_dark);
        score.add_many(self.bishop_pair, 0, light * dark);
    }
}

/// A threat counts if its victim hangs, or is worth more than the attacker.
fn default_threat(index: usize) -> [f64; 2] {
    const CLASS: [u8; 6] = [0, 1, 1, 2, 3, 4];
    let (is_defended, attacker, victim) =
        (index >= 6 * VICTIMS, index / VICTIMS % 6, index % VICTIMS);
    let gain = if CLASS[victim] > CLASS[attacker] { 35.0 } else { 0.0 };
    [gain + if is_defended { 0.0 } else { 15.0 }; 2]
}
