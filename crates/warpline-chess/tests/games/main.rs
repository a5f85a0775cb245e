//! Turning PGN into positions.

mod choice;
mod extract;
mod fates;
mod notation;
mod random;
mod refusals;
#[path = "../../../warpline/tests/runtime/rounds.rs"]
mod rounds;
mod saving;
mod scores;
mod viewpoint;
