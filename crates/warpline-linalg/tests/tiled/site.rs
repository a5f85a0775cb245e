//! Running one test in both element types, on every kind of device.

use warpline::{Devices, Place, Runtime, Stats};
use warpline_linalg::{Layout, Matrix, Real, Tiling};

use crate::plain::Plain;
use crate::target::Target;

/// As `test_on!`, for functions that take an element type and a [`Site`].
macro_rules! test_reals_on {
    ($kinds:tt: $($test:ident),+ $(,)?) => {$(
        mod $test {
            fn in_both_types(target: &$crate::target::Target) {
                let site = $crate::site::Site::of(target);
                super::$test::<f32>(&site);
                super::$test::<f64>(&site);
            }

            mod on {
                test_on!(@kinds $kinds in_both_types);
            }
        }
    )+};
}

/// The tile size of most tests.
pub const TILE: usize = 8;
/// Sizes around the edges of such tiles.
pub const SIZES: [usize; 6] = [0, 1, TILE - 1, TILE, TILE + 1, 3 * TILE + 7];

/// A runtime, and the place in it that is under test.
pub struct Site {
    pub rt: Runtime,
    pub place: Place,
    /// Differs between the runs of one test.
    pub seed: u64,
}

impl Site {
    pub fn of(target: &Target) -> Self {
        let place = if target.devices.is_empty() { Place::Cpu } else { Place::Device(0) };
        Self { rt: target.runtime(), place, seed: target.seed }
    }

    /// The same devices under a runtime that batches all it can, however fast they are.
    pub fn with_fixed_batches(&self) -> Self {
        let builder = Runtime::builder().devices(Devices::Given(self.rt.devices()));
        Self { rt: builder.deterministic(true).build().unwrap(), ..*self }
    }

    pub fn tiling(&self, size: usize) -> Tiling {
        Tiling::new(size, self.place)
    }

    /// A column-major copy that the runtime owns.
    pub fn matrix<T: Real>(&self, plain: &Plain, tile: usize) -> Matrix<'static, T> {
        Matrix::from_dense(&self.rt, plain.dense(Layout::ColumnMajor), self.tiling(tile)).unwrap()
    }

    /// What `work` and the tasks that it submits add to the counters.
    pub fn counted(&self, work: impl FnOnce()) -> Stats {
        let before = self.rt.stats();
        work();
        self.rt.wait().unwrap();
        self.rt.stats().since(&before)
    }
}
