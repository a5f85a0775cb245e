//! The built-in evaluations. Both give centipawns for White.

mod classic;
mod placement;
mod psqt;

pub use classic::Classic;
pub use psqt::Psqt;

const LAYOUT: &str = "\
Values are centipawns, and a pair is the middlegame's and then the endgame's.
Pieces are in the order pawn, knight, bishop, rook, queen, king.
Squares run a1, b1, ..., h1, a2, ..., h8 for a white piece, so a table's first line is rank 1: \
a diagram upside down.
A black piece takes the entry at `square ^ 56`, and counts against White.";

const VALID_TABLES: &str = "the built-in tables have plain names and finite values";
