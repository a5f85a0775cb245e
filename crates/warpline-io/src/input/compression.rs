//! gzip and zstd.

use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

use super::Stream;

/// Compressed data that cannot be read. It travels inside an [`io::Error`].
///
/// ```
/// use warpline_io::{Damage, Input};
///
/// let error = Input::new(&b"\x1f\x8b\x08"[..])?.decompress().err().unwrap();
/// assert!(matches!(error.downcast(), Ok(Damage::Gzip(_))));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug, thiserror::Error)]
pub enum Damage {
    /// What gzip's decoder said.
    #[error("the gzip data is cut off or damaged: {0}")]
    Gzip(io::Error),
    /// What zstd's decoder said.
    #[error("the zstd data is cut off or damaged: {0}")]
    Zstd(io::Error),
}

type Decoder = for<'a> fn(Stream<'a>) -> io::Result<Stream<'a>>;

pub(super) fn detect(start: &[u8]) -> Option<Decoder> {
    match start {
        [0x1f, 0x8b, ..] => Some(gzip),
        // A frame, or one to skip as `pzstd` writes.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(zstd),
        _ => None,
    }
}

fn gzip(stream: Stream<'_>) -> io::Result<Stream<'_>> {
    Ok(Box::new(TagErrors(MultiGzDecoder::new(stream), Damage::Gzip)))
}

fn zstd(stream: Stream<'_>) -> io::Result<Stream<'_>> {
    let mut decoder = zstd::Decoder::new(stream)?;
    // `zstd --long` makes windows that the default refuses.
    decoder.window_log_max(if usize::BITS > 32 { 31 } else { 30 })?;
    Ok(Box::new(TagErrors(decoder, Damage::Zstd)))
}

/// Tells the decoder's own errors from those of the file beneath it.
struct TagErrors<R>(R, fn(io::Error) -> Damage);

impl<R: Read> Read for TagErrors<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.raw_os_error() {
            Some(_) => error,
            None => io::Error::other(self.1(error)),
        })
    }
}
