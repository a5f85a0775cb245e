//! What one game shows about its scores.

use std::cmp::Ordering;

use cozy_chess::{Board, Color, Piece};

use super::Signs;
use crate::games::pgn::{Line, Names, Notation, Ply};
use crate::labels::WIN;
use crate::position::{CLEAR_LEAD, PIECE_VALUES};

/// In centipawns. Two engines often both see themselves slightly ahead, seldom clearly, and hardly
/// ever by far.
const SLIGHT: i16 = 10;
const CLEAR: i16 = 100;
const FAR: i16 = 300;

#[derive(Clone, Copy, Default)]
pub struct Votes {
    pub yes: i32,
    pub no: i32,
}

impl Votes {
    pub fn count(self) -> i32 {
        self.yes + self.no
    }

    /// The answer that has at least `least` votes, and `odds` times those of the other.
    pub fn winner(self, least: i32, odds: i32) -> Option<bool> {
        let (many, few) = (self.yes.max(self.no), self.yes.min(self.no));
        (many >= least && many >= odds * few).then_some(self.yes > self.no)
    }
}

impl FromIterator<bool> for Votes {
    fn from_iter<I: IntoIterator<Item = bool>>(votes: I) -> Self {
        votes.into_iter().fold(Self::default(), |Self { yes, no }, vote| Self {
            yes: yes + i32::from(vote),
            no: no + i32::from(!vote),
        })
    }
}

/// The answers of one game, or of many. A game's scores are not independent, so it has one vote on
/// each question but the last.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    /// Does any score have a sign? Every game answers this.
    pub signed: Votes,
    /// Does the point of view alternate, going by clear scores?
    pub alternate: Votes,
    /// The same, going by slight ones.
    pub seem_to_alternate: Votes,
    /// Do the scores after White's moves oppose both the material and the result?
    pub inverted: Votes,
    /// Does the last of those agree with the result?
    pub predict_result: Votes,
    /// For each lasting jump of the score: is it against the side that has just moved? An analysis
    /// shows a blunder at that very move, and the players' searches show it at the reply.
    pub blunders: Votes,
}

impl Evidence {
    pub fn add(&mut self, other: &Self, times: i32) {
        for (sum, more) in [
            (&mut self.signed, other.signed),
            (&mut self.alternate, other.alternate),
            (&mut self.seem_to_alternate, other.seem_to_alternate),
            (&mut self.inverted, other.inverted),
            (&mut self.predict_result, other.predict_result),
            (&mut self.blunders, other.blunders),
        ] {
            *sum = Votes { yes: sum.yes + times * more.yes, no: sum.no + times * more.no };
        }
    }
}

/// One series of a game's scores: who wrote it, and what it shows.
#[derive(Clone, Copy)]
pub struct Series {
    pub(super) names: Names,
    pub(super) notation: Notation,
    pub(super) evidence: Evidence,
    /// Whether the point of view alternates, if the game leaves no doubt.
    pub(super) surely_alternates: Option<bool>,
    /// Whether that matters: if a score after a move of Black's is not 0.
    pub(super) has_blacks: bool,
}

impl Series {
    /// `None` if the game has no score in the series. `result` is `None` after a forfeit.
    pub fn of(line: &Line, series: usize, names: Names, result: Option<u16>) -> Option<Self> {
        let all = || {
            let plies = line.plies.iter().map(|ply| ply.scores[series]);
            plies.chain([line.initial[series]]).flatten()
        };
        // A mate is spelt alike in several notations.
        let notation = all().min_by_key(|score| score.centipawns.abs())?.notation;
        let game = Scored { plies: &line.plies, series, result };
        let [slight, clear, far] = [SLIGHT, CLEAR, FAR].map(|least| game.sign_changes(least));
        let [white, black] = Color::ALL.map(|mover| game.agreement(mover));
        let alternates = clear.winner(3, 4).or_else(|| {
            let follows = black.unopposed()?;
            Some(follows != white.unopposed().unwrap_or(true))
        });
        let evidence = Evidence {
            signed: Votes::from_iter([all().any(|score| score.is_signed)]),
            alternate: Votes::from_iter(alternates),
            seem_to_alternate: Votes::from_iter(slight.winner(2, 4)),
            inverted: Votes::from_iter(white.unanimous().map(|follows| !follows)),
            predict_result: Votes::from_iter(white.result),
            blunders: alternates.map_or_else(Votes::default, |it| game.blunders(it)),
        };
        let surely_alternates = far.winner(3, 4).filter(|&it| Some(it) == alternates);
        let has_blacks = game.after_moves_of(Color::Black).any(|(_, score)| score != 0);
        Some(Self { names, notation, evidence, surely_alternates, has_blacks })
    }
}

