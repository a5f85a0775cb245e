//! Reading evenly spaced runs of bytes as if they followed each other.

use crate::{Cause, Dtype};

/// The most bytes that are read at once for the runs among them.
const WINDOW_BYTES: usize = 256 << 10;

/// Where a slice lies in its file. Positions count from its first byte.
pub(crate) struct Gather {
    /// The type in the file.
    pub stored: Dtype,
    /// The bytes that follow each other.
    run: usize,
    /// How the runs repeat, innermost first. No two overlap.
    axes: Vec<Axis>,
}

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub len: usize,
    pub stride: usize,
}

impl Gather {
    /// The axes come outermost first, with strides in values, and none is empty. Fails unless all
    /// runs are whole bytes.
    pub(super) fn new(stored: Dtype, outermost_first: &[Axis]) -> Option<Self> {
        // A single value is the innermost run.
        let mut axes = vec![Axis { len: 1, stride: 1 }];
        for &outer in outermost_first.iter().rev().filter(|axis| axis.len > 1) {
            match axes.last_mut() {
                Some(inner) if inner.len.checked_mul(inner.stride) == Some(outer.stride) => {
                    inner.len *= outer.len;
                }
                _ => axes.push(outer),
            }
        }
        let run = stored.whole_bytes(axes.remove(0).len)?;
        for axis in &mut axes {
            axis.stride = stored.whole_bytes(axis.stride)?;
        }
        Some(Self { stored, run, axes })
    }

    pub fn is_contiguous(&self) -> bool {
        self.axes.is_empty()
    }

    /// The bytes from the first to the last, with the gaps.
    pub fn span(&self) -> usize {
        self.run + self.axes.iter().map(|axis| (axis.len - 1) * axis.stride).sum::<usize>()
    }

    /// Where the slice's byte with this index is.
    pub fn position(&self, byte: usize) -> usize {
        let (mut position, mut runs) = (byte % self.run, byte / self.run);
        for axis in &self.axes {
            (position, runs) = (position + runs % axis.len * axis.stride, runs / axis.len);
        }
        position
    }

    /// How many runs follow each other with gaps of at most this size.
    fn close_runs(&self, max_gap: usize) -> usize {
        let (mut runs, mut span) = (1, self.run);
        for axis in &self.axes {
            if axis.stride - span > max_gap || self.run > WINDOW_BYTES / 4 {
                break;
            }
            (runs, span) = (runs * axis.len, span + (axis.len - 1) * axis.stride);
        }
        runs
    }

    /// Fills `rest` with the slice's bytes from `done` on. Runs that are at most `max_gap` apart are
    /// read together into `window`, and the others each to its place.
    pub fn read(
        &self,
        mut done: usize,
        mut rest: &mut [u8],
        max_gap: usize,
        window: &mut Vec<u8>,
        read: impl Fn(usize, &mut [u8]) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let (run, end) = (self.run, done + rest.len());
        let (block, mut held) = (self.close_runs(max_gap) * run, 0..0);
        while !rest.is_empty() {
            let (from, mut bytes) = (self.position(done), rest.len().min(run - done % run));
            if block == run {
                read(from, &mut rest[..bytes])?;
            } else {
                if from + bytes > held.end {
                    let last = self.position((done + 1).next_multiple_of(block).min(end) - 1);
                    held = from..(last + 1).min(from + WINDOW_BYTES);
                    window.resize(window.len().max(held.len()), 0);
                    read(from, &mut window[..held.len()])?;
                }
                let (window, Axis { len, stride }) =
                    (&window[from - held.start..held.len()], self.axes[0]);
                let width = bytes;
                if width == run {
                    let in_window = (window.len() - run) / stride + 1;
                    bytes *= in_window.min(len - done / run % len).min(rest.len() / run);
                }
                pick(window, stride, width, &mut rest[..bytes]);
            }
            (done, rest) = (done + bytes, &mut rest[bytes..]);
        }
        Ok(())
    }
}

/// Copies `width` bytes from each `stride` of the window.
fn pick(window: &[u8], stride: usize, width: usize, to: &mut [u8]) {
    #[inline(always)]
    fn each(window: &[u8], stride: usize, width: usize, to: &mut [u8]) {
        let pairs = to.chunks_exact_mut(width).zip(window.chunks(stride));
        pairs.for_each(|(to, from)| to.copy_from_slice(&from[..width]));
    }
    // With a constant width, a copy is one instruction instead of a call.
    match width {
        1 => each(window, stride, 1, to),
        2 => each(window, stride, 2, to),
        4 => each(window, stride, 4, to),
        8 => each(window, stride, 8, to),
        _ => each(window, stride, width, to),
    }
}
