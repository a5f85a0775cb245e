//! Moves in standard, long algebraic or UCI notation.

use cozy_chess::{BitBoard, Board, File, Move, Piece, Rank, Square};

use crate::games::GameFlaw;
use crate::read::excerpt;

/// The legal move that `word` names, or `None` for a null move. Marks of captures and checks are
/// not verified.
#[inline]
pub fn parse(board: &Board, word: &[u8]) -> Result<Option<Move>, GameFlaw> {
    let illegal = || GameFlaw::Illegal { word: excerpt(word), fen: fen(board) };
    let pattern = match bare(word) {
        b"--" | b"Z0" | b"0000" | b"@@@@" => {
            return if board.checkers().is_empty() { Ok(None) } else { Err(illegal()) };
        }
        b"O-O" | b"0-0" | b"o-o" | b"OO" => castling(board, true).ok_or_else(illegal)?,
        b"O-O-O" | b"0-0-0" | b"o-o-o" | b"OOO" => castling(board, false).ok_or_else(illegal)?,
        text => Pattern::new(board, text).ok_or_else(|| GameFlaw::Word(excerpt(word)))?,
    };
    let Pattern { from, to, promotion } = pattern;
    let moves = from.into_iter().map(|from| Move { from, to, promotion });
    let mut legal = moves.filter(|&candidate| board.is_legal(candidate));
    match (legal.next(), legal.next()) {
        (Some(only), None) => Ok(Some(only)),
        (None, _) => Err(illegal()),
        _ => Err(GameFlaw::Ambiguous { word: excerpt(word), fen: fen(board) }),
    }
}

#[cold]
fn fen(board: &Board) -> String {
    crate::read::pack(board).fen().trim_end_matches(" 0 1").into()
}

/// The word without the marks at its end.
#[inline]
fn bare(mut word: &[u8]) -> &[u8] {
    while let [rest @ .., b'+' | b'#' | b'!' | b'?']
    | [rest @ .., b'e', b'.', b'p', b'.']
    | [rest @ .., b'e', b'p'] = word
    {
        word = rest;
    }
    word
}

/// What a word says of a move. Castling is the king taking its own rook, as in `cozy_chess`.
struct Pattern {
    from: BitBoard,
    to: Square,
    promotion: Option<Piece>,
}

fn castling(board: &Board, is_short: bool) -> Option<Pattern> {
    let (king, rights) =
        (board.king(board.side_to_move()), board.castle_rights(board.side_to_move()));
    let rook = if is_short { rights.short } else { rights.long }?;
    Some(Pattern { from: king.bitboard(), to: Square::new(rook, king.rank()), promotion: None })
}

impl Pattern {
    /// `None` if the text is not a move on any board.
    #[inline]
    fn new(board: &Board, text: &[u8]) -> Option<Self> {
        let (piece, text) = match *text {
            [letter @ b'A'..=b'Z', ref rest @ ..] => (Some(piece(letter)?), rest),
            // The figurines from ♔ to ♟.
            [0xe2, 0x99, sign @ 0x94..=0x9f, ref rest @ ..] => {
                (Some(Piece::index(5 - usize::from(sign - 0x94) % 6)), rest)
            }
            _ => (None, text),
        };
        let (text, promotion) = match *text {
            [ref rest @ .., b'=' | b'/', letter] | [ref rest @ .., letter @ b'A'..=b'z'] => {
                (rest, Some(self::piece(letter)?))
            }
            _ => (text, None),
        };
        let (text, &[to_file, to_rank]) = text.split_last_chunk()?;
        let to = Square::new(file(to_file)?, rank(to_rank)?);
        let (from_file, from_rank) = match *text {
            [ref origin @ .., b'x' | b'-' | b':'] => self::origin(origin)?,
            _ => origin(text)?,
        };
        let (mover, own) = (board.side_to_move(), board.colors(board.side_to_move()));
        let from = match (piece, from_file.zip(from_rank)) {
            (None | Some(Piece::King), Some((file, rank)))
                if Square::new(file, rank) == board.king(mover) =>
            {
                let is_leap = rank == to.rank() && (file as u8).abs_diff(to.file() as u8) > 1;
                let castles = is_leap && matches!(to.file(), File::C | File::G) && !own.has(to);
                let castling = castling(board, to.file() > file).filter(|_| castles);
                let (from, to) = (board.king(mover).bitboard(), castling.map_or(to, |it| it.to));
                return Some(Self { from, to, promotion });
            }
            (None, Some(_)) => own,
            (None | Some(Piece::Pawn), _) => {
                board.pieces(Piece::Pawn) & from_file.unwrap_or(to.file()).bitboard()
            }
            // `Kh1` is not castling.
            (Some(_), _) if own.has(to) => BitBoard::EMPTY,
            (Some(piece), _) => board.pieces(piece),
        };
        let on_file = from_file.map_or(BitBoard::FULL, File::bitboard);
        let on_rank = from_rank.map_or(BitBoard::FULL, Rank::bitboard);
        Some(Self { from: from & own & on_file & on_rank, to, promotion })
    }
}

fn origin(text: &[u8]) -> Option<(Option<File>, Option<Rank>)> {
    match *text {
        [] => Some((None, None)),
        [letter @ b'a'..=b'h'] => Some((Some(file(letter)?), None)),
        [digit] => Some((None, Some(rank(digit)?))),
        [letter, digit] => Some((Some(file(letter)?), Some(rank(digit)?))),
        _ => None,
    }
}

fn piece(letter: u8) -> Option<Piece> {
    char::from(letter.to_ascii_lowercase()).try_into().ok()
}

fn file(letter: u8) -> Option<File> {
    File::try_index(letter.wrapping_sub(b'a').into())
}

fn rank(digit: u8) -> Option<Rank> {
    Rank::try_index(digit.wrapping_sub(b'1').into())
}
