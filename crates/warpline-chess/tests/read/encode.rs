//! Random games, and the binary forms written field by field from their specifications.

use cozy_chess::{Board, Color, Move, Piece, Rank, Square};
use fastrand::Rng;

use crate::files::Row;

pub struct Game {
    /// Each move, with the board before it and its score for White.
    pub plies: Vec<(Board, Move, i16)>,
    /// 0 if Black won, and 2 if White did.
    pub result: u8,
}

/// Chess960 games of random moves, which castle and take en passant whenever they can.
pub fn games(count: usize) -> Vec<Game> {
    let mut rng = Rng::with_seed(count as u64);
    (0..count).map(|_| game(&mut rng)).collect()
}

fn game(rng: &mut Rng) -> Game {
    let mut board = Board::double_chess960_startpos(rng.u32(..960), rng.u32(..960));
    let mut plies = Vec::new();
    while plies.len() < 150 {
        let mut moves = Vec::new();
        board.generate_moves(|some| {
            moves.extend(some);
            false
        });
        let special = moves.iter().find(|&&played| matches!(kind(&board, played), 1 | 2));
        let Some(&played) = special.or_else(|| rng.choice(&moves)) else { break };
        plies.push((board.clone(), played, rng.i16(-900..900)));
        board.play(played);
    }
    // Not every game starts with White to move and no en passant square.
    plies.drain(..rng.usize(..plies.len().min(12)));
    Game { plies, result: rng.u8(..3) }
}

/// 1 for en passant, 2 for castling, 3 for a promotion.
pub fn kind(board: &Board, played: Move) -> u16 {
    if board.piece_on(played.from) == Some(Piece::Pawn) && Some(played.to) == en_passant(board) {
        1
    } else if board.color_on(played.to) == Some(board.side_to_move()) {
        2
    } else {
        3 * u16::from(played.promotion.is_some())
    }
}

fn en_passant(board: &Board) -> Option<Square> {
    board.en_passant().map(|file| Square::new(file, Rank::Sixth.relative_to(board.side_to_move())))
}

/// The first 24 bytes of a record, from the code of each square's piece.
fn board_bytes(code: impl Fn(Square) -> Option<u8>) -> Vec<u8> {
    let occupied = Square::ALL.iter().filter(|&&square| code(square).is_some());
    let mut bytes = occupied.map(|&square| 1 << square as u64).sum::<u64>().to_le_bytes().to_vec();
    bytes.resize(24, 0);
    for (index, code) in Square::ALL.into_iter().filter_map(code).enumerate() {
        bytes[8 + index / 2] |= code << (4 * (index % 2));
    }
    bytes
}

pub fn marlin(board: &Board, score: i16, result: u8) -> Vec<u8> {
    let mut bytes = board_bytes(|square| {
        let (piece, color) = (board.piece_on(square)?, board.color_on(square)?);
        let rights = board.castle_rights(color);
        let may_castle = square.rank() == Rank::First.relative_to(color)
            && [rights.short, rights.long].contains(&Some(square.file()));
        Some(if may_castle { 6 } else { piece as u8 } + 8 * color as u8)
    });
    let state =
        en_passant(board).map_or(64, |square| square as u8) + 128 * board.side_to_move() as u8;
    bytes.extend([state, board.halfmove_clock()]);
    bytes.extend(board.fullmove_number().to_le_bytes().into_iter().chain(score.to_le_bytes()));
    bytes.extend([result, 0]);
    bytes
}

/// The labels are White's, and are flipped with the board.
pub fn bullet(board: &Board, score: i16, result: u8) -> Vec<u8> {
    let mover = board.side_to_move();
    let mut bytes = board_bytes(|square| {
        let square = square.relative_to(mover);
        Some(board.piece_on(square)? as u8 + 8 * u8::from(board.color_on(square)? != mover))
    });
    let (score, result) =
        if mover == Color::White { (score, result) } else { (-score, 2 - result) };
    let [own, other] = [mover, !mover].map(|color| board.king(color).relative_to(color) as u8);
    bytes.extend(score.to_le_bytes().into_iter().chain([result, own, other, 0, 0, 0]));
    bytes
}

pub fn viri(games: &[Game]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for game in games {
        bytes.extend(marlin(&game.plies[0].0, 0, game.result));
        for (board, played, score) in &game.plies {
            let promotion = played.promotion.map_or(0, |piece| piece as u16 - 1);
            let squares = played.from as u16 | (played.to as u16) << 6;
            bytes.extend((squares | promotion << 12 | kind(board, *played) << 14).to_le_bytes());
            bytes.extend(score.to_le_bytes());
        }
        bytes.extend([0; 4]);
    }
    bytes
}

/// An entry for each move, made from the board, the score and the result.
pub fn each<T>(games: &[Game], entry: fn(&Board, i16, u8) -> T) -> Vec<T> {
    let of_game = |game: &Game| -> Vec<_> {
        game.plies.iter().map(|(board, _, score)| entry(board, *score, game.result)).collect()
    };
    games.iter().flat_map(of_game).collect()
}

/// With the rooks' files for castling rights.
pub fn line(board: &Board, score: i16, result: u8) -> String {
    format!("{board:#} | {score} | {:.1}\n", f32::from(result) / 2.0)
}

/// What should be read. The rights are `K` and `Q` unless another rook stands further out.
pub fn row(board: &Board, score: i16, result: u8) -> Row {
    let mut rights = String::new();
    for color in Color::ALL {
        let rooks =
            board.colored_pieces(color, Piece::Rook) & Rank::First.relative_to(color).bitboard();
        let files = || rooks.into_iter().map(Square::file);
        let own = board.castle_rights(color);
        for (file, outermost, side) in
            [(own.short, files().max(), 'k'), (own.long, files().min(), 'q')]
        {
            let letter = file.map(|file| if Some(file) == outermost { side } else { file.into() });
            rights
                .extend(letter.map(|letter| [letter.to_ascii_uppercase(), letter][color as usize]));
        }
    }
    let fen = board.to_string();
    let fields: Vec<_> = fen.split(' ').collect();
    let rights = if rights.is_empty() { "-" } else { &rights };
    let fen = format!("{} {} {rights} {} 0 1", fields[0], fields[1], fields[3]);
    (fen, f32::from(result) / 2.0, Some(score))
}

pub fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

pub fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}
