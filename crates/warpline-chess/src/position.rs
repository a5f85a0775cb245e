//! A labelled position, in 32 bytes.

use bytemuck::Zeroable;
use cozy_chess::{BitBoard, Color, File, Piece, Rank, Square};

use crate::labels::{BoardFacts, Labelled, Labels, WIN};

/// A board with the result of its game. It has at most 32 pieces, and one king of each colour.
///
/// ```
/// use warpline_chess::{Color, Position};
///
/// let position: Position = "4k3/8/8/8/8/8/8/R3K3 b Q - 3 40 | 512 | 1.0".parse()?;
/// assert_eq!((position.side_to_move(), position.result()), (Color::Black, 1.0));
/// assert_eq!(position.score(), Some(512));
/// assert_eq!(position.fen(), "4k3/8/8/8/8/8/8/R3K3 b Q - 0 1");
/// # Ok::<(), warpline_chess::Flaw>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(C)]
pub struct Position {
    pub(crate) occupied: u64,
    /// A nibble for each occupied square from a1 on, the low one first: the piece, plus 8 for Black.
    pub(crate) pieces: [u8; 16],
    /// White's, or [`NO_SCORE`](crate::labels::NO_SCORE).
    pub(crate) score: i16,
    /// White's, out of [`WIN`].
    pub(crate) result: u16,
    pub(crate) file: u16,
    /// Bit 0 is set if Black is to move. Bits 1 to 4 hold the en passant file plus 1, or 0. Then
    /// each colour has a bit for each of the first five rooks on its back rank, set if it may castle.
    pub(crate) state: u16,
}

/// What each kind of piece is worth.
pub(crate) const PIECE_VALUES: [i32; 6] = [1, 3, 3, 5, 9, 0];
/// The lead in pawns from which a side is expected to win more often than lose.
pub(crate) const CLEAR_LEAD: i32 = 2;

const EN_PASSANT_SHIFT: u32 = 1;
const CASTLING_SHIFT: usize = 5;
const CASTLING_BITS: usize = 5;

impl Position {
    /// The pieces, from a1 to h8.
    #[inline]
    pub fn pieces(&self) -> impl Iterator<Item = (Square, Color, Piece)> {
        let mut nibbles = u128::from_le_bytes(self.pieces);
        BitBoard(self.occupied).into_iter().map(move |square| {
            let nibble = nibbles as usize;
            nibbles >>= 4;
            (square, Color::index(nibble >> 3 & 1), Piece::index((nibble & 7).min(5)))
        })
    }

    /// Whose move it is.
    pub fn side_to_move(&self) -> Color {
        Color::index(usize::from(self.state & 1))
    }

    /// White's result, from 0 for a loss to 1 for a win.
    pub fn result(&self) -> f32 {
        self.labels().result()
    }

    /// A search's score in centipawns for White, if the file has one.
    pub fn score(&self) -> Option<i16> {
        self.labels().score()
    }

    /// Which of the files that were read together it is from, counting from 0.
    pub fn file(&self) -> usize {
        self.file.into()
    }

    /// The position as a FEN. Clocks are not kept, so they are `0 1`. A castling right is written as
    /// its rook's file only where `K` or `Q` would mean another rook.
    pub fn fen(&self) -> String {
        let mut letters = [0; 64];
        for (square, color, piece) in self.pieces() {
            letters[square as usize] = b"PNBRQKpnbrqk"[6 * color as usize + piece as usize];
        }
        let mut fen = String::with_capacity(96);
        for (rank, end) in letters.chunks(8).rev().zip("/////// ".chars()) {
            for run in rank.chunk_by(|&a, &b| a | b == 0) {
                fen.push(char::from(if run[0] == 0 { b'0' + run.len() as u8 } else { run[0] }));
            }
            fen.push(end);
        }
        fen.extend([self.side_to_move().into(), ' ']);
        match self.state >> CASTLING_SHIFT {
            0 => fen.push('-'),
            _ => fen.extend(Color::ALL.iter().flat_map(|&color| self.castling(color))),
        }
        match self.en_passant() {
            Some(square) => fen.extend([' ', square.file().into(), square.rank().into()]),
            None => fen.push_str(" -"),
        }
        fen + " 0 1"
    }

    /// The board upside down, with the colours, the move and the labels changed to match.
    pub(crate) fn mirrored(&self) -> Self {
        let mut codes = [0; 64];
        for (square, color, piece) in self.pieces() {
            codes[square.flip_rank() as usize] = piece as u128 | (!color as u128) << 3;
        }
        let occupied = self.occupied.swap_bytes();
        let nibbles = indices(occupied).enumerate().map(|(at, square)| codes[square] << (4 * at));
        let rights = self.state >> CASTLING_SHIFT;
        let rights = rights >> CASTLING_BITS | (rights % (1 << CASTLING_BITS)) << CASTLING_BITS;
        Self {
            occupied,
            pieces: nibbles.sum::<u128>().to_le_bytes(),
            score: self.score.wrapping_neg(),
            result: WIN - self.result,
            file: self.file,
            state: ((self.state % (1 << CASTLING_SHIFT)) ^ 1) | rights << CASTLING_SHIFT,
        }
    }

