//! Writing outputs.
//!
//! [`rule`] says which files a command may replace. An [`Output`] finds its [`destination`] and begins
//! a [`draft`], which is a [`temporary`] file until it has the old one's [`access`] and takes its name.

mod access;
mod destination;
mod draft;
mod error;
mod identity;
mod rule;
mod temporary;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use self::access::Access;
use self::destination::Destination;
pub use self::destination::{is_stdout, is_stream};
pub use self::draft::{Draft, Staged};
use self::error::Result;
pub use self::error::{Cause, Error};
pub use self::identity::is_same_file;
pub use self::rule::{Files, Kind};
pub use self::temporary::abandon_outputs;

/// A path that has been checked to be writable, and has not been touched.
///
/// A file appears whole or not at all, through any symbolic links. One that is replaced keeps its
/// owner, group, mode and ACL. A [stream](is_stream) is appended to as the bytes come.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("result.txt");
/// let output = warpline_io::Output::new(&path)?; // before the work
/// assert!(!path.exists());
/// output.write(b"42")?;
/// assert_eq!(std::fs::read(&path)?, b"42");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Output {
    path: PathBuf,
    destination: Destination,
}

impl Output {
    /// Fails if `path` cannot be written, or if its file could not keep its access. It does not ask
    /// what the file is: [`Files`] does.
    pub fn new(path: impl AsRef<Path>) -> Result<Self> {
        Self::checked(path.as_ref(), Destination::of(path.as_ref()))
    }

    /// [`new`](Self::new), except that a symbolic link at `path` is replaced. The file that it led to
    /// is left to those who share it, as in a download cache.
    pub fn replacing_link(path: impl AsRef<Path>) -> Result<Self> {
        Self::checked(path.as_ref(), Destination::replacing_link(path.as_ref()))
    }

    /// A file that will take the first of `name.ext`, `name-2.ext` and so on that is free.
    pub fn unnamed(preferred: impl AsRef<Path>) -> Result<Self> {
        Self::checked(preferred.as_ref(), Destination::unique(preferred.as_ref()))
    }

    fn checked(path: &Path, destination: Result<Destination, Cause>) -> Result<Self> {
        let destination =
            destination.and_then(|found| check_writable(path, &found).map(|()| found));
        Ok(Self { path: path.into(), destination: destination.map_err(|cause| cause.of(path))? })
    }

    /// The path as the caller gave it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Starts to write. For a named pipe, this waits for its reader.
    pub fn begin(&self) -> Result<Draft> {
        Draft::new(self).map_err(|error| Cause::from(error).of(&self.path))
    }

    /// Writes all the contents, under a temporary name.
    pub fn stage(&self, contents: &[u8]) -> Result<Staged> {
        let mut draft = self.begin()?;
        draft.write_all(contents).map_err(|error| Cause::from(error).of(&self.path))?;
        draft.finish()
    }

    /// [Stages](Self::stage) the contents and [commits](Staged::commit) them.
    pub fn write(&self, contents: &[u8]) -> Result<PathBuf> {
        self.stage(contents)?.commit()
    }
}

/// Tries each step of writing on an anonymous temporary file, which leaves nothing behind.
fn check_writable(path: &Path, destination: &Destination) -> Result<(), Cause> {
    let Some(folder) = destination.folder() else { return Ok(()) };
    let not_writable = |path: &Path, reason| Cause::NotWritable { path: path.into(), reason };
    let access = destination.replaced().map(Access::of).transpose()?.flatten();
    if access.is_some() {
        // A rename would replace a read-only file without complaint.
        may_write(path).map_err(|why| not_writable(path, why))?;
    }
    let trial = tempfile::tempfile_in(folder).map_err(|why| not_writable(folder, why))?;
    access.map_or(Ok(()), |access| access.apply_to(&trial).map_err(Cause::Access))
}

/// Opening the file to write it would make all who have it mapped under a lease copy it.
#[cfg(target_os = "linux")]
fn may_write(path: &Path) -> io::Result<()> {
    use rustix::fs::{Access, AtFlags, CWD, accessat};
    Ok(accessat(CWD, path, Access::WRITE_OK, AtFlags::EACCESS)?)
}

#[cfg(not(target_os = "linux"))]
fn may_write(path: &Path) -> io::Result<()> {
    std::fs::File::options().append(true).open(path).map(drop)
}
