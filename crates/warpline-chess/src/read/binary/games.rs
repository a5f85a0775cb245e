//! viriformat: a marlinformat record, then a move and a score in each four bytes, then four zeros.

use cozy_chess::{BitBoard, Board, BoardBuilder, Color, Move, Piece, Square};

use super::records::{self, Marlin, RECORD};
use crate::Position;
use crate::read::stats::{Count, Sink};
use crate::read::{Flaw, MATE_THRESHOLD, board, quiet};

const END: [u8; 4] = [0; 4];

/// The kinds of move, in a move's top two bits.
const ORDINARY: u16 = 0;
const EN_PASSANT: u16 = 1;
const CASTLING: u16 = 2;
const PROMOTION: u16 = 3;

struct Game<'a> {
    start: &'a [u8; RECORD],
    moves: &'a [[u8; 4]],
}

/// The whole games that `bytes` starts with.
fn games(mut bytes: &[u8]) -> impl Iterator<Item = Game<'_>> {
    std::iter::from_fn(move || {
        let (start, rest) = bytes.split_first_chunk()?;
        let (words, _) = rest.as_chunks();
        let moves = &words[..words.iter().position(|word| *word == END)?];
        bytes = &rest[size_of_val(moves) + END.len()..];
        Some(Game { start, moves })
    })
}

/// Whether a file that starts with `sample` has games, good or not.
pub(super) fn are_in(sample: &[u8]) -> bool {
    let starts_well = |game: &Game| records::marlin(game.start).is_ok();
    let first_move = || {
        let (start, rest) = sample.split_first_chunk()?;
        let (board, word) = (Marlin::new(start).ok()?.board()?, rest.first_chunk()?);
        (*word == END || decode(&board, word).is_ok()).then_some(())
    };
    // A marlinformat record has four zeros in a row often enough, but seldom right before the next.
    let (tried, good) = games(sample)
        .take(8)
        .fold((0, 0), |(tried, good), game| (tried + 1, good + usize::from(starts_well(&game))));
    first_move().is_some()
        || 2 * good > tried && (good > 1 || whole_games(sample).0 == sample.len())
}

/// The length of the whole games that `bytes` starts with, and their count.
pub fn whole_games(bytes: &[u8]) -> (usize, Count) {
    games(bytes).fold((0, Count::default()), |(len, Count { entries, capacity }), game| {
        let len = len + RECORD + size_of_val(game.moves) + END.len();
        // A game without moves counts for one, so that it can be skipped if it is bad.
        (len, Count { entries: entries + 1, capacity: capacity + game.moves.len().max(1) })
    })
}

pub fn parse_games(bytes: &[u8], before: u64, keep_noisy: bool, sink: &mut Sink) {
    // A bad move puts those before it in doubt too, so a game is kept whole or not at all.
    let mut positions = Vec::new();
    for (game, number) in games(bytes).zip(before + 1..) {
        match game.play(keep_noisy, &mut positions) {
            Ok(()) if game.moves.is_empty() => sink.pass(),
            Ok(()) => {
                positions.iter().for_each(|&position| sink.push(position));
                sink.pass_noisy(game.moves.len() - positions.len());
            }
            Err(flaw) => sink.reject(number, flaw, game.moves.len().max(1)),
        }
    }
}

impl Game<'_> {
    /// Yields the position before each move, with the move's score and the game's result.
    fn play(&self, keep_noisy: bool, positions: &mut Vec<Position>) -> Result<(), Flaw> {
        positions.clear();
        let start = Marlin::new(self.start)?;
        let mut board = start.board().ok_or(Flaw::IllegalStart)?;
        for (word, ply) in self.moves.iter().zip(1..) {
            let played =
                decode(&board, word).map_err(|bad| Flaw::IllegalMove(ply, bad.to_string()))?;
            let (score, result) = (records::score([word[2], word[3]]), start.position.result);
            let is_wanted =
                keep_noisy || score.abs() < MATE_THRESHOLD && quiet::is_quiet(&board, played);
            let position = is_wanted.then(|| Position { score, result, ..pack(&board) });
            board.play_unchecked(played);
            // The position before a mate has a mate score, whatever the file says.
            positions.extend(position.filter(|_| keep_noisy || !quiet::is_mate(&board)));
        }
        Ok(())
    }
}

impl Marlin {
    fn board(&self) -> Option<Board> {
        set_up(&self.position, self.castling_rooks, self.en_passant)
    }
}

/// `None` if the position cannot be played on with these rights.
pub fn set_up(
    start: &Position,
    castling_rooks: BitBoard,
    en_passant: Option<Square>,
) -> Option<Board> {
    let mut builder = BoardBuilder::empty();
    for (square, color, piece) in start.pieces() {
        *builder.square_mut(square) = Some((piece, color));
        if castling_rooks.has(square) {
            let is_short = 1 << square.file() as u8 > start.on_back_rank(color, Piece::King);
            let rights = builder.castle_rights_mut(color);
            *(if is_short { &mut rights.short } else { &mut rights.long }) = Some(square.file());
        }
    }
    builder.side_to_move = start.side_to_move();
    builder.en_passant = en_passant;
    // The builder lets kings touch, and one could then take the other.
    let are_apart = |board: &Board| {
        !cozy_chess::get_king_moves(board.king(Color::White)).has(board.king(Color::Black))
    };
    builder.build().ok().filter(are_apart)
}

/// The move, as an error if it is illegal or not of the kind that it is marked as. Castling is
/// written as the king taking its own rook, here and in `cozy_chess`.
fn decode(board: &Board, word: &[u8; 4]) -> Result<Move, Move> {
    let bits = u16::from_le_bytes([word[0], word[1]]);
    let [from, to] = [bits, bits >> 6].map(|bits| Square::index(usize::from(bits & 63)));
    let marked = bits >> 14;
    let promotion = (marked == PROMOTION).then(|| Piece::index(usize::from(bits >> 12 & 3) + 1));
    let played = Move { from, to, promotion };
    let is_pawn_capture = board.pieces(Piece::Pawn).has(from) && from.file() != to.file();
    let kind = match () {
        () if board.colors(board.side_to_move()).has(to) => CASTLING,
        () if is_pawn_capture && !board.occupied().has(to) => EN_PASSANT,
        () if promotion.is_some() => PROMOTION,
        () => ORDINARY,
    };
    if kind == marked && board.is_legal(played) { Ok(played) } else { Err(played) }
}

pub fn pack(board: &Board) -> Position {
    use Piece::*;
    let any = |pieces: &[Piece]| pieces.iter().fold(0, |all, &piece| all | board.pieces(piece).0);
    // For each bit of a nibble, the squares on which it is set.
    let black = board.colors(Color::Black).0;
    let planes = [any(&[Knight, Rook, King]), any(&[Bishop, Rook]), any(&[Queen, King]), black];
    let nibbles = board::gather(board.occupied().0, |square| {
        planes.iter().rev().fold(0, |nibble, plane| nibble << 1 | (plane >> square) as u8 & 1)
    });
    let mut position = board::unchecked(board.occupied().0, nibbles, board.side_to_move());
    for color in Color::ALL {
        let rights = board.castle_rights(color);
        let files = [rights.short, rights.long].into_iter().flatten();
        let rooks = (board.colored_pieces(color, Rook).0 >> (56 * color as u32)) as u8;
        position.allow_castling(color, rooks, files.fold(0, |all, file| all | 1 << file as u8));
    }
    if let Some(file) = board.en_passant() {
        position.allow_en_passant(file);
    }
    position
}
