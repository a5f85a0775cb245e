//! The FEN at the start of a line, with 4 to 6 fields.

use cozy_chess::{Color, File, Piece};
use memchr::memchr2;

use super::lines::{is_filler, trim_start};
use crate::Position;
use crate::read::flaw::excerpt;
use crate::read::{Flaw, board};

pub(super) struct Fen<'a> {
    pub position: Position,
    clocks: &'a [u8],
    /// What follows it.
    pub rest: &'a [u8],
}

/// What a byte of the board leaves on its square, and how many squares it moves on.
#[derive(Clone, Copy)]
struct Step {
    mark: u8,
    squares: u32,
}

/// A mark is one of these bits, and for a piece its nibble too.
const PIECE: u8 = 0x10;
const SLASH: u8 = 0x20;

/// The squares of a rank, and eight more that the slash after it covers.
const ROW: usize = 16;

/// Pieces, digits and slashes follow no pattern, so a table is much faster than branches.
static STEPS: [Step; 256] = {
    // Any other byte skips so many squares that the board is refused.
    let mut steps = [Step { mark: 0, squares: 256 }; 256];
    steps[b'/' as usize] = Step { mark: SLASH, squares: 8 };
    let mut index = 0;
    while index < 8 {
        steps[b'1' as usize + index].squares = index as u32 + 1;
        if index < Piece::NUM {
            let (letter, piece) = (b"PNBRQK"[index], Piece::ALL[index]);
            let [white, black] = [letter as usize, letter.to_ascii_lowercase() as usize];
            steps[white] = Step { mark: PIECE | board::nibble(Color::White, piece), squares: 1 };
            steps[black] = Step { mark: PIECE | board::nibble(Color::Black, piece), squares: 1 };
        }
        index += 1;
    }
    steps
};

#[inline(always)]
pub(super) fn parse(line: &[u8]) -> Result<Fen<'_>, Flaw> {
    let line = trim_start(line, |byte| matches!(byte, b' ' | b'\t' | b'"' | b'\''));
    let Some((occupied, nibbles, rest)) = squares(line) else {
        return Err(Flaw::Board(excerpt(
            line.split(|&byte| is_filler(byte)).next().unwrap_or(line),
        )));
    };
    // A tab ends the FEN, unless its own fields have tabs between them.
    let mut words = Words { rest, gap: if rest.first() == Some(&b'\t') { b'\t' } else { b' ' } };
    let bad = |field, word| Flaw::Field { field, found: excerpt(word) };

    let mover = match words.next() {
        [letter @ (b'w' | b'b')] => Color::index(usize::from(*letter == b'b')),
        word => return Err(bad("side to move", word)),
    };
    let mut position = board::checked(occupied, nibbles, mover)?;
    match words.next() {
        b"-" => {}
        word => castling(&mut position, word).ok_or_else(|| bad("castling field", word))?,
    }
    match *words.next() {
        [b'-'] => {}
        [file @ b'a'..=b'h', rank] if rank == b"63"[mover as usize] => {
            position.allow_en_passant(File::index(usize::from(file - b'a')));
        }
        ref word => return Err(bad("en passant square", word)),
    }
    let clocks = words.rest;
    let _ = words.skip_number() && words.skip_number();
    Ok(Fen { position, clocks: &clocks[..clocks.len() - words.rest.len()], rest: words.rest })
}

impl Fen<'_> {
    /// The last clock, if it is 0 or 1 and so might be meant as a result.
    pub fn doubtful_clock(&self) -> Option<char> {
        match *self.clocks {
            [.., b' ' | b'\t', digit @ (b'0' | b'1')] => Some(digit.into()),
            _ => None,
        }
    }
}

