//! The two states of an unfinished output: being written, and complete but not yet renamed.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use super::access::Access;
use super::destination::Destination;
use super::temporary::Temporary;
use super::{Cause, Output, Result};

const BUFFER_BYTES: usize = 256 << 10;

/// An output that is being written, through a buffer. Dropping it leaves the old file as it was.
///
/// ```
/// use std::io::Write;
///
/// # let folder = tempfile::tempdir()?;
/// let path = folder.path().join("squares.txt");
/// let mut draft = warpline_io::Output::new(&path)?.begin()?;
/// (1..4).try_for_each(|n| writeln!(draft, "{}", n * n))?;
/// let staged = draft.finish()?;
/// assert!(!path.exists());
/// staged.commit()?;
/// assert_eq!(std::fs::read(&path)?, b"1\n4\n9\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Draft {
    output: Output,
    out: BufWriter<Box<dyn Write + Send>>,
    /// `None` for a stream.
    file: Option<(File, Temporary)>,
    /// The owner, mode and ACL of the file to be replaced.
    access: Option<Access>,
}

impl Draft {
    pub(super) fn new(output: &Output) -> io::Result<Self> {
        let destination = &output.destination;
        let access = destination.replaced().map(Access::of).transpose()?.flatten();
        let file = destination.folder().map(|folder| Temporary::new(folder, access.is_some()));
        let file = file.transpose()?;
        let out: Box<dyn Write + Send> = match (&file, destination) {
            (Some((file, _)), _) => Box::new(file.try_clone()?),
            (None, Destination::Stdout) => Box::new(io::stdout()),
            (None, Destination::Stderr) => Box::new(io::stderr()),
            (None, _) => Box::new(File::options().append(true).open(&output.path)?),
        };
        Ok(Self {
            output: output.clone(),
            out: BufWriter::with_capacity(BUFFER_BYTES, out),
            file,
            access,
        })
    }

    /// The temporary file, to write or map by position instead. A stream has none.
    pub fn file(&self) -> Option<&File> {
        self.file.as_ref().map(|(file, _)| file)
    }

    /// Flushes the contents to disk.
    pub fn finish(mut self) -> Result<Staged> {
        self.complete().map_err(|cause| cause.of(&self.output.path))?;
        Ok(Staged { output: self.output, temporary: self.file.map(|(_, temporary)| temporary) })
    }

    fn complete(&mut self) -> Result<(), Cause> {
        self.out.flush()?;
        let Some((file, _)) = &self.file else { return Ok(()) };
        if let Some(access) = &self.access {
            access.apply_to(file).map_err(Cause::Access)?;
        }
        // Otherwise a crash could leave the new name on a file whose data never arrived.
        Ok(file.sync_all()?)
    }
}

impl Write for Draft {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.out.write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// A [`Draft`] that is complete, under a temporary name. Dropping it removes the file. A stream has
/// had its contents already.
#[derive(Debug)]
#[must_use = "the file is removed unless it is committed"]
pub struct Staged {
    output: Output,
    temporary: Option<Temporary>,
}

impl Staged {
    /// Gives the file its name, and returns that.
    pub fn commit(self) -> Result<PathBuf> {
        let Output { path, destination } = self.output;
        let Some(temporary) = self.temporary else { return Ok(path) };
        let named = match destination.replaced() {
            Some(target) => temporary.replace(target).map(|()| path.clone()),
            None => temporary.persist_unique(&path),
        };
        if let Some(folder) = destination.folder() {
            // Syncing the folder makes the rename durable. The file is complete even where that
            // fails.
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        named.map_err(|error| Cause::from(error).of(&path))
    }
}
