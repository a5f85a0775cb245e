//! Writes one row on each line, each value in the fewest digits that read back to the same bits.

use std::io::{self, Write};

use crate::file::REPORT_EVERY;
use crate::file::conversion::Precision;
use crate::file::values::Values;

pub(in crate::file) fn write_values(
    out: &mut impl Write,
    values: &Values<'_>,
    separator: u8,
    report: &mut dyn FnMut(u64),
) -> io::Result<()> {
    let Values { rows, cols, precision, .. } = *values;
    for done in 0..rows * cols {
        if (done as u64).is_multiple_of(REPORT_EVERY) {
            report(done as u64);
        }
        let (row, col) = (done / cols, done % cols);
        let value = (values.at)(row, col);
        write_real(out, value.re, precision)?;
        if values.is_complex {
            out.write_all(if value.im.is_sign_negative() { b"-" } else { b"+" })?;
            write_real(out, value.im.abs(), precision)?;
            out.write_all(b"j")?;
        }
        out.write_all(&[if col + 1 < cols { separator } else { b'\n' }])?;
    }
    Ok(())
}

/// A whole number keeps its `.0`, so that no row can be taken for a header or for decimal commas.
fn write_real(out: &mut impl Write, value: f64, precision: Precision) -> io::Result<()> {
    match precision {
        Precision::Single => write!(out, "{:?}", value as f32),
        Precision::Double => write!(out, "{value:?}"),
    }
}