/// The occupied squares, their nibbles, and what follows the board.
#[inline]
fn squares(line: &[u8]) -> Option<(u64, u128, &[u8])> {
    // The eighth rank comes first. Too many squares wrap around, and are caught by their sum.
    let (text, rest) = line.split_at(memchr2(b' ', b'\t', line).unwrap_or(line.len()));
    let (mut marks, mut at) = ([0; 256], 0);
    for &byte in text {
        let step = &STEPS[usize::from(byte)];
        marks[at % 256] = step.mark;
        at += step.squares as usize;
    }
    let mut is_whole = at == 7 * ROW + 8;

    const EACH_BYTE: u64 = u64::MAX / 255;
    /// Multiplying by this brings the lowest bit of each byte into the top byte.
    const COLLECT: u64 = 0x0102_0408_1020_4080;
    let (mut occupied, mut board) = (0, [[0; 8]; 8]);
    let rows: &[[[u8; 8]; 2]; 16] = bytemuck::cast_ref(&marks);
    for (rank, &[squares, after]) in rows[..8].iter().rev().enumerate() {
        let row = u64::from_le_bytes(squares);
        is_whole &= (row & (EACH_BYTE * u64::from(SLASH)) == 0) & (after[0] == SLASH || rank == 0);
        occupied |=
            ((row / u64::from(PIECE)) & EACH_BYTE).wrapping_mul(COLLECT) >> 56 << (8 * rank);
        board[rank] = squares;
    }
    let board: &[u8; 64] = bytemuck::cast_ref(&board);
    is_whole.then(|| (occupied, board::gather(occupied, |square| board[square]), rest))
}

/// Takes `KQkq` as the outermost rooks, and letters as files. Many files claim rights for a king or
/// a rook that has left, and those mean nothing.
fn castling(position: &mut Position, word: &[u8]) -> Option<()> {
    let is_right = |letter: &u8| matches!(letter.to_ascii_lowercase(), b'k' | b'q' | b'a'..=b'h');
    if !(1..=4).contains(&word.len()) || !word.iter().all(is_right) {
        return None;
    }
    for color in Color::ALL {
        let is_own = |letter: &&u8| letter.is_ascii_uppercase() == (color == Color::White);
        let king = position.on_back_rank(color, Piece::King);
        if king == 0 {
            continue;
        }
        let rooks = position.on_back_rank(color, Piece::Rook);
        let (long, short) = (rooks & (king - 1), rooks & !(king - 1));
        let files = word.iter().filter(is_own).map(|letter| match letter.to_ascii_lowercase() {
            b'k' => 0x80u8.unbounded_shr(short.leading_zeros()),
            b'q' => long & long.wrapping_neg(),
            file => 1 << (file - b'a'),
        });
        position.allow_castling(color, rooks, files.fold(0, |all, file| all | file));
    }
    Some(())
}

/// The fields after the board.
#[derive(Clone, Copy)]
struct Words<'a> {
    rest: &'a [u8],
    gap: u8,
}

impl<'a> Words<'a> {
    /// Empty at the end of the FEN.
    #[inline]
    fn next(&mut self) -> &'a [u8] {
        // Most are one letter between two spaces.
        if let [b' ', b'w' | b'b' | b'-', b' ', ..] = self.rest {
            let word = &self.rest[1..2];
            self.rest = &self.rest[2..];
            return word;
        }
        let text = self.past_gap();
        let len = text.iter().position(|&byte| ends_word(byte));
        let word;
        (word, self.rest) = text.split_at(len.unwrap_or(text.len()));
        word
    }

    /// Passes the next field if it is all digits.
    #[inline]
    fn skip_number(&mut self) -> bool {
        let text = self.past_gap();
        let rest = trim_start(text, |byte| byte.is_ascii_digit());
        let is_number = rest.len() < text.len() && rest.first().is_none_or(|&byte| ends_word(byte));
        if is_number {
            self.rest = rest;
        }
        is_number
    }

    #[inline]
    fn past_gap(&self) -> &'a [u8] {
        trim_start(self.rest, |byte| byte == b' ' || byte == self.gap)
    }
}

#[inline]
fn ends_word(byte: u8) -> bool {
    is_filler(byte) || byte == b'['
}
