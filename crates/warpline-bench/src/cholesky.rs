//! Tiled Cholesky on all cores, against faer's own parallel one. Both work in place, on the lower
//! triangle of the same column-major matrix.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::{Mat, MatRef, Par};
use warpline::{Devices, Runtime};
use warpline_linalg::{CholeskyOptions, DenseMut, Layout, Matrix, Tiling, random_spd};

use crate::Result;
use crate::measure::{Effort, Measurement, check_logdet, compare_pairs, timed};

pub fn run(n: usize, effort: Effort) -> Result<Measurement> {
    let rt = Runtime::builder().devices(Devices::Cpu).build()?;
    let a = random_spd::<f64>(&rt, n, 1)?;
    let a = a.as_slice();

    let (mut theirs, parallel) = (Mat::zeros(n, n), Par::rayon(rt.threads()));
    let mut scratch =
        MemBuffer::new(cholesky_in_place_scratch::<f64>(n, parallel, Default::default()));
    let mut baseline = || -> Result<(f64, f64)> {
        theirs.copy_from(MatRef::from_column_major_slice(a, n, n));
        let stack = MemStack::new(&mut scratch);
        let (_, seconds) = timed(|| {
            Ok(cholesky_in_place(
                theirs.as_mut(),
                Default::default(),
                parallel,
                stack,
                Default::default(),
            )?)
        })?;
        Ok(((0..n).map(|i| 2.0 * theirs[(i, i)].ln()).sum(), seconds))
    };
    let (logdet, _) = baseline()?;

    let mut values = a.to_vec();
    let ours = || {
        values.copy_from_slice(a);
        let (found, seconds) = timed(|| {
            rt.scope(|scope| {
                let dense = DenseMut::new(&mut values, n, n, Layout::ColumnMajor)?;
                let matrix = Matrix::borrow_mut(scope, dense, Tiling::for_cholesky::<f64>(&rt, n))?;
                Ok(CholeskyOptions::new().assume_symmetric().factor_in_place(&matrix)?.logdet())
            })
        })?;
        check_logdet(found, logdet).map(|()| seconds)
    };
    compare_pairs(&rt, effort, ours, || Ok(baseline()?.1))
}
