//! Writing a matrix that is distributed over ranks. Rank 0 gathers a panel of tiles at a time.

use std::ops::Range;

use super::error::{Cause, Error, PathlessError};
use super::writer::Draft;
use super::{Staged, Writer};
use crate::{Dense, Layout, Matrix, Scalar, Triangle};

/// [`Writer::stage`] for a [distributed](crate::dealt) matrix. All ranks call it, and rank 0 alone
/// gives a writer and gets a file. With a `triangle`, the rest is written as zeros.
///
/// A failure to write is an error on every rank. The runtime can still be used, for other outputs.
pub fn stage_dealt<T: Scalar>(
    writer: Option<Writer>,
    matrix: &Matrix<'_, T>,
    triangle: Option<Triangle>,
) -> Result<Option<Staged>, DealtError> {
    let rt = matrix.runtime();
    let by_rows = writer
        .as_ref()
        .is_some_and(|writer| writer.format.order(matrix.layout()) == Layout::RowMajor);
    let by_rows = rt.all_gather(u8::from(by_rows)).map_err(crate::Error::from)?[0] == 1;
    let begin = |writer: Writer| writer.begin::<T>(matrix.shape(), matrix.layout());
    let mut draft = writer.map(begin).transpose();
    let (down, across) = matrix.grid_shape();
    let count = if down.min(across) == 0 {
        0
    } else if by_rows {
        down
    } else {
        across
    };
    for at in 0..count {
        let (rows, cols) = if by_rows { (at..at + 1, 0..across) } else { (0..down, at..at + 1) };
        // The other ranks know nothing of a failure yet, so the gathering goes on.
        if let (Some(panel), Ok(Some(open))) = (gather(matrix, rows, cols, triangle)?, &mut draft)
            && let Err(error) = open.append(panel.view(), &mut |_| ())
        {
            draft = Err(error);
        }
    }
    let staged = draft.and_then(|draft| draft.map(Draft::finish).transpose());
    let has_failed = rt.all_gather(u8::from(staged.is_err())).map_err(crate::Error::from)?[0] == 1;
    if has_failed && staged.is_ok() {
        return Err(PathlessError::from(Cause::OnRankZero).in_file("the output".as_ref()).into());
    }
    Ok(staged?)
}

/// Why a [distributed](crate::dealt) matrix could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum DealtError {
    /// The file is at fault.
    #[error(transparent)]
    File(#[from] Error),
    /// A task or another rank failed.
    #[error(transparent)]
    Tiles(#[from] crate::Error),
}

/// These rows and columns of tiles, on rank 0.
fn gather<T: Scalar>(
    matrix: &Matrix<'_, T>,
    rows: Range<usize>,
    cols: Range<usize>,
    triangle: Option<Triangle>,
) -> crate::Result<Option<Dense<T>>> {
    let (size, layout) = (matrix.tiling().size, matrix.layout());
    let is_conjugated = matrix.is_conjugated();
    let counts = |row: usize, col: usize| match triangle {
        None => true,
        Some(Triangle::Lower) => row >= col,
        Some(Triangle::Upper) => row <= col,
    };
    let all = cols.clone().flat_map(|j| rows.clone().map(move |i| (i, j)));
    let tiles = Vec::from_iter(all.filter(|&(i, j)| counts(i, j)));
    let regions = || tiles.iter().map(|&(i, j)| matrix.at(i, j).region);
    let (top, left) = (rows.start * size, cols.start * size);
    let height = matrix.rows().min(rows.end.saturating_mul(size)) - top;
    let width = matrix.cols().min(cols.end.saturating_mul(size)) - left;
    let accesses = Vec::from_iter(regions().map(|region| region.read()));
    let panel = matrix.runtime().host_on(0, accesses, |views| {
        let mut panel = Dense::zeros(height, width, layout)?;
        for (&(i, j), view) in tiles.iter().zip(views) {
            for (line, values) in view.columns().enumerate() {
                for (within, &value) in values.iter().enumerate() {
                    let (row, col) = layout.major_minor(line, within);
                    let (row, col) = (i * size + row, j * size + col);
                    if counts(row, col) {
                        panel[(row - top, col - left)] =
                            if is_conjugated { value.conjugate() } else { value };
                    }
                }
            }
        }
        Ok::<_, crate::Error>(panel)
    })?;
    regions().try_for_each(|region| region.drop_copies())?;
    panel.transpose().inspect_err(|error| matrix.runtime().abort(error))
}
