//! Any square system, in all four types.

/// As `test_reals_on!`, for the complex types too.
macro_rules! test_scalars_on {
    ($kinds:tt: $($test:ident),+ $(,)?) => {$(
        mod $test {
            fn in_all_types(target: &$crate::target::Target) {
                super::$test::<f32>(target);
                super::$test::<f64>(target);
                super::$test::<warpline_linalg::c32>(target);
                super::$test::<warpline_linalg::c64>(target);
            }

            mod on {
                test_on!(@kinds $kinds in_all_types);
            }
        }
    )+};
}

mod accuracy;
mod choice;
mod factors;
mod hazards;
mod least_squares;
mod mixed;
mod products;
mod qr;
mod ranks;
mod spectra;
mod stacked;
mod stacks;
mod wide;

use warpline_linalg::{Layout, Solver};

const LAYOUTS: [Layout; 2] = [Layout::RowMajor, Layout::ColumnMajor];

fn solver() -> Solver {
    Solver::new().tile(Some(crate::site::TILE))
}
