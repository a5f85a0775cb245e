//! Just enough of a board for the evaluation.

use std::str::FromStr;
use std::{error, fmt, iter};

pub const WHITE: usize = 0;
pub const PAWN: usize = 0;
pub const KNIGHT: usize = 1;
pub const BISHOP: usize = 2;
pub const ROOK: usize = 3;
pub const QUEEN: usize = 4;
pub const KING: usize = 5;

const FILE_A: u64 = 0x0101_0101_0101_0101;
const FILE_H: u64 = FILE_A << 7;

/// Sets of squares, in which bit 0 is a8.
pub struct Board {
    /// By colour and kind.
    pub(crate) pieces: [[u64; 6]; 2],
    pub(crate) colors: [u64; 2],
    pub(crate) mover: usize,
}

/// A text that is no FEN.
#[derive(Debug)]
pub struct BadFen;

impl fmt::Display for BadFen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("expected 64 squares and the side to move")
    }
}

impl error::Error for BadFen {}

impl FromStr for Board {
    type Err = BadFen;

    fn from_str(fen: &str) -> Result<Self, BadFen> {
        let (placement, rest) = fen.split_once(' ').ok_or(BadFen)?;
        let mover = ['w', 'b'].iter().position(|&side| rest.starts_with(side)).ok_or(BadFen)?;
        let mut board = Self { pieces: [[0; 6]; 2], colors: [0; 2], mover };
        let mut square = 0;
        for letter in placement.chars().filter(|&letter| letter != '/') {
            if let Some(empty) = letter.to_digit(10) {
                square += empty;
                continue;
            }
            let piece = "PNBRQKpnbrqk".find(letter).ok_or(BadFen)?;
            let bit = 1u64.checked_shl(square).ok_or(BadFen)?;
            board.pieces[piece / 6][piece % 6] |= bit;
            board.colors[piece / 6] |= bit;
            square += 1;
        }
        if square == 64 { Ok(board) } else { Err(BadFen) }
    }
}

impl Board {
    /// 24 at the start of a game, and 0 with only kings and pawns.
    pub(crate) fn phase(&self) -> i32 {
        let all = |kind: usize| count(self.pieces[0][kind] | self.pieces[1][kind]);
        (all(KNIGHT) + all(BISHOP) + 2 * all(ROOK) + 4 * all(QUEEN)).min(24)
    }

    /// Where a knight, a bishop, a rook or a queen can go.
    pub(crate) fn moves(&self, us: usize, kind: usize, square: usize) -> u64 {
        let (from, empty) = (1 << square, !(self.colors[0] | self.colors[1]));
        let diagonals = || {
            slide(from, empty, |set| up(left(set)))
                | slide(from, empty, |set| up(right(set)))
                | slide(from, empty, |set| down(left(set)))
                | slide(from, empty, |set| down(right(set)))
        };
        let lines = || {
            slide(from, empty, up)
                | slide(from, empty, down)
                | slide(from, empty, left)
                | slide(from, empty, right)
        };
        let attacks = match kind {
            KNIGHT => {
                let (near, far) = (left(from) | right(from), left(left(from)) | right(right(from)));
                up(up(near) | far) | down(down(near) | far)
            }
            BISHOP => diagonals(),
            ROOK => lines(),
            _ => diagonals() | lines(),
        };
        attacks & !self.colors[us]
    }

    /// A king's square and those beside it.
    pub(crate) fn king_zone(&self, color: usize) -> u64 {
        let row = widened(self.pieces[color][KING]);
        row | up(row) | down(row)
    }

    /// The pawns that will meet no enemy pawn on their file or those beside it.
    pub(crate) fn passed_pawns(&self, us: usize) -> u64 {
        let guards = widened(self.pieces[us ^ 1][PAWN]);
        self.pieces[us][PAWN] & !slide(guards, !0, if us == WHITE { down } else { up })
    }
}

pub fn count(set: u64) -> i32 {
    set.count_ones() as i32
}

pub fn squares(mut set: u64) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let first = set.trailing_zeros() as usize;
        set &= set.checked_sub(1)?;
        Some(first)
    })
}

fn up(set: u64) -> u64 {
    set >> 8
}

fn down(set: u64) -> u64 {
    set << 8
}

fn left(set: u64) -> u64 {
    (set & !FILE_A) >> 1
}

fn right(set: u64) -> u64 {
    (set & !FILE_H) << 1
}

fn widened(set: u64) -> u64 {
    set | left(set) | right(set)
}

/// Takes up to seven steps, and stops on the first square that is not empty.
fn slide(mut from: u64, empty: u64, step: impl Fn(u64) -> u64) -> u64 {
    let mut reached = 0;
    for _ in 0..7 {
        from = step(from);
        reached |= from;
        from &= empty;
    }
    reached
}