    /// White's less Black's, in pawns.
    pub(crate) fn material(&self) -> i32 {
        let sign = |color| if color == Color::White { 1 } else { -1 };
        self.pieces().map(|(_, color, piece)| sign(color) * PIECE_VALUES[piece as usize]).sum()
    }

    /// Whether the pieces and the side to move are the same.
    pub(crate) fn is_same_board(&self, other: &Self) -> bool {
        let board = |this: &Self| (this.occupied, this.pieces, this.side_to_move());
        board(self) == board(other)
    }

    pub(crate) fn en_passant(&self) -> Option<Square> {
        let file = usize::from(self.state >> EN_PASSANT_SHIFT & 15).checked_sub(1)?;
        Some(Square::new(File::try_index(file)?, Rank::Sixth.relative_to(self.side_to_move())))
    }

    /// The rooks with which a side may castle.
    pub(crate) fn castling_rooks(&self, color: Color) -> BitBoard {
        let rights = self.state >> (CASTLING_SHIFT + CASTLING_BITS * color as usize);
        let rooks =
            BitBoard(u64::from(self.on_back_rank(color, Piece::Rook)) << (56 * color as u32));
        let rooks = rooks.into_iter().take(CASTLING_BITS).enumerate();
        rooks.filter(|(index, _)| rights >> index & 1 == 1).map(|(_, square)| square).collect()
    }

    /// The letters of one side's castling rights, from the h-file down.
    fn castling(&self, color: Color) -> Vec<char> {
        let (rooks, king) =
            (self.on_back_rank(color, Piece::Rook), self.on_back_rank(color, Piece::King));
        let files = BitBoard(self.castling_rooks(color).0 >> (56 * color as u32)).into_iter();
        let letter = |square: Square| match 1 << square as u8 {
            rook if rook > king && rooks >> square as u8 == 1 => 'k',
            rook if rook < king && rooks & (rook - 1) == 0 => 'q',
            _ => square.file().into(),
        };
        let letters: Vec<_> = files.map(letter).collect();
        letters.into_iter().rev().map(|letter| cased(letter, color)).collect()
    }

    /// The files on which a side has this piece on its own back rank, as bits.
    pub(crate) fn on_back_rank(&self, color: Color, piece: Piece) -> u8 {
        let shift = 56 * color as u32;
        let before = (self.occupied & ((1 << shift) - 1)).count_ones();
        let mut nibbles = u128::from_le_bytes(self.pieces).unbounded_shr(4 * before) as u32;
        let mut files = 0;
        for file in indices(self.occupied >> shift & 0xff) {
            files |= u8::from(nibbles & 15 == piece as u32 | (color as u32) << 3) << file;
            nibbles >>= 4;
        }
        files
    }

    /// Lets the rooks on these `files` castle, of the `rooks` that are [on the back
    /// rank](Self::on_back_rank).
    pub(crate) fn allow_castling(&mut self, color: Color, rooks: u8, files: u8) {
        for file in indices((rooks & files).into()) {
            let index = (rooks & ((1 << file) - 1)).count_ones() as usize;
            if index < CASTLING_BITS {
                self.state |= 1 << (CASTLING_SHIFT + CASTLING_BITS * color as usize + index);
            }
        }
    }

    pub(crate) fn allow_en_passant(&mut self, file: File) {
        self.state |= (file as u16 + 1) << EN_PASSANT_SHIFT;
    }
}

impl Labelled for Position {
    #[inline]
    fn labels(&self) -> Labels {
        Labels { result: self.result, score: self.score, file: self.file, board: None }
    }

    fn labels_with_board(&self) -> Labels {
        let mut pawns = [0u64; 2];
        for (square, color, piece) in self.pieces() {
            pawns[color as usize] |= u64::from(piece == Piece::Pawn) << square as u32;
        }
        // A checkpoint's holdout depends on this hash, so it must stay as it is.
        let mix = |hash: u64, bits: u64| {
            (hash.rotate_left(29) ^ bits).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        };
        let board = BoardFacts {
            lead: self.material().clamp(-127, 127) as i8,
            mover: self.side_to_move(),
            pawns: (pawns[0] | pawns[1]).count_ones() as u8,
            pawn_hash: (pawns.into_iter().fold(0, mix) >> 32) as u32,
        };
        Labels { board: Some(board), ..self.labels() }
    }
}

/// The indices of the set bits. Making a `Square` of each can cost a jump that is hard to predict.
#[inline]
fn indices(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let index = (bits != 0).then_some(bits.trailing_zeros() as usize % 64);
        bits &= bits.wrapping_sub(1);
        index
    })
}

fn cased(letter: char, color: Color) -> char {
    if color == Color::White { letter.to_ascii_uppercase() } else { letter }
}
