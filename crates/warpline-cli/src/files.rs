//! The commands' input and output files.

use std::iter::successors;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use warpline_linalg::file::{Reader, Writer};
use warpline_linalg::{Dense, Real};

use crate::failure::{Failure, Result, name};
use crate::progress::Bar;
use crate::trace::{StagedTrace, TraceFile};

/// A file whose header has been read.
pub struct Input {
    pub name: String,
    pub reader: Reader,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self { name: name(path), reader: Reader::open(path)? })
    }

    pub fn shape(&self) -> (usize, usize) {
        (self.reader.rows(), self.reader.cols())
    }

    pub fn read<T: Real>(self) -> Result<Dense<T>> {
        let mut bar = Bar::new(format!("reading {}", self.name));
        Ok(self.reader.read(|done, total| bar.set(done, total))?)
    }
}

/// A file that is known to be writable, and has not been touched.
pub struct Output {
    name: String,
    writer: Writer,
}

impl Output {
    pub fn create(path: &Path, is_vector: bool) -> Result<Self> {
        Ok(Self { name: name(path), writer: Writer::create(path)?.as_vector(is_vector) })
    }
}

/// Whether two paths lead to one file, which need not exist yet.
pub fn are_same(first: &Path, second: &Path) -> bool {
    resolve(first).is_some_and(|first| Some(first) == resolve(second))
}

/// Unlike `canonicalize`, this follows a link to a file that does not exist yet.
pub fn resolve(path: &Path) -> Option<PathBuf> {
    const MOST_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let path = successors(std::path::absolute(path).ok(), follow).take(MOST_LINKS).last()?;
    path.canonicalize()
        .ok()
        .or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
}

/// Writes every file in full before any takes its name.
pub fn write_all<'a, T: Real>(
    outputs: impl IntoIterator<Item = (Output, &'a Dense<T>)>,
    trace: Option<TraceFile>,
) -> Result<()> {
    let interrupted = defer_interrupts();
    let stage = |(output, matrix): (Output, &Dense<T>)| {
        let mut bar = Bar::new(format!("writing {}", output.name));
        let staged = output.writer.stage(matrix.view(), |done, total| bar.set(done, total))?;
        if interrupted.load(Relaxed) { Err(Failure::Interrupted) } else { Ok(staged) }
    };
    let staged = outputs.into_iter().map(stage).collect::<Result<Vec<_>>>()?;
    let trace = trace.map(TraceFile::stage).transpose()?;
    if trace.is_some() && interrupted.load(Relaxed) {
        return Err(Failure::Interrupted);
    }
    staged.into_iter().try_for_each(|file| file.commit())?;
    trace.map_or(Ok(()), StagedTrace::commit)
}

/// For a command that has no other output.
pub fn write_trace(trace: Option<TraceFile>) -> Result<()> {
    trace.map_or(Ok(()), |trace| write_all::<f64>([], Some(trace)))
}

/// From here on, a first interrupt only sets the flag, so that no temporary file is left behind.
/// A second one ends the process.
pub fn defer_interrupts() -> Arc<AtomicBool> {
    let interrupted = Arc::new(AtomicBool::new(false));
    #[cfg(unix)]
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        // Without the handlers, the targets are just as safe.
        let _ = signal_hook::flag::register_conditional_default(signal, interrupted.clone());
        let _ = signal_hook::flag::register(signal, interrupted.clone());
    }
    // These would leave one behind too. Now the files are finished after a hang-up, as `nohup`
    // expects, and a write beyond `ulimit -f` fails as on a full disk.
    #[cfg(unix)]
    for signal in [signal_hook::consts::SIGHUP, signal_hook::consts::SIGXFSZ] {
        let _ = signal_hook::flag::register(signal, Arc::default());
    }
    interrupted
}
