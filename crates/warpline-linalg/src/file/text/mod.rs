//! Delimited text, such as CSV: one row on each line.
//!
//! Nothing in such a file declares its shape or its conventions, so it is read in passes. The first
//! lines give the [`dialect`], a [`survey`] of all of them checks the values and gives the shape, and
//! the last pass [reads](read) the values into the matrix.

mod cells;
mod decimal;
mod dialect;
mod read;
mod recognise;
mod records;
mod separator;
mod survey;
mod table;
mod value;
mod write;

pub(super) use read::Body;
pub(super) use recognise::is_only_numbers;
pub(super) use records::MAX_LINE_BYTES;
pub(super) use write::write_values;
