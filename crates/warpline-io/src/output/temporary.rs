//! The files that outputs are written to before they take their names.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempPath;

/// All temporary files that exist. A file is made, renamed and removed only under this lock.
static LIVE_FILES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn all() -> MutexGuard<'static, Vec<PathBuf>> {
    LIVE_FILES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the temporary files of all unfinished outputs, for a process that a signal is about to end.
///
/// The caller must then exit: any thread that goes on to begin, commit or drop an output, or that calls
/// this again, waits for ever.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// let _draft = warpline_io::Output::new(folder.path().join("x"))?.begin()?;
/// warpline_io::abandon_outputs();
/// assert_eq!(folder.path().read_dir()?.count(), 0);
/// # drop(folder);
/// std::process::exit(0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn abandon_outputs() {
    let all = all();
    all.iter().for_each(|path| _ = fs::remove_file(path));
    std::mem::forget(all);
}

/// Dropping it removes the file, unless that has been renamed.
#[derive(Debug)]
pub(super) struct Temporary(PathBuf);

impl Temporary {
    /// A file that `is_private` can be opened by nobody else, and any other as the umask allows.
    pub fn new(folder: &Path, is_private: bool) -> io::Result<(File, Self)> {
        let mut options = File::options();
        options.read(true).write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(
            &mut options,
            if is_private { 0o600 } else { 0o666 },
        );
        #[cfg(not(unix))]
        let _ = is_private;
        let (mut all, mut builder) = (all(), tempfile::Builder::new());
        let made =
            builder.prefix(".warpline-").suffix(".tmp").make_in(folder, |at| options.open(at));
        let (file, path) = made?.keep()?;
        all.push(path.clone());
        Ok((file, Self(path)))
    }

    pub fn replace(self, target: &Path) -> io::Result<()> {
        let _all = all();
        fs::rename(&self.0, target)
    }

    /// Takes the first of `name.ext`, `name-2.ext` and so on that no file has, and returns it.
    pub fn persist_unique(self, preferred: &Path) -> io::Result<PathBuf> {
        let _all = all();
        let (mut temporary, mut path) = (TempPath::try_from_path(&self.0)?, preferred.to_owned());
        let mut number = 1;
        while let Err(failed) = temporary.persist_noclobber(&path) {
            if failed.error.kind() != ErrorKind::AlreadyExists {
                return Err(failed.error);
            }
            (temporary, number) = (failed.path, number + 1);
            let mut name = preferred.file_stem().unwrap_or_default().to_owned();
            name.push(format!("-{number}"));
            preferred.extension().inspect(|extension| name.extend([".".as_ref(), *extension]));
            path.set_file_name(name);
        }
        Ok(path)
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let mut all = all();
        // After a rename, no file has this name.
        let _ = fs::remove_file(&self.0);
        all.retain(|path| *path != self.0);
    }
}
