//! LU on all cores, against the faster of faer's parallel one and OpenBLAS's. Those work in place, on a copy
//! that is made before their clock starts. Ours makes its own copy, and estimates the condition number.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::{Mat, MatRef, Par};
use warpline::{Devices, Runtime};
use warpline_linalg::{Layout, Solver};

use super::random;
use crate::Result;
use crate::measure::{Effort, Measurement, check_logdet, compare_pairs, timed};

type Getrf = unsafe extern "C" fn(&i32, &i32, *mut f64, &i32, *mut i32, &mut i32);

/// OpenBLAS's threads spin for about this long after a call, and would take our cores.
const SPIN: std::time::Duration = std::time::Duration::from_millis(200);

pub fn openblas() -> Result<Getrf> {
    // SAFETY: loading OpenBLAS only starts its threads. It stays loaded, since they do not end.
    let library = unsafe { libloading::Library::new("libopenblas.so.0") };
    let library =
        Box::leak(Box::new(library.map_err(|_| "it needs OpenBLAS, as libopenblas.so.0")?));
    // SAFETY: this is LAPACK's signature.
    Ok(unsafe { *library.get::<Getrf>("dgetrf_")? })
}

pub fn run(n: usize, effort: Effort) -> Result<Measurement> {
    let (rt, a) =
        (Runtime::builder().devices(Devices::Cpu).build()?, random::<f64>(n, Layout::ColumnMajor)?);
    let getrf = openblas()?;

    let (mut theirs, parallel) = (Mat::zeros(n, n), Par::rayon(rt.threads()));
    let mut scratch =
        MemBuffer::new(lu_in_place_scratch::<usize, f64>(n, n, parallel, Default::default()));
    let mut by = |is_faer: bool| -> Result<(f64, f64)> {
        theirs.copy_from(MatRef::from_column_major_slice(a.as_slice(), n, n));
        let ([mut order, mut inverse], mut pivots) = ([vec![0usize; n], vec![0; n]], vec![0; n]);
        let ((), seconds) = timed(|| {
            if is_faer {
                lu_in_place(
                    theirs.as_mut(),
                    &mut order,
                    &mut inverse,
                    parallel,
                    MemStack::new(&mut scratch),
                    Default::default(),
                );
            } else {
                let (side, pitch) = (i32::try_from(n)?, i32::try_from(theirs.col_stride())?);
                // SAFETY: the matrix has this size and pitch, and each row has a pivot.
                unsafe {
                    getrf(&side, &side, theirs.as_ptr_mut(), &pitch, pivots.as_mut_ptr(), &mut 0)
                };
            }
            Ok(())
        })?;
        std::thread::sleep(SPIN);
        Ok(((0..n).map(|i| theirs[(i, i)].abs().ln()).sum(), seconds))
    };
    let ((logdet, _), mut best) = (by(true)?, [f64::INFINITY; 2]);

    let ours = || {
        let (lu, seconds) = timed(|| Ok(Solver::new().lu(&rt, a.view())?))?;
        check_logdet(lu.logdet(), logdet).map(|()| seconds)
    };
    let mut measurement = compare_pairs(&rt, effort.at_most(5), ours, || {
        let (faer, openblas) = (by(true)?, by(false)?);
        best = [best[0].min(faer.1), best[1].min(openblas.1)];
        check_logdet(openblas.0, logdet).map(|()| faer.1.min(openblas.1))
    })?;
    measurement.extra = vec![("faer_best_seconds", best[0]), ("openblas_best_seconds", best[1])];
    Ok(measurement)
}
