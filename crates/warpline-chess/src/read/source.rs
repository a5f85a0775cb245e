//! A file's bytes, decompressed and decoded.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use warpline_io::Input;

use super::format::Format;
use super::progress::{ByteProgress, CountingReader};
use super::{FileFault, ReadError, binary};

pub(super) type Stream<'a> = Box<dyn Read + 'a>;

/// The contents of a file or a pipe that can only be text.
pub fn open_text(path: &Path) -> Result<Stream<'static>, ReadError> {
    let source = Source::find(path)?;
    source.text(source.file()?)
}

/// Fails as reading would if the file is missing, without opening a pipe.
pub fn require_file(path: &Path) -> Result<(), ReadError> {
    Source::find(path).map(drop)
}

/// A file that exists. It is open only while in use, since there may be thousands.
pub struct Source<'a> {
    pub path: &'a Path,
    len: Option<u64>,
}

pub(super) struct Opened<'a> {
    pub format: Format,
    /// The contents from their start.
    pub stream: Stream<'a>,
    /// Whether the contents are the file's own bytes.
    pub is_plain: bool,
}

impl<'a> Source<'a> {
    pub fn find(path: &'a Path) -> Result<Self, ReadError> {
        let len = warpline_io::length(path).map_err(|error| FileFault::from(error).of(path))?;
        Ok(Self { path, len })
    }

    /// `None` for what can be read only once.
    pub fn len(&self) -> Option<u64> {
        self.len
    }

    pub fn file(&self) -> Result<File, ReadError> {
        File::open(self.path).map_err(|error| self.fault(error))
    }

    pub fn fault(&self, fault: impl Into<FileFault>) -> ReadError {
        fault.into().of(self.path)
    }

    /// The `meter` is told of the file's own bytes as they are read, unless it is a pipe.
    pub(super) fn open<'m>(
        &self,
        meter: Option<&'m ByteProgress<'m>>,
    ) -> Result<Opened<'m>, ReadError> {
        let file = CountingReader(self.file()?, meter.filter(|_| self.len.is_some()));
        let input = self.positions(file).map_err(|error| self.fault(error))?;
        let format = Format::detect(self.path, input.start(), input.start().len() < Input::START)?;
        Ok(Opened { format, is_plain: input.is_plain(), stream: Box::new(input) })
    }

    /// The contents of a file of games. The `meter` is told as by [`open`](Self::open).
    pub fn open_games<'m>(&self, meter: &'m ByteProgress<'m>) -> Result<Stream<'m>, ReadError> {
        self.text(CountingReader(self.file()?, self.len.map(|_| meter)))
    }

    fn text<'m>(&self, file: impl Read + Send + 'm) -> Result<Stream<'m>, ReadError> {
        let text = Input::new(file).and_then(Input::decompress).and_then(Input::decode);
        Ok(Box::new(text.map_err(|error| self.fault(error))?))
    }

    /// The binary forms have no signature, and a board may start like that of anything else.
    fn positions<'m>(&self, file: CountingReader<'m>) -> io::Result<Input<'m>> {
        let is_binary = |input: &Input<'_>| binary::detect(self.path, input.start()).is_some();
        let input = Input::new(file)?;
        let input = if is_binary(&input) { input } else { input.decompress()? };
        if is_binary(&input) { Ok(input) } else { input.decode() }
    }
}

/// Reads `len` bytes that the file is known to have. Threads may do so at once.
pub(super) fn read_at(file: &File, offset: u64, len: usize) -> Result<Vec<u8>, FileFault> {
    let (mut bytes, mut filled) = (vec![0; len], 0);
    while filled < len {
        let (rest, offset) = (&mut bytes[filled..], offset + filled as u64);
        #[cfg(unix)]
        let result = std::os::unix::fs::FileExt::read_at(file, rest, offset);
        #[cfg(windows)]
        let result = std::os::windows::fs::FileExt::seek_read(file, rest, offset);
        match result {
            Ok(0) => return Err(FileFault::Changed),
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(bytes)
}
