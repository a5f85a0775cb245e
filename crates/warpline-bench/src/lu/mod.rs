//! General systems of independent random values.

pub mod cpu;
mod cusolver;
pub mod gpu;

use rayon::prelude::*;
use warpline_linalg::{Dense, Layout, Scalar, c64};

use crate::Result;

/// Parts that are uniform between -1/2 and 1/2, in an ordinary `Vec`.
fn random<T: Scalar>(n: usize, layout: Layout) -> Result<Dense<T>> {
    let mut values = vec![T::zeroed(); n * n];
    values.par_chunks_mut(n).enumerate().for_each(|(line, values)| {
        let mut rng = fastrand::Rng::with_seed(line as u64).fork();
        values.fill_with(|| T::from_c64(c64::new(rng.f64() - 0.5, rng.f64() - 0.5)));
    });
    Ok(Dense::new(values, n, n, layout)?)
}
