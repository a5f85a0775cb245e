//! Reads the elements in bulk, straight into the matrix where they need no conversion.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use super::CHUNK;
use super::header::Header;
use crate::dealt::LocalTiles;
use crate::file::conversion::{Target, Underflows};
use crate::file::error::{Cause, PathlessError};
use crate::file::source::{Stream, fill};
use crate::{Dense, Layout, Scalar};

/// A `.npy` file, read up to its first element.
pub(in crate::file) struct Body {
    pub header: Header,
    stream: Stream,
    /// The file beneath `stream`, if it is seekable.
    file: Option<File>,
    /// The bytes of elements that have been read or passed over.
    consumed: u64,
    /// Elements on their way to be converted.
    stored: Vec<u8>,
    underflows: Underflows,
}

impl Body {
    pub fn open(
        mut stream: Stream,
        len: Option<u64>,
        file: Option<File>,
    ) -> Result<Self, PathlessError> {
        let header = Header::read(&mut stream)?;
        let expected = header.data_len;
        match len.map(|len| len.saturating_sub(header.len)) {
            Some(consumed) if consumed < expected => {
                Err(Cause::MissingBytes { expected, found: consumed }.into())
            }
            Some(consumed) if consumed > expected => Err(Cause::TrailingBytes.into()),
            _ => Ok(Self {
                header,
                stream,
                file,
                consumed: 0,
                stored: Vec::new(),
                underflows: Underflows::default(),
            }),
        }
    }

    /// Reads a single row as a column, which has the same bytes.
    pub fn transpose_row(&mut self) {
        let header = &mut self.header;
        (header.rows, header.cols, header.layout) = (header.cols, 1, Layout::ColumnMajor);
    }

    pub fn read<T: Scalar>(
        mut self,
        report: &mut dyn FnMut(),
    ) -> Result<(Dense<T>, Underflows), PathlessError> {
        let Header { rows, cols, layout, .. } = self.header;
        let mut matrix = Dense::<T>::zeros(rows, cols, layout)?;
        for chunk in matrix.values.chunks_mut(CHUNK) {
            report();
            self.next(chunk)?;
        }
        Ok((matrix, self.end()?))
    }

    /// `layout` is that of the tiles, which differs from the file's for one column only.
    pub fn read_local<T: Scalar>(
        mut self,
        local: &mut LocalTiles<'_, T>,
        layout: Layout,
    ) -> Result<Underflows, PathlessError> {
        if let Some(file) = &mut self.file {
            file.seek(SeekFrom::Start(self.header.len))?;
            self.stream = Box::new(file.try_clone()?);
        }
        let (lines, length) = layout.major_minor(self.header.rows, self.header.cols);
        for line in 0..if length == 0 { 0 } else { lines } {
            for (within, values) in local.segments(line) {
                self.skip_to(((line * length + within) * self.header.element.size) as u64)?;
                self.next(values)?;
            }
        }
        self.skip_to(self.header.data_len)?;
        self.end()
    }

    fn skip_to(&mut self, byte: u64) -> Result<(), Cause> {
        let gap = byte - self.consumed;
        self.consumed += match &mut self.file {
            _ if gap == 0 => 0,
            Some(file) => file.seek(SeekFrom::Start(self.header.len + byte)).map(|_| gap)?,
            None => io::copy(&mut self.stream.by_ref().take(gap), &mut io::sink())?,
        };
        self.check_has_reached(byte)
    }

    fn next<T: Scalar>(&mut self, values: &mut [T]) -> Result<(), Cause> {
        let Header { rows, cols, layout, element, .. } = self.header;
        let (first, len) = (self.consumed as usize / element.size, values.len() * element.size);
        let bytes = if element.is::<T>() {
            bytemuck::cast_slice_mut(values)
        } else {
            self.stored.resize(len, 0);
            &mut self.stored[..]
        };
        let end = self.consumed + len as u64;
        self.consumed += fill(&mut self.stream, bytes)? as u64;
        self.check_has_reached(end)?;
        if element.is::<T>() {
            return Ok(());
        }
        element.convert(&self.stored, values, &mut |index, loss| {
            let (at, len) = (first + index, layout.major_minor(rows, cols).1);
            self.underflows.record(layout.major_minor(at / len, at % len), loss, Target::of::<T>())
        })
    }

    fn check_has_reached(&self, byte: u64) -> Result<(), Cause> {
        let (expected, consumed) = (self.header.data_len, self.consumed);
        if consumed < byte {
            Err(Cause::MissingBytes { expected, found: consumed })
        } else {
            Ok(())
        }
    }

    /// Reading to the end is also what makes gzip verify its checksum.
    fn end(mut self) -> Result<Underflows, PathlessError> {
        if fill(&mut self.stream, &mut [0])? > 0 {
            return Err(Cause::TrailingBytes.into());
        }
        Ok(self.underflows)
    }
}
