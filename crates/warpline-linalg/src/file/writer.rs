//! Writes a file beside its target and renames it, so that it appears whole or not at all.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use super::error::{Cause, Error, Fault};
use super::{market, npy};
use crate::{DenseRef, Layout, Real};

/// A path that a matrix can be written to.
///
/// Create it before a long computation, so that a mistyped path costs nothing.
///
/// ```
/// use warpline_linalg::file::{Reader, Writer};
/// use warpline_linalg::{DenseRef, Layout};
///
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("x.npy");
/// let writer = Writer::create(&path)?.as_vector(true);
///
/// let x = DenseRef::new(&[1.0, 2.0, 3.0], 3, 1, Layout::ColumnMajor)?;
/// writer.stage(x, |_, _| {})?.commit()?;
/// assert!(Reader::open(&path)?.is_vector());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Writer {
    path: PathBuf,
    /// `path` with symbolic links followed, since a rename would replace the link itself.
    target: PathBuf,
    pub(super) format: Format,
    vector: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Format {
    Npy,
    Market,
}

impl Writer {
    /// Checks that `path` ends in `.npy` or `.mtx` and can be written. Changes nothing on disk.
    pub fn create(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::check(path).map_err(|fault| fault.in_file(path))
    }

    fn check(path: &Path) -> Result<Self, Fault> {
        if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) {
            return Err(Cause::NotAFile.into());
        }
        let format = match path.extension() {
            Some(name) if name.eq_ignore_ascii_case("npy") => Format::Npy,
            Some(name) if name.eq_ignore_ascii_case("mtx") => Format::Market,
            _ => return Err(Cause::UnknownExtension.into()),
        };
        let target = follow_links(path)?;
        let folder = folder_of(&target);
        match fs::metadata(folder) {
            Ok(metadata) if metadata.is_dir() => check_writable(folder)?,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => return Err(Cause::NoFolder(folder.to_owned()).into()),
        }
        match fs::metadata(&target) {
            // A rename would replace a read-only file without complaint.
            Ok(metadata) if metadata.is_file() => check_writable(&target)?,
            Ok(_) => return Err(Cause::NotAFile.into()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(error.into()),
        }
        Ok(Self { path: path.to_owned(), target, format, vector: false })
    }

    /// Whether to write a single column as a one-dimensional `.npy` array. This has no effect on
    /// other shapes or on Matrix Market files.
    #[must_use]
    pub fn as_vector(self, vector: bool) -> Self {
        Self { vector, ..self }
    }

    /// Writes `matrix` to a temporary file beside the target and flushes it to disk.
    ///
    /// `progress` gets the number of values written so far and their total.
    pub fn stage<T: Real>(
        self,
        matrix: DenseRef<'_, T>,
        mut progress: impl FnMut(u64, Option<u64>),
    ) -> Result<Staged, Error> {
        let total = (matrix.rows * matrix.cols) as u64;
        let mut draft = self.begin::<T>((matrix.rows, matrix.cols), matrix.layout)?;
        draft.append(matrix, &mut |done| progress(done, Some(total)))?;
        draft.finish().inspect(|_| progress(total, Some(total)))
    }

    pub(super) fn begin<T: Real>(
        self,
        shape: (usize, usize),
        layout: Layout,
    ) -> Result<Draft, Error> {
        let begun = temporary_beside(&self.target).and_then(|temporary| {
            let (file, temporary) = temporary.into_parts();
            let mut out = BufWriter::with_capacity(1 << 18, file);
            match self.format {
                Format::Npy => npy::write_header::<T>(&mut out, shape, layout, self.vector)?,
                Format::Market => market::write_header(&mut out, shape)?,
            }
            Ok((out, temporary))
        });
        let (out, temporary) = begun.map_err(|error| self.failure(error))?;
        Ok(Draft { writer: self, out, temporary })
    }

    fn failure(&self, error: io::Error) -> Error {
        Fault::from(error).in_file(&self.path)
    }
}

/// A temporary file that has its header.
pub(super) struct Draft {
    writer: Writer,
    out: BufWriter<fs::File>,
    temporary: TempPath,
}

impl Draft {
    /// Takes the next lines of the header's layout, or for Matrix Market the next columns.
    pub fn append<T: Real>(
        &mut self,
        panel: DenseRef<'_, T>,
        report: &mut dyn FnMut(u64),
    ) -> Result<(), Error> {
        let written = match self.writer.format {
            Format::Npy => npy::write_values(&mut self.out, panel, report),
            Format::Market => market::write_values(&mut self.out, panel, report),
        };
        written.map_err(|error| self.writer.failure(error))
    }

    pub fn finish(self) -> Result<Staged, Error> {
        let Self { writer, mut out, temporary } = self;
        // Otherwise a crash could leave the new name on a file whose data never arrived.
        let flushed = out.flush().and_then(|()| out.get_ref().sync_all());
        flushed.map_err(|error| writer.failure(error))?;
        Ok(Staged { temporary, path: writer.path, target: writer.target })
    }
}

/// A complete file under a temporary name. Dropping it removes the file.
///
/// Staging every output before committing any keeps a full disk from leaving only some of them.
///
/// ```
/// use warpline_linalg::file::Writer;
/// use warpline_linalg::{DenseRef, Layout};
///
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("a.npy");
/// let a = DenseRef::new(&[1.0], 1, 1, Layout::RowMajor)?;
/// let staged = Writer::create(&path)?.stage(a, |_, _| {})?;
/// assert!(!path.exists());
/// staged.commit()?;
/// assert!(path.exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "the file is removed unless it is committed"]
pub struct Staged {
    temporary: TempPath,
    path: PathBuf,
    target: PathBuf,
}

impl Staged {
    /// Gives the file its name, replacing any file that had it.
    pub fn commit(self) -> Result<(), Error> {
        self.temporary
            .persist(&self.target)
            .map_err(|failure| Fault::from(failure.error).in_file(&self.path))
    }
}

/// Unlike `fs::canonicalize`, this follows a link to a file that does not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        match fs::read_link(&path) {
            Ok(next) => path = folder_of(&path).join(next),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn check_writable(path: &Path) -> Result<(), Cause> {
    write_access(path).map_err(|reason| Cause::NotWritable { path: path.to_owned(), reason })
}

/// Asks the kernel, since mode bits say nothing of access lists and read-only mounts.
#[cfg(unix)]
fn write_access(path: &Path) -> io::Result<()> {
    let path = std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: `path` is a NUL-terminated string that outlives the call.
    match unsafe { libc::access(path.as_ptr(), libc::W_OK) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(not(unix))]
fn write_access(path: &Path) -> io::Result<()> {
    let metadata = fs::metadata(path)?;
    if metadata.is_file() && metadata.permissions().readonly() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Ok(())
}

/// An empty file with the permissions of `target`, or those of any new file if there is none.
fn temporary_beside(target: &Path) -> io::Result<NamedTempFile> {
    let existing = fs::metadata(target).ok().map(|metadata| metadata.permissions());
    let mut builder = tempfile::Builder::new();
    builder.prefix(".warpline-").suffix(".tmp");
    #[cfg(unix)]
    if existing.is_none() {
        // The umask narrows this, as it does for `File::create`.
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    }
    let temporary = builder.tempfile_in(folder_of(target))?;
    if let Some(permissions) = existing {
        // File systems without modes refuse this, and the file is no worse for it.
        let _ = temporary.as_file().set_permissions(permissions);
    }
    Ok(temporary)
}
