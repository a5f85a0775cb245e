//! What a tuner needs to know of an engine.

use std::fmt::Display;

use crate::Number;
use crate::tables::Tables;

/// The side from whose point of view an evaluation scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// Above 0 is good for White.
    White,
    /// Above 0 is good for the side to move.
    Mover,
}

/// An engine's board, weights and evaluation. `warpline_cli::tune` makes a tuner of it.
///
/// ```
/// use warpline_eval::{Engine, Number, View, weights};
///
/// weights! {
///     static WEIGHTS: Weights {
///         pawn: i32 = 100;
///     }
/// }
///
/// struct Pawns;
///
/// impl Engine for Pawns {
///     const NAME: &str = "pawns";
///     const VIEW: View = View::White;
///     type Weights = Weights;
///     type Board = i32;
///     type Error = &'static str;
///
///     fn board(fen: &str) -> Result<i32, Self::Error> {
///         let (squares, _) = fen.split_once(' ').ok_or("no side to move")?;
///         Ok(squares.matches('P').count() as i32 - squares.matches('p').count() as i32)
///     }
///
///     fn evaluate<N: Number>(weights: &Weights<N>, lead: &i32) -> N {
///         weights.pawn * *lead
///     }
/// }
///
/// assert_eq!(Pawns::play(&Pawns::board("4k3/8/8/8/8/8/PP6/4K3 w - - 0 1")?), 200);
/// # Ok::<(), &str>(())
/// ```
pub trait Engine: 'static {
    /// For reports and files of weights.
    const NAME: &str;

    /// Whom [`evaluate`](Self::evaluate) and [`play`](Self::play) score for.
    const VIEW: View;

    /// The struct that [`weights!`](crate::weights) declares.
    type Weights: Tables;

    /// The engine's own type of board.
    type Board;

    /// Why a FEN makes no board.
    type Error: Display;

    /// Reads a FEN of six fields.
    fn board(fen: &str) -> Result<Self::Board, Self::Error>;

    /// The evaluation, in centipawns or any like unit.
    fn evaluate<N: Number>(weights: &<Self::Weights as Tables>::Of<N>, board: &Self::Board) -> N;

    /// What the search sees, which the tuner checks its recording against. Replace this if the
    /// search does not just call the evaluation, such as where it keeps sums from move to move.
    fn play(board: &Self::Board) -> i32 {
        Self::evaluate::<i32>(Self::Weights::playing(), board)
    }
}
