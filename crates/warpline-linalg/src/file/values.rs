//! A matrix on its way to a text file, as code that is not generic sees it.

use super::conversion::Precision;
use crate::c64;

pub(super) struct Values<'a> {
    pub rows: usize,
    pub cols: usize,
    pub precision: Precision,
    pub is_complex: bool,
    /// The value in a row and a column.
    pub at: &'a dyn Fn(usize, usize) -> c64,
}
