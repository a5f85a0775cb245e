//! Decoded text that can be read from its start more than once, even from a pipe.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};

use warpline_io::Input;

use super::source::{Progress, Stream};
use crate::{TooLarge, memory};

pub(super) enum Rewind {
    File(File, Progress),
    /// What has been read is kept in memory.
    Pipe {
        kept: Vec<u8>,
        rest: Stream,
    },
}

impl Rewind {
    /// `file` is beneath `input`, unless that is a pipe.
    pub fn new(input: Input<'static>, file: Option<File>, position: &Progress) -> io::Result<Self> {
        Ok(match file {
            Some(file) => Self::File(file, position.clone()),
            None => Self::Pipe { kept: Vec::new(), rest: Box::new(input.decode()?) },
        })
    }

    /// The text from its start.
    pub fn pass(&mut self) -> io::Result<Box<dyn Read + Send + '_>> {
        match self {
            Self::File(file, position) => Ok(reopen(file, position)?),
            Self::Pipe { kept, rest } => Ok(Box::new(Recorder { kept, rest, at: 0 })),
        }
    }

    /// The text from its start, of which no more is kept.
    pub fn last_pass(self) -> io::Result<Stream> {
        match self {
            Self::File(mut file, position) => reopen(&mut file, &position),
            Self::Pipe { kept, rest } => Ok(Box::new(Cursor::new(kept).chain(rest))),
        }
    }
}

fn reopen(file: &mut File, position: &Progress) -> io::Result<Stream> {
    file.rewind()?;
    Ok(Box::new(position.count(file)?.decode()?))
}

/// Reads what is kept, and then the rest, which it keeps too.
struct Recorder<'a> {
    kept: &'a mut Vec<u8>,
    rest: &'a mut Stream,
    at: usize,
}

impl Read for Recorder<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut count = (&self.kept[self.at..]).read(buffer)?;
        if count == 0 && !buffer.is_empty() {
            count = self.rest.read(buffer)?;
            if count == 0 {
                // A terminal would wait for a second end of input.
                *self.rest = Box::new(io::empty());
            }
            keep(self.kept, &buffer[..count]).map_err(io::Error::other)?;
        }
        self.at += count;
        Ok(count)
    }
}

/// The buffer doubles only while all of the new one is available, which leaves room for the matrix.
fn keep(kept: &mut Vec<u8>, bytes: &[u8]) -> Result<(), TooLarge> {
    if kept.capacity() - kept.len() < bytes.len() {
        let more = kept.len().max(bytes.len());
        let total = kept.len() as u128 + more as u128;
        memory::check_fits(total)?;
        kept.try_reserve_exact(more).map_err(|_| TooLarge::refused(total))?;
    }
    kept.extend_from_slice(bytes);
    Ok(())
}
