//! Where the bytes of an output go.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::iter::successors;
use std::path::{Path, PathBuf, is_separator};

use super::{Cause, identity};

pub(super) const STDOUT: &str = "/dev/stdout";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Destination {
    /// A regular file, or room for one, with any link followed that a rename is not to replace.
    File(PathBuf),
    /// A new file in this folder, under a name that is not taken.
    Unique(PathBuf),
    /// These two are written through the process's own descriptors, whose offsets the shell shares.
    Stdout,
    Stderr,
    /// A pipe, a character device, or another descriptor.
    Stream,
}

impl Destination {
    pub fn of(path: &Path) -> Result<Self, Cause> {
        if path.as_os_str() == "-" {
            return Ok(Self::Stdout);
        }
        if path.to_string_lossy().ends_with(is_separator) {
            return Err(Cause::NotAFile);
        }
        let is_descriptor = links(path).any(|link| is_descriptor(&link));
        let is = |other: &str| is_descriptor && identity::is_same_file(path, other.as_ref());
        match fs::metadata(path) {
            Ok(_) if is(STDOUT) => return Ok(Self::Stdout),
            Ok(_) if is("/dev/stderr") => return Ok(Self::Stderr),
            Ok(found) if is_pipe_or_device(&found) => return Ok(Self::Stream),
            Ok(found) if !found.is_file() => return Err(Cause::NotAFile),
            Ok(_) if is_descriptor => return Ok(Self::Stream),
            Ok(_) => {}
            Err(error) => match error.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory if !is_descriptor => {}
                _ => return Err(error.into()),
            },
        }
        let in_folder = |target: &PathBuf| target.parent().is_some_and(Path::is_dir);
        let no_folder = || Cause::NoFolder(path.parent().unwrap_or(path).into());
        resolve(path).filter(in_folder).map(Self::File).ok_or_else(no_folder)
    }

    pub fn replacing_link(path: &Path) -> Result<Self, Cause> {
        match (Self::of(path)?, path.is_symlink()) {
            (Self::File(_), true) => Ok(Self::File(std::path::absolute(path)?)),
            (other, _) => Ok(other),
        }
    }

    pub fn unique(preferred: &Path) -> Result<Self, Cause> {
        Ok(Self::Unique(std::path::absolute(preferred)?.parent().ok_or(Cause::NotAFile)?.into()))
    }

    /// Where the temporary file goes. A stream has none.
    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::File(target) => target.parent(),
            Self::Unique(folder) => Some(folder),
            Self::Stdout | Self::Stderr | Self::Stream => None,
        }
    }

    /// The path whose file is replaced, if it has one.
    pub fn replaced(&self) -> Option<&Path> {
        if let Self::File(target) = self { Some(target) } else { None }
    }
}

/// Whether an output to `path` is appended to a stream: `-` for standard output, a descriptor such as
/// `/dev/stdout` or `/dev/fd/3`, a pipe, or a device such as `/dev/null`.
///
/// ```
/// assert!(warpline_io::is_stream("-".as_ref()) && !warpline_io::is_stream("./-".as_ref()));
/// ```
pub fn is_stream(path: &Path) -> bool {
    Destination::of(path).is_ok_and(|destination| destination.folder().is_none())
}

/// Whether an output to `path` goes to standard output, which then has no room for anything else.
///
/// ```
/// assert!(warpline_io::is_stdout("-".as_ref()) && !warpline_io::is_stdout("x.npy".as_ref()));
/// ```
pub fn is_stdout(path: &Path) -> bool {
    matches!(Destination::of(path), Ok(Destination::Stdout))
}

/// Unlike `canonicalize`, this follows a link to a file that does not exist yet.
pub(super) fn resolve(path: &Path) -> Option<PathBuf> {
    let path = links(path).last()?;
    let in_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_folder)
}

/// `path`, and each path that its chain of symbolic links leads to.
fn links(path: &Path) -> impl Iterator<Item = PathBuf> {
    const MAX_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    successors(std::path::absolute(path).ok(), follow).take(MAX_LINKS)
}

fn is_descriptor(path: &Path) -> bool {
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    folder.is_some_and(|it| {
        it == Path::new("/dev/fd") || it.starts_with("/proc") && it.ends_with("fd")
    })
}

#[cfg(unix)]
fn is_pipe_or_device(found: &Metadata) -> bool {
    use std::os::unix::fs::FileTypeExt;
    found.file_type().is_fifo() || found.file_type().is_char_device()
}

#[cfg(not(unix))]
fn is_pipe_or_device(_: &Metadata) -> bool {
    false
}
