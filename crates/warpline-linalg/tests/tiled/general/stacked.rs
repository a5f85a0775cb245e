//! Running an operation on stacks of reference matrices.

use warpline::device::DeviceSlice;
use warpline::{Place, Runtime};
use warpline_linalg::{Dense, Error, Layout, Op, Scalar, Stack, c64};

use super::wide::Wide;

/// How the stacks of a call lie in memory.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    pub layout: Layout,
    /// In memory that the runtime's first device has adopted, if it has one.
    pub is_resident: bool,
}

pub const MEMORIES: [Memory; 3] = [
    Memory { layout: Layout::RowMajor, is_resident: false },
    Memory { layout: Layout::ColumnMajor, is_resident: false },
    Memory { layout: Layout::RowMajor, is_resident: true },
];

pub type Operation<'o, T> =
    &'o dyn Fn(&[Stack<T>], &[Stack<T>], &[Stack<<T as Scalar>::Real>]) -> Result<(), Error>;

struct Held<T: Scalar> {
    stack: Stack<'static, T>,
    region: warpline::Region<'static, T>,
    _memory: Option<DeviceSlice<T>>,
}

impl Memory {
    fn hold<T: Scalar>(self, rt: &Runtime, matrices: &[Wide]) -> Held<T> {
        let (Wide { rows, cols, .. }, count) = (&matrices[0], matrices.len());
        let (len, lines) =
            if self.layout == Layout::RowMajor { (*cols, *rows) } else { (*rows, *cols) };
        let values = matrices.iter().flat_map(|each| each.dense::<T>(self.layout).into_vec());
        let values = Vec::from_iter(values);
        let (region, home, memory) = match rt.devices().first().filter(|_| self.is_resident) {
            None => (rt.region(values, len, count * lines).unwrap(), Place::Cpu, None),
            Some(device) => {
                let (stream, mut memory) =
                    (device.stream().unwrap(), device.alloc(values.len()).unwrap());
                memory.upload(&stream, &values).unwrap();
                // SAFETY: `run` waits for all tasks before it drops the memory.
                let region = unsafe {
                    rt.adopt_region(memory.view_mut().ptr(), len, count * lines, &stream)
                };
                (region.unwrap(), Place::Device(0), Some(memory))
            }
        };
        Held {
            stack: Stack::new(region.clone(), count, self.layout, home).unwrap(),
            region,
            _memory: memory,
        }
    }

    fn read<T: Scalar>(self, held: &Held<T>, count: usize) -> Vec<Wide> {
        let ((rows, cols), values) = (held.stack.shape(), held.region.to_vec().unwrap());
        let each = |index: usize| values[index * rows * cols..][..rows * cols].to_vec();
        (0..count)
            .map(|index| Wide::of(&Dense::new(each(index), rows, cols, self.layout).unwrap()))
            .collect()
    }

    /// The outputs of these shapes and then the real rows of these lengths, for each matrix.
    pub fn run<T: Scalar>(
        self,
        rt: &Runtime,
        inputs: &[&[Wide]],
        (shapes, lens): (&[(usize, usize)], &[usize]),
        operation: Operation<'_, T>,
    ) -> Result<Vec<Vec<Wide>>, Error> {
        let count = inputs[0].len();
        let unwritten = |rows, cols| vec![Wide::new(rows, cols, |_, _| f64::NAN); count];
        let inputs = Vec::from_iter(inputs.iter().map(|each| self.hold::<T>(rt, each)));
        let outputs =
            Vec::from_iter(shapes.iter().map(|&(m, n)| self.hold::<T>(rt, &unwritten(m, n))));
        let reals =
            Vec::from_iter(lens.iter().map(|&len| self.hold::<T::Real>(rt, &unwritten(1, len))));
        fn stacks<T: Scalar>(held: &[Held<T>]) -> Vec<Stack<'static, T>> {
            held.iter().map(|each| each.stack.clone()).collect()
        }
        let results = operation(&stacks(&inputs), &stacks(&outputs), &stacks(&reals)).map(|()| {
            let all = outputs.iter().map(|each| self.read(each, count));
            let all = Vec::from_iter(all.chain(reals.iter().map(|each| self.read(each, count))));
            (0..count).map(|index| all.iter().map(|each| each[index].clone()).collect()).collect()
        });
        let memory = inputs.into_iter().chain(outputs).map(|each| each._memory);
        let _memory =
            (Vec::from_iter(memory), Vec::from_iter(reals.into_iter().map(|each| each._memory)));
        let _ = rt.wait();
        results
    }
}

impl Wide {
    /// Each column times its value of a single row.
    pub fn times_diagonal(&self, values: &Self) -> Self {
        self.map(|_, j, value| value * values.at(0, j))
    }

    pub fn corner(&self, rows: usize, cols: usize) -> Self {
        Self::new(rows, cols, |i, j| self.at(i, j))
    }

    /// It differs from `expected` as a backward stable result does.
    #[track_caller]
    pub fn assert_reproduces<T: Scalar>(&self, expected: &Self, case: impl std::fmt::Debug) {
        let (error, side) = (self.minus(expected).norm(), self.rows.max(self.cols).max(8) as f64);
        assert!(
            error <= 30.0 * side * T::EPSILON * expected.norm(),
            "off by {error:e} in {}, {case:?}",
            T::NAME
        );
    }

    #[track_caller]
    pub fn assert_orthonormal<T: Scalar>(&self, case: impl std::fmt::Debug) {
        let error = self.op(Op::C).times(self).minus(&Self::identity(self.cols)).norm();
        assert!(
            error <= 30.0 * self.rows.max(8) as f64 * T::EPSILON,
            "off by {error:e} in {}, {case:?}",
            T::NAME
        );
    }

    /// Random, all zeros, all ones, of rank 3, with graded columns, near both ends of the range, and with a
    /// first row and column whose squares underflow.
    pub fn kinds<T: Scalar>(rows: usize, cols: usize) -> Vec<Self> {
        let (random, far) =
            (Self::random::<T>(rows, cols, 5), if T::EPSILON > 1e-10 { 1e33f64 } else { 1e250 });
        let scaled = |scale: &dyn Fn(usize) -> f64| random.map(|_, j, value| value * scale(j));
        let low_rank = Self::random::<T>(rows, 3, 6).times(&Self::random::<T>(3, cols, 7));
        let graded = scaled(&|j| T::EPSILON.powf(2.0 * j as f64 / cols as f64));
        let ones = random.map(|_, _, _| c64::ONE);
        let all = [
            scaled(&|_| 1.0),
            scaled(&|_| 0.0),
            ones,
            low_rank,
            graded,
            scaled(&|_| far),
            scaled(&|_| 1.0 / far),
            random.map(
                |i, j, value| if (i == 0) == (j == 0) { value } else { value * far.powf(-0.64) },
            ),
        ];
        all.map(|each| each.rounded::<T>()).into()
    }
}
