//! A matrix file's bytes, decompressed, and how far they have been read.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use warpline_io::Input;

pub(super) type Stream = Box<dyn Read + Send>;

pub(super) struct Source {
    pub input: Input<'static>,
    /// The length of `input`, unless it is a pipe or compressed.
    pub len: Option<u64>,
    pub position: Progress,
    /// The file beneath `input`, unless it is a pipe. A seek in it invalidates `input`.
    pub file: Option<File>,
}

impl Source {
    pub fn open(path: &Path) -> io::Result<Self> {
        let position = Progress { done: Arc::default(), total: warpline_io::length(path)? };
        let file = File::open(path)?;
        let input = position.count(&file)?;
        let len = position.total.filter(|_| input.is_plain());
        Ok(Self { input, len, file: position.total.map(|_| file), position })
    }
}

/// Reads until `buffer` is full or the stream ends, and returns how much was read.
pub(super) fn fill(stream: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match stream.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// How far the file has been read. It counts beneath the decoders, where the total is known.
#[derive(Clone)]
pub(super) struct Progress {
    done: Arc<AtomicU64>,
    pub total: Option<u64>,
}

impl Progress {
    /// The contents of `file`, which is at its start. The count begins at 0.
    pub fn count(&self, file: &File) -> io::Result<Input<'static>> {
        self.done.store(0, Ordering::Relaxed);
        Input::new(CountingReader(file.try_clone()?, self.done.clone()))?.decompress()
    }

    pub fn done(&self) -> u64 {
        self.done.load(Ordering::Relaxed)
    }
}

struct CountingReader(File, Arc<AtomicU64>);

impl Read for CountingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
