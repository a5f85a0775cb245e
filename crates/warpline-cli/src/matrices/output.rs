//! A matrix file that was asked for.

use std::path::{Path, PathBuf};

use warpline::Runtime;
use warpline_linalg::file::Writer;

use crate::failure::Result;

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
}
