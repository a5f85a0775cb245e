//! The work of one task: from a chunk of PGN to positions, with their scores as they were written.

use std::ops::Range;

use cozy_chess::{Board, Color};

use super::pgn::{Game, Games, Line, Names, SERIES, Score};
use super::viewpoint::Series;
use super::{Extraction, GameCounts, GameFlaw, filter};
use crate::labels::WIN;
use crate::read::{count_lines, excerpt, lines, pack, quiet};

/// What a chunk yields. Its offsets count from the start of the chunk.
#[derive(Default)]
pub struct ParsedChunk {
    /// The FEN and the result of each entry.
    pub text: Vec<u8>,
    pub entries: Vec<Entry>,
    /// The games that the entries are from.
    pub games: Vec<Finished>,
    pub counts: GameCounts,
    /// The comments that look like scores and were not read, and the first of them.
    pub unread: u64,
    pub first_unread: Option<String>,
    /// The first flaw, with the lines and the games before it.
    pub first_flaw: Option<(u64, u64, GameFlaw)>,
    /// The end of the chunk, from the start of a game that goes on in the next.
    pub rest: Vec<u8>,
    /// The lines that end before that.
    pub lines: u64,
}

/// The centipawns that follow one move, in each series.
pub type Scores = [Option<i16>; SERIES];

/// A position that is written unless its score, or its game's last, rules it out.
pub struct Entry {
    pub hash: u64,
    pub text: Range<u32>,
    pub mover: Color,
    /// The scores of the move that led to it, and of the move that was made in it.
    pub scores: [Scores; 2],
}

pub struct Finished {
    pub entries: Range<usize>,
    pub result: u16,
    pub series: [Option<Series>; SERIES],
    /// The scores of the last move and of the one before, unless the game ends in mate.
    pub last: [Option<(Scores, Color)>; 2],
}

impl ParsedChunk {
    /// `pgn` is whole lines, and starts between games. `is_last` says if the file ends with it.
    pub fn of(settings: &Extraction, pgn: &[u8], is_last: bool) -> Self {
        let (mut parsed, mut games) = (Self::default(), Games::new(pgn, is_last));
        while let Some(game) = games.next_game() {
            let counts = &mut parsed.counts;
            match game {
                Game::Finished { is_forfeit: true, .. } if !settings.keep_forfeits => {
                    counts.forfeits += 1;
                }
                Game::Finished { result, is_forfeit, names } => {
                    counts.games += 1;
                    games.line.drop_stray_numbers();
                    parsed.add_game(settings, &games.line, names, (result, is_forfeit));
                }
                Game::NoResult => counts.no_result += 1,
                Game::Variant => counts.variants += 1,
                Game::CutOff => counts.cut_off += 1,
                Game::Bad(at, flaw) => {
                    let place = || (line_ends(&pgn[..at]), counts.all(), flaw);
                    parsed.first_flaw.get_or_insert_with(place);
                    counts.skipped += 1;
                }
            }
        }
        let (done, rest) = pgn.split_at(games.unfinished.unwrap_or(pgn.len()));
        Self { rest: rest.into(), lines: line_ends(done), ..parsed }
    }

    pub fn series(&self) -> impl Iterator<Item = &Series> {
        self.games.iter().flat_map(|game| game.series.iter().flatten())
    }

    fn add_game(
        &mut self,
        settings: &Extraction,
        line: &Line,
        names: Names,
        (result, is_forfeit): (u16, bool),
    ) {
        for comment in line.unread() {
            self.unread += 1;
            self.first_unread
                .get_or_insert_with(|| excerpt(&Vec::from_iter(lines(comment)).join(&b' ')));
        }
        let (mut wanted, start) = (filter::candidates(settings, line), self.entries.len());
        let mut series = [None; SERIES];
        if line.has_scores {
            let earned = (!is_forfeit).then_some(result);
            series = std::array::from_fn(|index| Series::of(line, index, names, earned));
        } else {
            // No score can rule a position out, so the others need no FEN.
            filter::subsample(settings, &mut wanted);
        }
        wanted.into_iter().for_each(|index| self.add_entry(line, index, result));
        let mut plies =
            line.plies.iter().rev().take(if quiet::is_mate(&line.board) { 0 } else { 2 });
        let mut next =
            || plies.next().map(|ply| (centipawns(ply.scores), ply.board.side_to_move()));
        let last = [next(), next()];
        self.games.push(Finished { entries: start..self.entries.len(), result, series, last });
    }

    /// Writes `FEN [result]`. That form is unambiguous line by line, so scored and unscored lines
    /// can be mixed, and a whole number is never taken for pawns.
    fn add_entry(&mut self, line: &Line, index: usize, result: u16) {
        let (ply, start) = (&line.plies[index], self.text.len() as u32);
        let board = without_impossible_en_passant(&ply.board);
        self.text.extend_from_slice(pack(&board).fen().as_bytes());
        self.text
            .extend_from_slice([b" [0.0]", b" [0.5]", b" [1.0]"][usize::from(result / (WIN / 2))]);
        let before = index.checked_sub(1).map_or(line.initial, |index| line.plies[index].scores);
        self.entries.push(Entry {
            hash: board.hash(),
            text: start..self.text.len() as u32,
            mover: board.side_to_move(),
            scores: [before, ply.scores].map(centipawns),
        });
    }
}

fn centipawns(scores: [Option<Score>; SERIES]) -> Scores {
    scores.map(|score| score.map(|score| score.centipawns))
}

/// Clears an en passant square on which no capture is legal, so that equal positions hash alike.
fn without_impossible_en_passant(board: &Board) -> Board {
    let is_impossible = board.en_passant().is_some() && !quiet::can_take_en_passant(board);
    // Two null moves clear it, and change nothing else.
    let passed = is_impossible.then(|| board.null_move()?.null_move()).flatten();
    passed.unwrap_or_else(|| board.clone())
}

fn line_ends(text: &[u8]) -> u64 {
    let is_open = !matches!(text, [] | [.., b'\n' | b'\r']);
    count_lines(text) - u64::from(is_open)
}
