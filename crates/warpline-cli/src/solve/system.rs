//! A system, from its files to those of its solution.

use std::path::Path;

use warpline::{Place, Runtime};
use warpline_io::Files;
use warpline_linalg::dealt::Deal;
use warpline_linalg::file::{Reader, Writer};
use warpline_linalg::{Error, Scalar, Tiling, Triangle};

use super::figures::{Figures, Subject};
use super::flags::{Flags, Precision};
use super::messages::Messages;
use crate::failure::{Failure, Result};
use crate::matrices::{
    self, Element, ElementType, Input, Job, Names, Origin, Output, Shape, Solved, Source, Storage,
    Strategy,
};
use crate::options::Options;
use crate::outputs::Outputs;

/// B, with a file as its path or once it is open.
pub enum RightHandSide<F> {
    File(F),
    RowSums,
    Identity,
}

/// A system as the command line gives it.
pub struct Request<'a> {
    pub a: Origin<'a>,
    pub b: RightHandSide<&'a Path>,
    pub output: Option<&'a Path>,
    pub precision: Precision,
    pub flags: &'a Flags,
}

impl Request<'_> {
    pub fn run(&self, options: &Options) -> Result<()> {
        self.flags.check()?;
        let a = if let Origin::File(path) = self.a { Some(path) } else { None };
        let b = if let RightHandSide::File(path) = self.b { Some(path) } else { None };
        let files = Files::new()
            .reads(a.into_iter().chain(b))
            .writes(self.output.into_iter().chain(self.flags.factor.as_deref()), Writer::KIND);
        options.run(files, |rt, outputs| {
            let system = self.open(rt, outputs)?;
            let (subject, element) = (system.subject, system.element);
            let figures = matrices::run(rt, element, system)?;
            if options.json {
                figures.print_json(rt, subject)
            } else {
                figures.print_table(rt, subject)
            }
        })
    }

    /// All that can fail quickly comes before any matrix is loaded.
    fn open<'a>(&'a self, rt: &Runtime, outputs: &'a mut Outputs) -> Result<System<'a>> {
        let a = self.a.open()?;
        let n = a.shape().0;
        let (b, b_shape, is_vector) = match self.b {
            RightHandSide::File(path) => {
                let b = Input::open(path)?.into_right_hand_side(n);
                let (shape, is_vector) = (b.shape(), b.reader.is_vector());
                (RightHandSide::File(b), shape, is_vector)
            }
            RightHandSide::RowSums => (RightHandSide::RowSums, (n, 1), true),
            // The identity is not stored, so the inverse needs the memory of B and X of half its width.
            RightHandSide::Identity => (RightHandSide::Identity, (n, n.div_ceil(2)), false),
        };
        let b_file = if let RightHandSide::File(b) = &b { Some(b) } else { None };
        let is_complex = a.reader().is_some_and(Reader::is_complex);
        let is_mixed = self.precision == Precision::Mixed;
        let solver = self.flags.solver(a.reader().map_or(0.0, Reader::epsilon));
        Ok(System {
            x_file: Output::optional(rt, self.output, is_vector)?,
            factor_file: Output::optional(rt, self.flags.factor.as_deref(), false)?,
            subject: Subject { n, is_complex, is_mixed },
            element: ElementType {
                is_single: self.precision == Precision::F32,
                is_complex: is_complex || b_file.is_some_and(|b| b.reader.is_complex()),
            },
            shapes: [a.shape(), b_shape],
            strategy: Strategy { solver, is_mixed },
            tile: self.flags.tiles.size(),
            messages: Messages {
                names: Names {
                    a: a.name(),
                    b: b_file.map_or_else(|| a.name(), |b| b.name.clone()),
                },
                flags: self.flags,
            },
            origin: self.a,
            a,
            b,
            outputs,
        })
    }
}

/// A system whose files have been opened.
struct System<'a> {
    a: Source,
    origin: Origin<'a>,
    b: RightHandSide<Input>,
    x_file: Option<Output>,
    factor_file: Option<Output>,
    subject: Subject,
    element: ElementType,
    /// Those of A and B, for the plan.
    shapes: [Shape; 2],
    strategy: Strategy,
    tile: Option<usize>,
    messages: Messages<'a>,
    outputs: &'a mut Outputs,
}

impl Job for System<'_> {
    type Found = Figures;

    fn run<T: Element, S: Storage<T>>(self, rt: &Runtime) -> Result<Figures> {
        let Self { messages, strategy, subject: Subject { n, .. }, .. } = self;
        let failure = &|error| messages.failure(error);
        let storage =
            S::for_system(rt, strategy.solver, self.shapes, self.tile).map_err(failure)?;

        let has_default = matches!(self.b, RightHandSide::RowSums);
        let b = match self.b {
            RightHandSide::File(b) => Some(storage.read_finite(b)?),
            RightHandSide::RowSums | RightHandSide::Identity => None,
        };
        let a = storage.load(self.a, Deal::Symmetric).map_err(Failure::of_file_or(failure))?;
        let b = if has_default { Some(default_b(&storage, &a, n, &messages.names.a)?) } else { b };

        let Solved { solution, a, time } = storage
            .solve(strategy, a, self.origin, b.as_ref())
            .map_err(Failure::of_file_or(failure))?;
        let residual = match b {
            Some(b) => storage.residual(a, &solution.x, b),
            None => residual_of_inverse(&storage, a, &solution.x, n),
        };
        let residual = residual.map_err(failure)?;
        if !residual.is_finite() {
            return Err(messages.names.out_of_range(T::Real::NAME));
        }

        if let Some(file) = self.x_file {
            storage.write(self.outputs, file, &solution.x, None)?;
        }
        if let Some((file, factor)) = self.factor_file.zip(solution.factor.as_ref()) {
            storage.write(self.outputs, file, factor, Some(Triangle::Lower))?;
        }
        Ok(Figures::new(&solution, residual, time))
    }
}

/// `a` times a vector of ones.
fn default_b<T: Element, S: Storage<T>>(
    storage: &S,
    a: &S::Matrix,
    n: usize,
    name: &str,
) -> Result<S::Matrix> {
    let about = &Failure::about(name);
    let is_finite = |matrix: &S::Matrix| match storage.check_finite(matrix) {
        Err(Error::NotFinite { .. }) => Ok(false),
        result => result.map(|()| true).map_err(about),
    };
    let sums = storage.row_sums(a).map_err(about)?;
    if is_finite(&sums)? {
        Ok(sums)
    } else if is_finite(a)? {
        Err(Failure::RowSumOverflows(name.into()))
    } else {
        // The solver will refuse `a`, and name the same value as with any other right-hand side.
        storage.vector(vec![T::zeroed(); n]).map_err(about)
    }
}

/// The residual of `X v` as the solution for a fixed random `v`. It estimates that of `X` as the solution
/// for the identity, which would take as long as the inverse.
fn residual_of_inverse<T: Element, S: Storage<T>>(
    storage: &S,
    a: S::Matrix,
    x: &S::Matrix,
    n: usize,
) -> Result<f64, Error> {
    let mut rng = fastrand::Rng::with_seed(0);
    let v = storage.vector(Vec::from_iter((0..n).map(|_| T::from_f64(2.0 * rng.f64() - 1.0))))?;
    let on_cpu = Tiling::new(storage.product_tiling(n, 1, n).size, Place::Cpu);
    storage.residual(a, &storage.multiply(x, &v, on_cpu)?, v)
}
