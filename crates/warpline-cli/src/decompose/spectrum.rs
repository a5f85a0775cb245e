//! The eigenvalues or singular values of a matrix, and their vectors, from file to files.

use std::path::PathBuf;
use std::time::Instant;

use warpline::Runtime;
use warpline_io::Files;
use warpline_linalg::file::Writer;
use warpline_linalg::{self as linalg, Dense, DenseRef, Layout, Scalar};

use super::figures::Figures;
use super::flags::Flags;
use crate::failure::{Failure, Result};
use crate::matrices::{Element, ElementJob, Input, Output, Shape};
use crate::outputs::Outputs;
use crate::progress;

#[derive(Clone, Copy)]
pub enum Kind {
    Eigh,
    Svd { rcond: Option<f64> },
}

/// The values, and the matrices of vectors if they were computed: V, or U and VT.
type Parts<T> = (Vec<<T as Scalar>::Real>, Vec<Dense<T>>);

impl Kind {
    /// Checks all that the shape decides.
    fn plan<T: Scalar>(self, (rows, cols): Shape, has_vectors: bool) -> linalg::Result<()> {
        match self {
            Self::Eigh if rows != cols => Err(linalg::Error::NotSquare { rows, cols }),
            _ => linalg::plan_spectrum::<T>((rows, cols), has_vectors),
        }
    }

    fn decompose<T: Scalar>(
        self,
        rt: &Runtime,
        a: DenseRef<'_, T>,
        has_vectors: bool,
    ) -> linalg::Result<Parts<T>> {
        match (self, has_vectors) {
            (Self::Eigh, false) => Ok((linalg::eigvalsh(rt, a)?, vec![])),
            (Self::Eigh, true) => linalg::eigh(rt, a).map(|it| (it.values, vec![it.vectors])),
            (Self::Svd { .. }, false) => Ok((linalg::svdvals(rt, a)?, vec![])),
            (Self::Svd { .. }, true) => linalg::svd(rt, a).map(|it| (it.values, vec![it.u, it.vt])),
        }
    }
}

/// A decomposition as the command line gives it.
pub struct Request {
    pub kind: Kind,
    pub a: PathBuf,
    pub values: Option<PathBuf>,
    /// One for each matrix of [`Parts`].
    pub vectors: Vec<Option<PathBuf>>,
}

impl Request {
    pub fn run(self, flags: &Flags) -> Result<()> {
        let Self { kind, a, values, vectors } = self;
        let written = values.iter().chain(vectors.iter().flatten());
        flags.options.run(Files::new().reads([&a]).writes(written, Writer::KIND), |rt, outputs| {
            let a = match kind {
                Kind::Eigh => Input::open_square(&a)?,
                Kind::Svd { .. } => Input::open(&a)?,
            };
            let values = Output::optional(rt, values.as_deref(), true)?;
            let vectors = vectors.iter().map(|path| Output::optional(rt, path.as_deref(), false));
            let (vectors, is_complex) = (vectors.collect::<Result<_>>()?, a.reader.is_complex());
            flags.run_and_report(rt, is_complex, Opened { kind, a, values, vectors, outputs })
        })
    }
}

/// A request whose files have been opened.
struct Opened<'a> {
    kind: Kind,
    a: Input,
    values: Option<Output>,
    vectors: Vec<Option<Output>>,
    outputs: &'a mut Outputs,
}

impl ElementJob for Opened<'_> {
    type Found = Figures;

    fn run<T: Element>(self, rt: &Runtime) -> Result<Figures> {
        let (kind, name, (m, n)) = (self.kind, self.a.name.clone(), self.a.shape());
        let (about, has_vectors) =
            (&Failure::about(&name), self.vectors.iter().any(Option::is_some));
        kind.plan::<T>((m, n), has_vectors).map_err(about)?;
        let a = self.a.read::<T>()?;

        let (began, decompose) = (Instant::now(), || kind.decompose(rt, a.view(), has_vectors));
        let (values, vectors) = progress::with_clock("decomposing", decompose).map_err(about)?;
        let time = began.elapsed();

        if let Some(file) = self.values {
            let column = DenseRef::new(&values, values.len(), 1, Layout::ColumnMajor);
            file.write(self.outputs, column.expect("each row has a value"));
        }
        for (file, matrix) in self.vectors.into_iter().zip(vectors) {
            if let Some(file) = file {
                file.write(self.outputs, matrix.view());
            }
        }
        let counts = match kind {
            Kind::Eigh => vec![("n", n)],
            Kind::Svd { rcond } => {
                vec![("m", m), ("n", n), ("rank", linalg::rank(&values, (m, n), rcond))]
            }
        };
        Ok(Figures::new(counts, &values, time))
    }
}
