//! Writes a general array, each value in the fewest digits that read back to the same bits.

use std::io::{self, Write};

use super::REPORT_EVERY;
use crate::{DenseRef, Real};

pub(in crate::file) fn write_header(
    out: &mut impl Write,
    (rows, cols): (usize, usize),
) -> io::Result<()> {
    writeln!(out, "%%MatrixMarket matrix array real general\n{rows} {cols}")
}

pub(in crate::file) fn write_values<T: Real>(
    out: &mut impl Write,
    matrix: DenseRef<'_, T>,
    report: &mut dyn FnMut(u64),
) -> io::Result<()> {
    let DenseRef { rows, cols, .. } = matrix;
    for done in 0..rows * cols {
        if (done as u64).is_multiple_of(REPORT_EVERY) {
            report(done as u64);
        }
        writeln!(out, "{:e}", matrix[(done % rows, done / rows)])?;
    }
    Ok(())
}
