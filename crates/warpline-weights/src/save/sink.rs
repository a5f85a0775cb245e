//! A new file that many threads write at once.
//!
//! Linux lets one thread at a time write a file in tmpfs, so that is filled through a mapping. On a
//! disk, each large write starts its write-back, which leaves little for the final flush.

use std::fs::File;
use std::io;

pub(super) struct Sink<'a> {
    file: &'a File,
    #[cfg(target_os = "linux")]
    mapping: Option<memmap2::MmapRaw>,
}

#[cfg(target_os = "linux")]
impl<'a> Sink<'a> {
    /// A shorter write is not worth the further system calls.
    const LARGE_BYTES: usize = 256 << 10;

    /// The file is empty, open to be read and written, and nobody else's.
    pub fn new(file: &'a File, len: u64) -> io::Result<Self> {
        file.set_len(len)?;
        if rustix::fs::fstatfs(file)?.f_type as u32 == libc::TMPFS_MAGIC as u32 {
            return Ok(Self { file, mapping: memmap2::MmapRaw::map_raw(file).ok() });
        }
        // Writes that come out of order would fragment the file. Without this they still work.
        let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, len);
        Ok(Self { file, mapping: None })
    }

    /// No two calls overlap.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        use std::os::fd::AsRawFd;
        use std::os::unix::fs::FileExt;

        use memmap2::{Advice, UncheckedAdvice};

        let (at, len) = (offset as usize, bytes.len());
        // Where a touch of the pages would raise SIGBUS, this fails, and the write below says why.
        if let Some(mapping) = self.mapping.as_ref().filter(|_| len >= Self::LARGE_BYTES)
            && at + len <= mapping.len()
            && mapping.advise_range(Advice::PopulateWrite, at, len).is_ok()
        {
            // SAFETY: the range is within the mapping and this call's alone. The mapping is shared,
            // so its pages keep their contents when they leave the process's memory.
            return unsafe {
                mapping.as_mut_ptr().add(at).copy_from_nonoverlapping(bytes.as_ptr(), len);
                let _ = mapping.unchecked_advise_range(UncheckedAdvice::DontNeed, at, len);
                Ok(())
            };
        }
        self.file.write_all_at(bytes, offset)?;
        if len >= Self::LARGE_BYTES {
            let (file, start) = (self.file.as_raw_fd(), libc::SYNC_FILE_RANGE_WRITE);
            // SAFETY: it takes only numbers. The final flush reports any error.
            unsafe { libc::sync_file_range(file, offset as _, len as _, start) };
        }
        Ok(())
    }
}

#[cfg(not(target_os = "linux"))]
impl<'a> Sink<'a> {
    pub fn new(file: &'a File, len: u64) -> io::Result<Self> {
        file.set_len(len).map(|()| Self { file })
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        use std::io::{Seek, SeekFrom, Write};

        static POSITION: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let (_alone, mut file) = (POSITION.lock(), self.file);
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(bytes)
    }
}
