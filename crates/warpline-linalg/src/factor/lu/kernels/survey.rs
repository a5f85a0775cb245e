//! Scaling a block column's columns, and measuring it in the same pass.

use bytemuck::{Pod, Zeroable};
use warpline::{Data, Launch, Region};

use super::{THREADS, Typed, typed};
use crate::kernels::TileTasks;
use crate::kernels::cpu::largest;
use crate::norms::{probe, scale_for};
use crate::scalar::Arithmetic;
use crate::simd::vectorised;
use crate::{Result, Scalar, c64};

static SURVEY_COLUMNS: Typed = typed!("survey_columns");
static SURVEY_ROWS: Typed = typed!("survey_rows");

/// With `u` the [probe] and `Â` the scaled matrix, the products are the elements of `Âᴴ u` and of `Â Âᴴ u`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct ColumnSurvey {
    /// 0 if a value is not finite. The column is then cleared.
    pub scale: f64,
    /// The sum of the squares of the scaled values.
    pub squares: f64,
    pub product: c64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct RowSurvey {
    /// The largest size before the columns were scaled, and after.
    pub largest: [f64; 2],
    pub product: c64,
}

/// Takes as many rows of the block as there are `rows`.
#[inline(never)]
pub fn survey<T: Scalar>(
    tasks: TileTasks,
    block: &Region<'_, T>,
    columns: &Data<'_, ColumnSurvey>,
    rows: &Data<'_, RowSurvey>,
) -> Result<()> {
    let task =
        tasks.begin(block, (block.update(), columns.write(), rows.write())).name("equilibrate");
    let task = task.cpu(|(mut block, columns, rows)| {
        let mut sums = Sums::new(rows.len());
        for (values, column) in block.columns_mut().zip(columns) {
            *column = vectorised(
                #[inline(always)]
                || sums.add(&mut values[..rows.len()]),
            );
        }
        for (at, row) in rows.iter_mut().enumerate() {
            let product = c64::new(sums.product[0][at], sums.product[1][at]);
            *row = RowSurvey { largest: [sums.largest[0][at], sums.largest[1][at]], product };
        }
    });
    let task = task.gpu(|gpu, (block, columns, rows)| {
        let shape = [rows.len(), block.cols(), block.pitch()];
        let by_columns = Launch::new([block.cols(), 1, 1], [THREADS, 1, 1]);
        let by_rows = Launch::new([rows.len().div_ceil(32), 1, 1], [32, 8, 1]);
        // SAFETY: the kernels are for this type, and each row and column has its result.
        unsafe {
            gpu.launch(SURVEY_COLUMNS.of::<T>(), by_columns, (&block, shape, &columns))?;
            gpu.launch(SURVEY_ROWS.of::<T>(), by_rows, (block, shape, columns, rows))
        }
    });
    Ok(task.submit()?)
}

/// The fields of the rows' surveys so far, as vectors.
struct Sums {
    probe: Vec<f64>,
    largest: [Vec<f64>; 2],
    product: [Vec<f64>; 2],
}

impl Sums {
    fn new(rows: usize) -> Self {
        let zeros = || [vec![0.0; rows], vec![0.0; rows]];
        Self { probe: (0..rows).map(probe).collect(), largest: zeros(), product: zeros() }
    }

    #[inline(always)]
    fn add<T: Scalar>(&mut self, values: &mut [T]) -> ColumnSurvey {
        const LANES: usize = 8;
        let (scale, len) = (scale_for(largest(values)), values.len());
        if scale == 0.0 {
            values.fill(T::zeroed());
        }
        let ([mut squares, mut re, mut im], mut first) = ([[0.0; LANES]; 3], 0);
        let (whole, rest) = values.as_chunks::<LANES>();
        for (values, probe) in whole.iter().zip(self.probe.as_chunks::<LANES>().0) {
            for lane in 0..LANES {
                let value = values[lane].to_c64() * scale;
                squares[lane] += value.re * value.re;
                re[lane] += value.re * probe[lane];
                if T::IS_COMPLEX {
                    squares[lane] += value.im * value.im;
                    im[lane] -= value.im * probe[lane];
                }
            }
            first += LANES;
        }
        let mut product = c64::new(re.iter().sum(), im.iter().sum());
        for (value, probe) in rest.iter().zip(&self.probe[first..]) {
            squares[0] += (value.to_c64() * scale).norm_sqr();
            product += (value.to_c64() * scale).conj() * probe;
        }
        let [raw, scaled] = self.largest.each_mut().map(|sizes| &mut sizes[..len]);
        let [re, im] = self.product.each_mut().map(|sums| &mut sums[..len]);
        scale_column(values, (scale, product), raw, scaled, re, im);
        ColumnSurvey { scale, squares: squares.iter().sum(), product }
    }
}

#[inline(always)]
fn scale_column<T: Scalar>(
    values: &mut [T],
    (scale, product): (f64, c64),
    raw: &mut [f64],
    scaled: &mut [f64],
    re: &mut [f64],
    im: &mut [f64],
) {
    let larger = |one: f64, other: f64| if one > other { one } else { other };
    for ((((value, raw), scaled), re), im) in values.iter_mut().zip(raw).zip(scaled).zip(re).zip(im)
    {
        let size = larger(value.real().abs(), value.to_c64().im.abs());
        (*raw, *scaled) = (larger(size, *raw), larger(size * scale, *scaled));
        *value = value.times(scale);
        if T::IS_COMPLEX {
            let term = value.to_c64() * product;
            (*re, *im) = (*re + term.re, *im + term.im);
        } else {
            *re += value.real() * product.re;
        }
    }
}
