//! Whether a position is quiet.

use cozy_chess::{BitBoard, Board, Move, Piece, Rank, Square};

use crate::position::PIECE_VALUES;

/// From this many centipawns on, a score stands for a mate or a tablebase's win.
pub const MATE_THRESHOLD: i16 = 10_000;

/// Whether the mover is not in check, plays a move that leaves the material as it is, and has none
/// that wins any.
#[inline]
pub fn is_quiet(board: &Board, played: Move) -> bool {
    board.checkers().is_empty() && gain(board, played) == 0 && !can_win_material(board)
}

pub fn is_mate(board: &Board) -> bool {
    !board.checkers().is_empty() && !board.generate_moves(|_| true)
}

pub fn can_take_en_passant(board: &Board) -> bool {
    let mover = board.side_to_move();
    en_passant(board).into_iter().any(|to| {
        let pawns =
            cozy_chess::get_pawn_attacks(to, !mover) & board.colored_pieces(mover, Piece::Pawn);
        pawns.into_iter().any(|from| board.is_legal(Move { from, to, promotion: None }))
    })
}

fn en_passant(board: &Board) -> BitBoard {
    let rank = Rank::Sixth.relative_to(board.side_to_move());
    board.en_passant().map_or(BitBoard::EMPTY, |file| Square::new(file, rank).bitboard())
}

fn can_win_material(board: &Board) -> bool {
    let mover = board.side_to_move();
    let for_pawns = en_passant(board) | Rank::Eighth.relative_to(mover).bitboard();
    board.generate_moves(|mut moves| {
        let more = if moves.piece == Piece::Pawn { for_pawns } else { BitBoard::EMPTY };
        moves.to &= board.colors(!mover) | more;
        moves.into_iter().any(|first| see_at_least(board, first, 1))
    })
}

/// Static exchange evaluation: whether a move wins at least `wanted` pawns, if both sides may go on
/// taking on its square with their cheapest piece. Only legal moves count, so a pinned piece
/// defends nothing.
fn see_at_least(board: &Board, first: Move, wanted: i32) -> bool {
    let surplus = gain(board, first) - wanted;
    if surplus < 0 {
        return false;
    }
    let mut board = board.clone();
    board.play_unchecked(first);
    !cheapest_capture(&board, first.to)
        .is_some_and(|reply| see_at_least(&board, reply, surplus + 1))
}

fn cheapest_capture(board: &Board, to: Square) -> Option<Move> {
    let (own, occupied) = (board.colors(board.side_to_move()), board.occupied());
    let in_sight = cozy_chess::get_bishop_moves(to, occupied)
        | cozy_chess::get_rook_moves(to, occupied)
        | cozy_chess::get_knight_moves(to);
    let is_at_edge = matches!(to.rank(), Rank::First | Rank::Eighth);
    Piece::ALL.into_iter().find_map(|piece| {
        let promotion = (piece == Piece::Pawn && is_at_edge).then_some(Piece::Queen);
        let origins = (board.pieces(piece) & own & in_sight).into_iter();
        origins.map(|from| Move { from, to, promotion }).find(|&capture| board.is_legal(capture))
    })
}

/// The pawns that a legal move gains at once.
#[inline]
fn gain(board: &Board, played: Move) -> i32 {
    let value = |piece: Piece| PIECE_VALUES[piece as usize];
    let taken = if board.colors(!board.side_to_move()).has(played.to) {
        board.piece_on(played.to).map_or(0, value)
    } else {
        i32::from(board.pieces(Piece::Pawn).has(played.from) && en_passant(board).has(played.to))
    };
    taken + played.promotion.map_or(0, |piece| value(piece) - 1)
}
