//! bulletformat and marlinformat. Both start as a [`Position`] does, and differ in the last 8 bytes.

use cozy_chess::{BitBoard, Color, File, Piece, Rank, Square};

use crate::Position;
use crate::labels::WIN;
use crate::read::Flaw;
use crate::read::board::{self, ONES};
use crate::read::stats::{Count, Sink};

pub const RECORD: usize = 32;

/// marlinformat's code for a rook that may castle.
const UNMOVED_ROOK: u8 = 6;
const NO_SQUARE: u8 = 64;

/// The length of the whole records in `len` bytes, and their count.
pub fn whole_records(len: usize) -> (usize, Count) {
    let capacity = len / RECORD;
    (capacity * RECORD, Count { entries: capacity as u64, capacity })
}

pub fn parse_records(
    bytes: &[u8],
    before: u64,
    parse: impl Fn(&[u8; RECORD]) -> Result<Position, Flaw>,
    sink: &mut Sink,
) {
    for (record, number) in bytes.as_chunks().0.iter().zip(before + 1..) {
        match parse(record) {
            Ok(position) => sink.push(position),
            Err(flaw) => sink.reject(number, flaw, 1),
        }
    }
}

/// The board is flipped so that the mover is White, and the labels are the mover's.
pub fn bullet(record: &[u8; RECORD]) -> Result<Position, Flaw> {
    let (occupied, nibbles, [low, high, result, own_king, other_king, ..]) = split(record);
    let position = board::checked(occupied, nibbles, Color::White)?;
    // Each king's square is given from its own side.
    for (color, value, flip) in [(Color::White, own_king, 0), (Color::Black, other_king, 56)] {
        let square = 1u64.unbounded_shl((value ^ flip).into());
        let index = (occupied & square.wrapping_sub(1)).count_ones();
        let is_king = || (nibbles >> (4 * index)) as u8 & 15 == board::nibble(color, Piece::King);
        if occupied & square == 0 || !is_king() {
            return Err(Flaw::Value { field: "square of a king", value });
        }
    }
    Ok(Position { score: score([low, high]), result: self::result(result)?, ..position })
}

pub fn marlin(record: &[u8; RECORD]) -> Result<Position, Flaw> {
    Marlin::new(record).map(|marlin| marlin.position)
}

/// A marlinformat record, with its rights spelled out for a game to start from.
pub(super) struct Marlin {
    pub position: Position,
    pub castling_rooks: BitBoard,
    pub en_passant: Option<Square>,
}

impl Marlin {
    #[inline]
    pub fn new(record: &[u8; RECORD]) -> Result<Self, Flaw> {
        let (occupied, nibbles, [state, _, _, _, low, high, result, _]) = split(record);
        let mover = Color::index(usize::from(state >> 7));
        let unmoved = nibbles >> 2 & nibbles >> 1 & !nibbles & ONES;
        let nibbles = nibbles ^ (unmoved * u128::from(UNMOVED_ROOK ^ Piece::Rook as u8));
        let mut position = board::checked(occupied, nibbles, mover)?;
        (position.score, position.result) = (score([low, high]), self::result(result)?);

        let mut castling_rooks = BitBoard::EMPTY;
        if unmoved != 0 {
            let squares = BitBoard(occupied).into_iter().enumerate();
            let marked = squares.filter(|(index, _)| unmoved >> (4 * index) & 1 == 1);
            let marked: BitBoard = marked.map(|(_, square)| square).collect();
            for color in Color::ALL {
                let (shift, rooks) = (56 * color as u32, position.on_back_rank(color, Piece::Rook));
                let files = (marked.0 >> shift) as u8 & rooks;
                if let value @ 3.. = files.count_ones() as u8 {
                    return Err(Flaw::Value { field: "number of a side's unmoved rooks", value });
                }
                if position.on_back_rank(color, Piece::King) != 0 {
                    position.allow_castling(color, rooks, files);
                    castling_rooks |= BitBoard(u64::from(files) << shift);
                }
            }
        }

        let (value, rank) = (state & 127, Rank::Sixth.relative_to(mover));
        let en_passant = if value == NO_SQUARE {
            None
        } else if value / 8 == rank as u8 {
            position.allow_en_passant(File::index(usize::from(value % 8)));
            Some(Square::index(value.into()))
        } else {
            return Err(Flaw::Value { field: "en passant square", value });
        };
        Ok(Self { position, castling_rooks, en_passant })
    }
}

fn split(record: &[u8; RECORD]) -> (u64, u128, [u8; 8]) {
    let [occupied, low, high, rest]: [[u8; 8]; 4] = bytemuck::cast(*record);
    (u64::from_le_bytes(occupied), u128::from_le_bytes(bytemuck::cast([low, high])), rest)
}

/// The lowest value moves up by one, since it stands for no score.
pub(super) fn score(bytes: [u8; 2]) -> i16 {
    i16::from_le_bytes(bytes).max(-i16::MAX)
}

fn result(value: u8) -> Result<u16, Flaw> {
    match value {
        0..=2 => Ok(u16::from(value) * (WIN / 2)),
        _ => Err(Flaw::Value { field: "result", value }),
    }
}
