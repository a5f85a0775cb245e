//! Reads the elements in bulk, straight into the matrix where they need no conversion.

use super::CHUNK;
use super::header::Header;
use crate::file::error::{Cause, Fault};
use crate::file::source::{Stream, fill};
use crate::{Dense, Layout, Real};

/// A `.npy` file, read up to its first element.
pub(in crate::file) struct Body {
    pub header: Header,
    stream: Stream,
}

impl Body {
    pub fn open(mut stream: Stream, len: Option<u64>) -> Result<Self, Fault> {
        let header = Header::read(&mut stream)?;
        let expected = header.data_len;
        match len.map(|len| len.saturating_sub(header.len)) {
            Some(found) if found < expected => Err(Cause::MissingBytes { expected, found }.into()),
            Some(found) if found > expected => Err(Cause::TrailingBytes.into()),
            _ => Ok(Self { header, stream }),
        }
    }

    pub fn read<T: Real>(mut self, report: &mut dyn FnMut()) -> Result<Dense<T>, Fault> {
        let Header { rows, cols, layout, element, data_len: expected, .. } = self.header;
        let mut matrix = Dense::<T>::zeros(rows, cols, layout)?;
        let mut found = 0;
        let mut read_exactly = |bytes: &mut [u8]| {
            let count = fill(&mut self.stream, bytes)?;
            found += count as u64;
            if count < bytes.len() {
                return Err(Cause::MissingBytes { expected, found });
            }
            Ok(())
        };
        let mut stored = Vec::new();
        for (number, chunk) in matrix.values.chunks_mut(CHUNK).enumerate() {
            report();
            if element.is::<T>() {
                read_exactly(bytemuck::cast_slice_mut(chunk))?;
                continue;
            }
            stored.resize(chunk.len() * element.size, 0);
            read_exactly(&mut stored)?;
            element.convert(&stored, chunk).map_err(|index| {
                let at = number * CHUNK + index;
                match layout {
                    Layout::RowMajor => Cause::overflow::<T>(at / cols, at % cols),
                    Layout::ColumnMajor => Cause::overflow::<T>(at % rows, at / rows),
                }
            })?;
        }
        // Reading to the end is also what makes gzip verify its checksum.
        if fill(&mut self.stream, &mut [0])? > 0 {
            return Err(Cause::TrailingBytes.into());
        }
        Ok(matrix)
    }
}