/// Whether the scores after one side's moves, taken as White's, agree with the material and with
/// the result.
struct SignAgreement {
    material: Option<bool>,
    /// The same, going by the scores that are too far out to be compensation for a sacrifice.
    material_by_far: Option<bool>,
    result: Option<bool>,
}

impl SignAgreement {
    fn unanimous(&self) -> Option<bool> {
        self.material.filter(|_| self.material == self.result)
    }

    fn unopposed(&self) -> Option<bool> {
        let is_split = self.material.zip(self.result).is_some_and(|(one, other)| one != other);
        self.result.or(self.material_by_far).filter(|_| !is_split)
    }
}

struct Scored<'a> {
    plies: &'a [Ply<'a>],
    series: usize,
    result: Option<u16>,
}

impl Scored<'_> {
    fn score(&self, ply: &Ply) -> Option<i16> {
        ply.scores[self.series].map(|score| score.centipawns)
    }

    fn after_moves_of(&self, mover: Color) -> impl DoubleEndedIterator<Item = (&Board, i16)> {
        let plies = self.plies.iter().filter(move |ply| ply.board.side_to_move() == mover);
        plies.filter_map(|ply| Some((&ply.board, self.score(ply)?)))
    }

    /// For each two scores in a row that are this large: do their signs differ?
    fn sign_changes(&self, least: i16) -> Votes {
        let sign = |ply| self.score(ply).filter(|it| it.abs() >= least).map(i16::signum);
        self.plies.windows(2).filter_map(|two| Some(sign(&two[0])? != sign(&two[1])?)).collect()
    }

    fn agreement(&self, mover: Color) -> SignAgreement {
        let material = |least| {
            let large = self.after_moves_of(mover).filter(|(_, score)| score.abs() >= least);
            let leads = large.map(|(board, score)| (lead(board), score));
            let leads = leads.filter(|(lead, _)| lead.abs() >= CLEAR_LEAD);
            Votes::from_iter(leads.map(|(lead, score)| (lead > 0) == (score > 0))).winner(2, 4)
        };
        let last = self.after_moves_of(mover).next_back().filter(|(_, score)| score.abs() >= CLEAR);
        let result = last.and_then(|(_, score)| match self.result?.cmp(&(WIN / 2)) {
            Ordering::Equal => None,
            order => Some(order.is_gt() == (score > 0)),
        });
        SignAgreement { material: material(CLEAR), material_by_far: material(FAR), result }
    }

    /// As if the scores were not inverted.
    fn blunders(&self, alternate: bool) -> Votes {
        let signs = Signs { alternate, are_inverted: false };
        let for_white = |ply: &Ply| {
            let score = signs.for_white(self.score(ply)?, ply.board.side_to_move());
            Some(score.clamp(-2 * FAR, 2 * FAR))
        };
        let vote = |plies: &[Ply]| {
            let (before, after) = (for_white(&plies[1])?, for_white(&plies[2])?);
            let jump = Some(after - before).filter(|jump| jump.abs() >= 2 * CLEAR)?;
            let drift =
                (before - for_white(&plies[0])?).abs() + (after - for_white(&plies[3])?).abs();
            // A score without a search jumps at a capture, which is no blunder.
            let is_lasting =
                2 * drift < jump.abs() && lead(&plies[1].board) == lead(&plies[3].board);
            is_lasting.then(|| (jump < 0) == (plies[2].board.side_to_move() == Color::White))
        };
        self.plies.windows(4).filter_map(vote).collect()
    }
}

/// White's lead in material, in pawns.
fn lead(board: &Board) -> i32 {
    let count = |color, piece| board.colored_pieces(color, piece).len() as i32;
    let lead = |piece| count(Color::White, piece) - count(Color::Black, piece);
    Piece::ALL.into_iter().map(|piece| PIECE_VALUES[piece as usize] * lead(piece)).sum()
}
