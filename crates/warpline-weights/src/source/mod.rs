//! A file that many threads read at once.
//!
//! It is never mapped: mapped pages count as the process's memory, and a mapped file that shrinks
//! kills it.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::Cause;

pub(crate) struct Source {
    path: PathBuf,
    /// `None` if each read opens the file anew.
    file: Option<File>,
    stamp: Stamp,
}

/// A length and the time of the last change.
type Stamp = (u64, Option<SystemTime>);

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.len(), metadata.modified().ok())
}

impl Source {
    pub fn open(path: &Path) -> Result<Self, Cause> {
        let file = open_regular(path)?;
        let stamp = stamp(&file.metadata()?);
        Ok(Self { path: std::path::absolute(path)?, file: Some(file), stamp })
    }

    /// Closes the descriptor. Later reads open the file each time.
    pub fn close(&mut self) {
        self.file = None;
    }

    /// The length when it was opened.
    pub fn len(&self) -> u64 {
        self.stamp.0
    }

    pub fn len_now(&self) -> Option<u64> {
        self.metadata().ok().map(|metadata| metadata.len())
    }

    pub fn check_unchanged(&self) -> Result<(), Cause> {
        if stamp(&self.metadata()?) == self.stamp { Ok(()) } else { Err(Cause::Changed) }
    }

    fn metadata(&self) -> io::Result<Metadata> {
        self.file.as_ref().map_or_else(|| fs::metadata(&self.path), File::metadata)
    }

    /// The range lies within [`len`](Self::len).
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Cause> {
        let result = match &self.file {
            Some(file) => read_exact_at(file, buffer, offset),
            None => read_exact_at(&open_regular(&self.path)?, buffer, offset),
        };
        result.map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => Cause::Changed,
            _ => error.into(),
        })
    }

    pub fn to_vec(&self, offset: u64, len: u64) -> Result<Vec<u8>, Cause> {
        let mut bytes = vec![0; len as usize];
        self.read(offset, &mut bytes).map(|()| bytes)
    }
}

/// Checks the file's type first, since opening a pipe waits for its writer.
fn open_regular(path: &Path) -> Result<File, Cause> {
    if fs::metadata(path)?.is_file() { Ok(File::open(path)?) } else { Err(Cause::NotAFile) }
}

#[cfg(unix)]
fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
    while !buffer.is_empty() {
        match std::os::windows::fs::FileExt::seek_read(file, buffer, offset)? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            read => (buffer, offset) = (&mut buffer[read..], offset + read as u64),
        }
    }
    Ok(())
}

#[cfg(not(any(unix, windows)))]
fn read_exact_at(_: &File, _: &mut [u8], _: u64) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}
