//! Write a chess evaluation once: its integer instance plays, and Warpline tunes the other.
//!
//! Declare the [`weights!`], and make the evaluation generic over a [`Number`]. With `i32` it
//! compiles to plain arithmetic on packed [`Score`]s. An [`Engine`] hands it to the tuner.
//!
//! ```
//! use warpline_eval::{Number, Pair, S, Score, weights};
//!
//! weights! {
//!     static WEIGHTS: Weights {
//!         pawn: Score = S(80, 110);
//!         attack: i32 = 16;
//!     }
//! }
//!
//! fn evaluate<N: Number>(weights: &Weights<N>, pawns: i32, attacks: i32, phase: i32) -> N {
//!     let danger = (weights.attack * attacks).at_least(0);
//!     let score = weights.pawn * pawns + N::Pair::new(danger * danger / 256, 0);
//!     score.taper(phase, 24)
//! }
//!
//! assert_eq!(evaluate(&WEIGHTS, 2, 4, 24), 176);
//! ```

#![forbid(unsafe_code)]

mod engine;
mod number;
mod score;
pub mod tables;

pub use engine::{Engine, View};
pub use number::{Number, Pair};
pub use score::{S, Score};
