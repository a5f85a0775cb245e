//! Writes a general array, each value in the fewest digits that read back to the same bits.

use std::io::{self, Write};

use crate::file::REPORT_EVERY;
use crate::file::conversion::Precision;
use crate::file::values::Values;

pub(in crate::file) fn write_header(
    out: &mut impl Write,
    (rows, cols): (usize, usize),
    is_complex: bool,
) -> io::Result<()> {
    let field = if is_complex { "complex" } else { "real" };
    writeln!(out, "%%MatrixMarket matrix array {field} general\n{rows} {cols}")
}

pub(in crate::file) fn write_values(
    out: &mut impl Write,
    values: &Values<'_>,
    report: &mut dyn FnMut(u64),
) -> io::Result<()> {
    let Values { rows, cols, .. } = *values;
    for done in 0..rows * cols {
        if (done as u64).is_multiple_of(REPORT_EVERY) {
            report(done as u64);
        }
        let value = (values.at)(done % rows, done / rows);
        match (values.precision, values.is_complex) {
            (Precision::Single, false) => writeln!(out, "{:e}", value.re as f32),
            (Precision::Single, true) => {
                writeln!(out, "{:e} {:e}", value.re as f32, value.im as f32)
            }
            (Precision::Double, false) => writeln!(out, "{:e}", value.re),
            (Precision::Double, true) => writeln!(out, "{:e} {:e}", value.re, value.im),
        }?;
    }
    Ok(())
}
