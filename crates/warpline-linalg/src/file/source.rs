//! A file's bytes, decompressed, read once from start to end so that pipes work too.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use flate2::read::MultiGzDecoder;

use super::Cause;

pub(super) type Stream = Box<dyn Read + Send>;

/// Enough to reach a tar archive's signature.
const PEEKED: u64 = 262;

pub(super) struct Source {
    /// The first bytes of `stream`, which still yields them.
    pub start: Vec<u8>,
    pub stream: Stream,
    /// The length of `stream`, unless it is a pipe or compressed.
    pub len: Option<u64>,
    pub meter: Meter,
    /// The file beneath, if its length is known. Once that has been sought in, `stream` is void.
    pub file: Option<File>,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self, Cause> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(Cause::NotAFile);
        }
        // Some virtual files have contents but report no length.
        let mut len = Some(metadata.len()).filter(|&len| metadata.is_file() && len > 0);
        let meter = Meter { done: Arc::default(), total: len };
        let (mut start, mut stream) = peek(Metered(file.try_clone()?, meter.done.clone()))?;
        if start.starts_with(b"\x1f\x8b") {
            (start, stream) = peek(Gzip(MultiGzDecoder::new(stream)))?;
            len = None;
        }
        Ok(Self { start, stream, len, meter, file: len.map(|_| file) })
    }
}

fn peek(mut stream: impl Read + Send + 'static) -> io::Result<(Vec<u8>, Stream)> {
    let mut start = Vec::new();
    stream.by_ref().take(PEEKED).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(stream))))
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
pub(super) struct Meter {
    done: Arc<AtomicU64>,
    pub total: Option<u64>,
}

impl Meter {
    pub fn done(&self) -> u64 {
        self.done.load(Ordering::Relaxed)
    }
}

struct Metered(File, Arc<AtomicU64>);

impl Read for Metered {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

/// Tells the decoder's own errors from those of the file beneath it.
struct Gzip(MultiGzDecoder<Stream>);

impl Read for Gzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None => io::Error::other(Cause::Gzip(error)),
        })
    }
}
