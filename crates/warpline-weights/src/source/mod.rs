//! A file that many threads read at once.
//!
//! A load reads it by position, since page faults on a mapping would halve its speed.

#[cfg(target_os = "linux")]
mod lease;
#[cfg(target_os = "linux")]
mod page_cache;

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::Cause;

pub(crate) struct Source {
    path: PathBuf,
    contents: Contents,
    stamp: Stamp,
    #[cfg(target_os = "linux")]
    is_first_cold_load: std::sync::OnceLock<bool>,
    #[cfg(target_os = "linux")]
    lease: std::sync::Mutex<Option<Arc<lease::Lease>>>,
}

enum Contents {
    Open(File),
    /// Each read opens the file anew.
    Closed,
    Memory(Box<dyn AsRef<[u8]> + Send + Sync>),
}

/// A source as one thread reads it.
pub(crate) struct OwnSource<'a> {
    source: &'a Source,
    file: Option<File>,
}

impl OwnSource<'_> {
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Cause> {
        self.source.read_from(self.file.as_ref().or(self.source.file()), offset, buffer)
    }
}

/// The address of mapped bytes, and what keeps them mapped.
pub(crate) type Mapping = (u64, Arc<dyn Send + Sync>);

/// A length and the time of the last change.
type Stamp = (u64, Option<SystemTime>);

fn stamp(metadata: &Metadata) -> Stamp {
    (metadata.len(), metadata.modified().ok())
}

impl Source {
    pub fn open(path: &Path) -> Result<Self, Cause> {
        let file = open_regular(path)?;
        let stamp = stamp(&file.metadata()?);
        Ok(Self::new(std::path::absolute(path)?, Contents::Open(file), stamp))
    }

    pub fn in_memory(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        let stamp = (bytes.as_ref().len() as u64, None);
        Self::new(PathBuf::new(), Contents::Memory(Box::new(bytes)), stamp)
    }

    fn new(path: PathBuf, contents: Contents, stamp: Stamp) -> Self {
        Self {
            path,
            contents,
            stamp,
            #[cfg(target_os = "linux")]
            is_first_cold_load: Default::default(),
            #[cfg(target_os = "linux")]
            lease: Default::default(),
        }
    }

    fn file(&self) -> Option<&File> {
        if let Contents::Open(file) = &self.contents { Some(file) } else { None }
    }

    /// Closes the descriptor. Later reads open the file each time.
    pub fn close(&mut self) {
        self.contents = Contents::Closed;
    }

    /// The length when it was opened.
    pub fn len(&self) -> u64 {
        self.stamp.0
    }

    pub fn len_now(&self) -> Option<u64> {
        self.stamp_now().ok().map(|stamp| stamp.0)
    }

    pub fn check_unchanged(&self) -> Result<(), Cause> {
        if self.stamp_now()? == self.stamp { Ok(()) } else { Err(Cause::Changed) }
    }

    /// Fails also if another file has taken the path.
    pub fn check_not_replaced(&self) -> Result<(), Cause> {
        if stamp(&fs::metadata(&self.path)?) == self.stamp { Ok(()) } else { Err(Cause::Changed) }
    }

    fn stamp_now(&self) -> io::Result<Stamp> {
        Ok(match &self.contents {
            Contents::Open(file) => stamp(&file.metadata()?),
            Contents::Closed => stamp(&fs::metadata(&self.path)?),
            Contents::Memory(_) => self.stamp,
        })
    }

    /// The range lies within [`len`](Self::len).
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Cause> {
        self.read_from(self.file(), offset, buffer)
    }

    fn read_from(&self, file: Option<&File>, offset: u64, buffer: &mut [u8]) -> Result<(), Cause> {
        let result = match (file, &self.contents) {
            (Some(file), _) => read_exact_at(file, buffer, offset),
            (_, Contents::Memory(all)) => {
                (**all).as_ref().get(offset as usize..).unwrap_or_default().read_exact(buffer)
            }
            _ => read_exact_at(&open_regular(&self.path)?, buffer, offset),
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

#[cfg(target_os = "linux")]
impl Source {
    /// For many short reads, which take three times as long if threads share a file description.
    pub fn for_this_thread(&self) -> OwnSource<'_> {
        OwnSource { source: self, file: self.reopen(0) }
    }

    /// Maps the bytes, if they can be guarded against writers. The caller then checks that the file
    /// is unchanged.
    pub fn map(&self, offset: u64, bytes: usize) -> Option<Mapping> {
        let reopened = self.file().is_none().then(|| self.reopen(0)).flatten();
        let file = self.file().or(reopened.as_ref())?;
        // The lock may have been held at a fork, and a second lease does no harm.
        let kept = self.lease.try_lock().ok().and_then(|kept| kept.clone());
        let mapping = kept.and_then(|lease| lease.map(file, offset, bytes)).or_else(|| {
            let lease = lease::Lease::take(file)?;
            // A source that is closed keeps no descriptor.
            if let (None, Ok(mut kept)) = (&reopened, self.lease.try_lock()) {
                *kept = Some(lease.clone());
            }
            lease.map(file, offset, bytes)
        })?;
        Some((mapping.address, Arc::new(mapping)))
    }
}

/// Other systems only read, and through their cache.
#[cfg(not(target_os = "linux"))]
impl Source {
    pub fn for_this_thread(&self) -> OwnSource<'_> {
        OwnSource { source: self, file: None }
    }

    pub fn map(&self, _: u64, _: usize) -> Option<Mapping> {
        None
    }

    pub fn is_cold(&self, _: u64) -> bool {
        false
    }

    pub fn read_directly(&self, _: u64, _: usize, _: &mut Vec<u8>) -> Option<usize> {
        None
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
