//! A small evaluation that plays with integers and is tuned by Warpline.
//!
//! ```sh
//! cargo run --release -p example-engine --features tune --bin example-tuner -- \
//!     fit games.book --write examples/engines/rust/src/weights.rs
//! ```

mod board;
mod evaluation;
mod weights;

pub use board::{BadFen, Board};
pub use evaluation::evaluate;
use warpline_eval::{Engine, Number, View};
pub use weights::{WEIGHTS, Weights};

/// What the tuner needs to know of this engine.
pub struct Example;

impl Engine for Example {
    const NAME: &str = "example";
    const VIEW: View = View::Mover;
    type Weights = Weights;
    type Board = Board;
    type Error = BadFen;

    fn board(fen: &str) -> Result<Board, BadFen> {
        fen.parse()
    }

    fn evaluate<N: Number>(weights: &Weights<N>, board: &Board) -> N {
        evaluate(weights, board)
    }
}
