//! Reading past Linux's page cache.
//!
//! A direct read spares the kernel a page and a copy for every 4 KiB, and so keeps up with any disk.
//! But it leaves the file uncached, and one that is loaded again and again should come from memory.
//! So the first cold load leaves the file's last page in the cache, as a mark. A load that finds the
//! mark reads through the cache, as do the other ranks of a job that starts at once.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

use memmap2::MmapOptions;

use super::{Contents, Source};
use crate::direct::{ALIGNMENT, BLOCK_BYTES};

/// A disk takes each huge page of a buffer as one segment.
const HUGE_PAGE: usize = 2 << 20;

impl Source {
    /// Another description of the same file, even if it has been renamed.
    pub(super) fn reopen(&self, flags: i32) -> Option<File> {
        let (path, flags) = match &self.contents {
            Contents::Open(file) => (format!("/proc/self/fd/{}", file.as_raw_fd()).into(), flags),
            // A pipe that took the path's place would wait for its writer.
            Contents::Closed => (self.path.clone(), flags | libc::O_NONBLOCK),
            Contents::Memory(_) => return None,
        };
        File::options().read(true).custom_flags(flags).open(path).ok()
    }

    /// Whether the byte is known to be missing from the page cache. Linux tells only those who own
    /// the file or may write it.
    pub fn is_cold(&self, offset: u64) -> bool {
        let ask = |file: &File| {
            let page = MmapOptions::new().offset(offset).len(1).map_raw_read_only(file).ok()?;
            let (within, mut state) = (offset as usize % rustix::param::page_size(), 1);
            // SAFETY: the mapping is one page, for which this writes one byte.
            let code =
                unsafe { libc::mincore(page.as_mut_ptr().sub(within).cast(), 1, &mut state) };
            Some(code == 0 && state & 1 == 0)
        };
        self.file().map_or_else(|| ask(&self.reopen(0)?), ask).unwrap_or(false)
    }

    /// Reads bytes of one block directly, if this is the file's first cold load. Returns where they
    /// start in the buffer, which is empty or from an earlier call.
    pub fn read_directly(&self, offset: u64, bytes: usize, buffer: &mut Vec<u8>) -> Option<usize> {
        let is_first = *self.is_first_cold_load.get_or_init(|| {
            let mark = self.len() - 1;
            // The mark does not stay where a file system has a cache of its own, as ZFS does.
            self.is_cold(mark) && self.read(mark, &mut [0]).is_ok() && !self.is_cold(mark)
        });
        let file = is_first.then(|| self.reopen(libc::O_DIRECT))??;
        if buffer.is_empty() {
            *buffer = vec![0; BLOCK_BYTES as usize + HUGE_PAGE];
            warpline::advise_huge_pages(buffer);
        }
        let (first, before) =
            (buffer.as_ptr().addr().wrapping_neg() % HUGE_PAGE, offset % ALIGNMENT);
        let needed = before as usize + bytes;
        let aligned = &mut buffer[first..][..needed.next_multiple_of(ALIGNMENT as usize)];
        (file.read_at(aligned, offset - before).ok()? >= needed).then_some(first + before as usize)
    }
}
