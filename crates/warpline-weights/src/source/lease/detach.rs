//! Replacing a file's mapping by a copy, while other threads use it.

use std::time::Duration;
use std::{mem, ptr, thread};

use libc::{c_int, c_void};

/// A thread that writes waits for the copying of this many bytes.
const PIECE_BYTES: usize = 32 << 20;

/// Time for a thread that has faulted to enter the handler.
const GRACE: Duration = Duration::from_millis(100);

pub(super) fn map_private(
    len: usize,
    flags: c_int,
    file: c_int,
    offset: libc::off_t,
) -> Option<*mut c_void> {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_NORESERVE;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the kernel picks addresses that are free.
    let start = unsafe { libc::mmap(ptr::null_mut(), len, access, flags, file, offset) };
    (start != libc::MAP_FAILED).then_some(start)
}

/// While this exists, a thread that faults waits a moment and tries again. So no write is lost to a
/// piece that is read-only while it is copied. Any other fault recurs until it meets its own handler.
pub(super) struct WriteBarrier {
    previous: libc::sigaction,
}

impl WriteBarrier {
    pub fn new() -> Self {
        extern "C" fn wait(_: c_int) {
            // SAFETY: a handler may sleep in `poll`, and `errno` is this thread's.
            unsafe {
                let errno = *libc::__errno_location();
                libc::poll(ptr::null_mut(), 0, 1);
                *libc::__errno_location() = errno;
            }
        }
        // SAFETY: zeros are a valid action with an empty mask.
        unsafe {
            let (mut action, mut previous): (libc::sigaction, _) = (mem::zeroed(), mem::zeroed());
            (action.sa_sigaction, action.sa_flags) = (wait as *const () as usize, libc::SA_ONSTACK);
            libc::sigaction(libc::SIGSEGV, &action, &mut previous);
            Self { previous }
        }
    }

    /// Replaces the mapping piece by piece, each in one step for other threads. If the file is no
    /// longer intact, what is left becomes inaccessible rather than wrong, and this returns `false`.
    ///
    /// # Safety
    ///
    /// The range is mapped, and starts a page.
    pub unsafe fn detach(&self, start: usize, len: usize, is_intact: impl Fn() -> bool) -> bool {
        let failed = (0..len).step_by(PIECE_BYTES).find(|&done| {
            let (piece, len) = ((start + done) as *mut c_void, PIECE_BYTES.min(len - done));
            let copy = is_intact().then(|| map_private(len, libc::MAP_ANONYMOUS, -1, 0));
            let Some(copy) = copy.flatten() else { return true };
            // SAFETY: both ranges are mapped, and the piece keeps its contents.
            unsafe {
                libc::madvise(copy, len, libc::MADV_HUGEPAGE);
                libc::mprotect(piece, len, libc::PROT_READ);
                libc::memcpy(copy, piece, len);
                let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
                let has_failed =
                    !is_intact() || libc::mremap(copy, len, len, flags, piece) == libc::MAP_FAILED;
                if has_failed {
                    libc::munmap(copy, len);
                }
                has_failed
            }
        });
        // SAFETY: this is a part of the range.
        let forbid =
            |done| unsafe { libc::mprotect((start + done) as _, len - done, libc::PROT_NONE) };
        failed.map(forbid).is_none()
    }
}

impl Drop for WriteBarrier {
    fn drop(&mut self) {
        thread::sleep(GRACE);
        // SAFETY: it is the action that was there.
        unsafe { libc::sigaction(libc::SIGSEGV, &self.previous, ptr::null_mut()) };
    }
}
