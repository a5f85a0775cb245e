//! A matrix file that was asked for.

use std::path::{Path, PathBuf};

use warpline::Runtime;
use warpline_linalg::file::Writer;
use warpline_linalg::{DenseRef, Scalar};

use crate::failure::{Result, name};
use crate::outputs::Outputs;
use crate::progress::Bar;

pub struct Output {
    pub path: PathBuf,
    /// Only rank 0 has one.
    pub writer: Option<Writer>,
}

impl Output {
    /// Checks that the file can be written, and changes nothing yet.
    pub fn create(rt: &Runtime, path: &Path, is_vector: bool) -> Result<Self> {
        let writer = (rt.rank() == 0).then(|| Writer::create(path)).transpose()?;
        Ok(Self { path: path.into(), writer: writer.map(|writer| writer.as_vector(is_vector)) })
    }

    /// The same for a file that need not be asked for.
    pub fn optional(rt: &Runtime, path: Option<&Path>, is_vector: bool) -> Result<Option<Self>> {
        path.map(|path| Self::create(rt, path, is_vector)).transpose()
    }

    /// Writes a matrix from host memory. A failure is kept in `outputs`.
    pub fn write<T: Scalar>(self, outputs: &mut Outputs, matrix: DenseRef<'_, T>) {
        let Self { path, writer: Some(writer) } = self else { return };
        outputs.write(|| {
            let mut bar = Bar::new(format!("writing {}", name(&path)));
            writer.stage(matrix, |done, total| bar.set(done, total))?.commit()?;
            Ok(path)
        });
    }
}
