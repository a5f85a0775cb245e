//! The commands' matrix files.

use std::path::Path;

use warpline::Runtime;
use warpline_linalg::dealt::Deal;
use warpline_linalg::file::{DealtError, Reader, Writer, stage_dealt};
use warpline_linalg::{Dense, Matrix, Real, Tiling, Triangle};

use crate::failure::{Failure, Result, name};
use crate::outputs::Outputs;
use crate::progress::Bar;

/// A file whose header has been read.
pub struct Input {
    pub name: String,
    pub reader: Reader,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { name: name(path), reader: Reader::open(path)? })
    }

    /// For right-hand sides of `n` rows. One row of `n` values can only mean a vector.
    pub fn with_rows(self, n: usize) -> Self {
        let is_row = n != 1 && self.shape() == (1, n);
        Self { reader: if is_row { self.reader.row_as_vector() } else { self.reader }, ..self }
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.reader.rows(), self.reader.cols())
    }

    pub fn read<T: Real>(self) -> Result<Dense<T>> {
        let mut bar = Bar::new(format!("reading {}", self.name));
        Ok(self.reader.read(|done, total| bar.set(done, total))?)
    }

    pub fn read_distributed<T: Real>(
        self,
        rt: &Runtime,
        tiling: Tiling,
        deal: Deal,
    ) -> Result<Matrix<'static, T>> {
        self.reader.read_dealt(rt, tiling, deal).map_err(|error| with_inputs(&self.name, error))
    }
}

/// Rank 0's writer for an output that was asked for.
pub fn writer(rt: &Runtime, path: Option<&Path>, is_vector: bool) -> Result<Option<Writer>> {
    let writer = path.filter(|_| rt.rank() == 0).map(Writer::create).transpose()?;
    Ok(writer.map(|writer| writer.as_vector(is_vector)))
}

pub fn write<T: Real>(outputs: &mut Outputs, writer: Option<Writer>, matrix: &Dense<T>) {
    let Some(writer) = writer else { return };
    outputs.write(|| {
        let path = writer.path().to_owned();
        let mut bar = Bar::new(format!("writing {}", name(&path)));
        writer.stage(matrix.view(), |done, total| bar.set(done, total))?.commit()?;
        Ok(path)
    });
}

/// The same for a matrix that is distributed over ranks, which all call this. A triangle is all
/// that counts of its matrix.
pub fn write_distributed<T: Real>(
    outputs: &mut Outputs,
    writer: Option<Writer>,
    matrix: &Matrix<'_, T>,
    triangle: Option<Triangle>,
) -> Result<()> {
    let path = writer.as_ref().map_or("the output".into(), |writer| writer.path().to_owned());
    let mut job = Ok(());
    let staged = outputs.attempt(|| match stage_dealt(writer, matrix, triangle) {
        Ok(staged) => Ok(staged),
        Err(DealtError::File(error)) => Err(error.into()),
        Err(DealtError::Tiles(error)) => {
            job = Err(Failure::about(&name(&path))(error));
            Ok(None)
        }
    });
    if let Some(staged) = staged.flatten() {
        outputs.write(|| Ok(staged.commit().map(|()| path)?));
    }
    job
}

fn with_inputs(name: &str, error: DealtError) -> Failure {
    match error {
        DealtError::File(error) => error.into(),
        DealtError::Tiles(error) => Failure::about(name)(error),
    }
}
