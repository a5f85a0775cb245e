//! The description of a copy: its direction, its two places and its extent.
//!
//! A *run* is a contiguous range of bytes, such as one column of a tile. CUDA calls it a row.

/// Between which memories a copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the host to the device.
    Upload,
    /// From the device to the host.
    Download,
    /// From one place on the device to another.
    Within,
}

/// The start of a series of equally spaced runs of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pitched {
    /// The address of the first run, on the host or on a device.
    pub address: u64,
    /// The bytes from the start of one run to the start of the next.
    pub pitch: usize,
}

impl Pitched {
    /// The place `bytes` into run number `run`.
    #[must_use]
    pub fn offset(self, bytes: usize, run: usize) -> Self {
        Self { address: self.address + (run * self.pitch + bytes) as u64, ..self }
    }
}

/// How much a copy moves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Extent {
    /// The bytes in each run.
    pub width: usize,
    /// The number of runs.
    pub runs: usize,
}

impl Extent {
    /// The bytes in all runs together.
    pub fn bytes(self) -> usize {
        self.width * self.runs
    }

    /// Runs of this width at `address`, with no gaps between them.
    pub fn packed_at(self, address: u64) -> Pitched {
        Pitched { address, pitch: self.width }
    }

    /// Copies between two places in host memory.
    ///
    /// # Safety
    ///
    /// `from` is readable and `to` writable over this extent, and they do not overlap.
    #[doc(hidden)]
    pub unsafe fn copy_on_host(self, from: Pitched, to: Pitched) {
        let Self { width, runs } = self.merged(from, to);
        for run in 0..runs {
            let (from, to) = (from.offset(0, run).address, to.offset(0, run).address);
            // SAFETY: one run of the extent that the caller vouches for.
            unsafe { std::ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, width) };
        }
    }

    /// The same bytes as a single run, if neither side has gaps.
    pub(crate) fn merged(self, from: Pitched, to: Pitched) -> Self {
        let packed = from.pitch == self.width && to.pitch == self.width;
        if packed { Self { width: self.bytes(), runs: 1 } } else { self }
    }
}
