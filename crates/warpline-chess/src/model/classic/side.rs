//! One side's pieces as bitboards, and the shifts that pawn terms are made of.

use cozy_chess::{BitBoard, Color, File, Piece, Square, get_king_moves};

use crate::Position;

/// A side's pieces and their attacks. It moves up the board, unless it has been
/// [flipped](Self::flipped).
#[derive(Clone, Copy, Default)]
pub struct Side {
    pieces: [BitBoard; 6],
    pub all: BitBoard,
    /// By piece. Those of pawns and the king are known from the start, and the rest are
    /// [added](Self::add_attacks).
    attacks: [BitBoard; 6],
    pub attacked: BitBoard,
}

impl Side {
    /// White's and Black's, each as it sees the board.
    #[inline]
    pub fn both(position: &Position) -> [Self; 2] {
        let mut boards = [Self::default(); 2];
        for (square, color, piece) in position.pieces() {
            boards[color as usize].pieces[piece as usize] |= square.bitboard();
        }
        for (board, color) in boards.iter_mut().zip(Color::ALL) {
            board.pieces = board
                .pieces
                .map(|pieces| if color == Color::White { pieces } else { pieces.flip_ranks() });
            board.all = board.pieces.iter().fold(BitBoard::EMPTY, |all, &pieces| all | pieces);
            board.add_attacks(Piece::Pawn, north(east_and_west(board.pawns())));
            board.add_attacks(Piece::King, get_king_moves(board.king()));
        }
        boards
    }

    /// As the other side sees it.
    #[inline]
    pub fn flipped(&self) -> Self {
        Self {
            pieces: self.pieces.map(BitBoard::flip_ranks),
            all: self.all.flip_ranks(),
            attacks: self.attacks.map(BitBoard::flip_ranks),
            attacked: self.attacked.flip_ranks(),
        }
    }

    #[inline]
    pub fn counts(&self) -> [u32; 6] {
        self.pieces.map(BitBoard::len)
    }

    #[inline]
    pub fn pieces(&self) -> impl Iterator<Item = (Piece, Square)> {
        let of = |piece| self.of(piece).into_iter().map(move |square| (piece, square));
        Piece::ALL.into_iter().flat_map(of)
    }

    #[inline]
    pub fn of(&self, piece: Piece) -> BitBoard {
        self.pieces[piece as usize]
    }

    #[inline]
    pub fn pawns(&self) -> BitBoard {
        self.of(Piece::Pawn)
    }

    /// All but the pawns and the king.
    #[inline]
    pub fn non_pawns(&self) -> BitBoard {
        self.all - self.pawns() - self.of(Piece::King)
    }

    #[inline]
    pub fn king(&self) -> Square {
        self.of(Piece::King).next_square().unwrap_or(Square::E1)
    }

    #[inline]
    pub fn attacks(&self, piece: Piece) -> BitBoard {
        self.attacks[piece as usize]
    }

    #[inline]
    pub fn add_attacks(&mut self, piece: Piece, squares: BitBoard) {
        self.attacks[piece as usize] |= squares;
        self.attacked |= squares;
    }
}

#[inline]
pub fn north(squares: BitBoard) -> BitBoard {
    BitBoard(squares.0 << 8)
}

#[inline]
pub fn south(squares: BitBoard) -> BitBoard {
    BitBoard(squares.0 >> 8)
}

#[inline]
pub fn east_and_west(squares: BitBoard) -> BitBoard {
    BitBoard((squares - File::A.bitboard()).0 >> 1 | (squares - File::H.bitboard()).0 << 1)
}

/// These squares and all above them.
#[inline]
pub fn north_fill(squares: BitBoard) -> BitBoard {
    BitBoard([8, 16, 32].iter().fold(squares.0, |filled, shift| filled | filled << shift))
}

/// These squares and all below them.
#[inline]
pub fn south_fill(squares: BitBoard) -> BitBoard {
    BitBoard([8, 16, 32].iter().fold(squares.0, |filled, shift| filled | filled >> shift))
}

/// The files that these squares are on.
#[inline]
pub fn file_fill(squares: BitBoard) -> BitBoard {
    south_fill(north_fill(squares))
}
