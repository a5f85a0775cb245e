//! Turning PGN into positions.

mod choice;
mod extract;
mod fates;
mod notation;
mod random;
mod refusals;
mod saving;
mod scores;
