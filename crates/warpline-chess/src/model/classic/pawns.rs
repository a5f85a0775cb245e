//! Pawn structure and passed pawns.

use cozy_chess::{Piece, Square};
use warpline_fit::{Mode, Pairs, Parameters, Result};

use super::Score;
use super::side::{Side, east_and_west, file_fill, north_fill, south, south_fill};

#[derive(Clone, Copy, Debug)]
pub struct Pawns {
    isolated: Pairs,
    doubled: Pairs,
    backward: Pairs,
    supported: Pairs,
    phalanx: Pairs,
    passed: Pairs,
    blocked: Pairs,
    kings: Pairs,
}

impl Pawns {
    pub fn declare(parameters: &mut Parameters) -> Result<Self> {
        // Grows with the square of the distance from the second rank.
        let rising = |rank: usize, by: [f64; 2]| {
            by.map(|by| if rank == 7 { 0.0 } else { by * rank.saturating_sub(1).pow(2) as f64 })
        };
        let king_distance =
            |index: usize| [0.0, [-6.0, 10.0][index / 8] * ((index % 8) as f64 - 3.0)];
        let (group, p) = ("pawns", parameters);
        Ok(Self {
            isolated: p.pairs(group, "isolated", &[8], |_| [-8.0, -10.0])?,
            doubled: p.pairs(group, "doubled", &[8], |_| [-8.0, -18.0])?,
            backward: p.pairs(group, "backward", &[8], |_| [-6.0, -8.0])?,
            supported: p.pairs(group, "supported", &[8], |_| [10.0, 8.0])?,
            phalanx: p.pairs(group, "phalanx", &[8], |rank| rising(rank, [3.0, 3.0]))?,
            passed: p.pairs("passers", "passed", &[64], |square| rising(square / 8, [1.0, 3.0]))?,
            blocked: p
                .pairs("passers", "passed_blocked", &[8], |rank| rising(rank, [-1.0, -2.0]))?,
            kings: p.pairs("passers", "passed_kings", &[2, 8], king_distance)?,
        })
    }

    #[inline(always)]
    pub fn score<M: Mode>(&self, score: &mut Score<'_, M>, us: &Side, them: &Side) {
        let (pawns, guarded) = (us.pawns(), them.attacks(Piece::Pawn));
        let (neighbours, behind_own) = (east_and_west(pawns), south_fill(south(pawns)));
        let isolated = pawns - file_fill(neighbours);
        for (table, pawns) in [(self.isolated, isolated), (self.doubled, pawns & behind_own)] {
            pawns.into_iter().for_each(|pawn| score.add(table, pawn.file() as usize));
        }
        for (table, pawns) in [
            (self.backward, (pawns & south(guarded)) - north_fill(neighbours) - isolated),
            (self.supported, pawns & us.attacks(Piece::Pawn)),
            (self.phalanx, pawns & neighbours),
        ] {
            pawns.into_iter().for_each(|pawn| score.add(table, pawn.rank() as usize));
        }

        let blocked = south(us.all | them.all);
        for pawn in pawns - south_fill(south(them.pawns()) | guarded) - behind_own {
            score.add(self.passed, pawn as usize);
            score.add_many(self.blocked, pawn.rank() as usize, blocked.has(pawn).into());
            if pawn >= Square::A4 {
                score.add(self.kings, distance(pawn, us.king()));
                score.add(self.kings, 8 + distance(pawn, them.king()));
            }
        }
    }
}

/// In a king's moves.
#[inline]
fn distance(from: Square, to: Square) -> usize {
    let files = (from.file() as usize).abs_diff(to.file() as usize);
    files.max((from.rank() as usize).abs_diff(to.rank() as usize))
}
