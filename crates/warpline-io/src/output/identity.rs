//! Telling whether two paths lead to one file.

use std::path::{Path, PathBuf};

use super::destination::resolve;

#[derive(PartialEq)]
pub(super) enum FileId {
    /// The device and the inode, which all hard links share.
    #[cfg(unix)]
    Inode(u64, u64),
    /// For a file that does not exist yet.
    Name(PathBuf),
}

impl FileId {
    pub fn of(path: &Path) -> Option<Self> {
        #[cfg(unix)]
        if let Ok(found) = path.metadata() {
            use std::os::unix::fs::MetadataExt;
            return Some(Self::Inode(found.dev(), found.ino()));
        }
        resolve(path).map(Self::Name)
    }

    /// `None` for a terminal, `/dev/null` or a socket, where writing destroys no input.
    pub fn of_contents(path: &Path) -> Option<Self> {
        #[cfg(unix)]
        if let Ok(found) = path.metadata() {
            use std::os::unix::fs::FileTypeExt;
            if found.file_type().is_char_device() || found.file_type().is_socket() {
                return None;
            }
        }
        Self::of(path)
    }
}

/// Whether two paths lead to one file, by any symbolic or hard links. It need not exist yet.
///
/// ```
/// assert!(warpline_io::is_same_file("x.npy".as_ref(), "src/../x.npy".as_ref()));
/// ```
pub fn is_same_file(first: &Path, second: &Path) -> bool {
    FileId::of(first).is_some_and(|first| Some(first) == FileId::of(second))
}
