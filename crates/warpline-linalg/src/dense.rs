//! Plain matrices in host memory.

/// The order in which a matrix's elements lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Row after row, as in C and NumPy.
    RowMajor,
    /// Column after column, as in Fortran and BLAS.
    ColumnMajor,
}

/// A matrix in one `Vec`.
#[derive(Clone, Debug)]
pub struct Dense<T> {
    pub(crate) values: Vec<T>,
    pub(crate) rows: usize,
    pub(crate) cols: usize,
    pub(crate) layout: Layout,
}
