//! Cutting a buffer into messages whose sizes fit MPI's 32-bit counts.

use warpline::cluster::Buffer;

const MOST_BYTES: usize = 1 << 30;

/// The cuts depend on the width and the runs alone, so both ends make the same.
pub(super) fn pieces(buffer: Buffer) -> Vec<Buffer> {
    cut(buffer, MOST_BYTES)
}

fn cut(whole: Buffer, most: usize) -> Vec<Buffer> {
    let Buffer { address, width, runs, pitch } = whole;
    let together = (most / width.max(1)).max(1);
    let of_runs = |run: usize| {
        (0..width).step_by(most).map(move |byte| Buffer {
            address: address + (run * pitch + byte) as u64,
            width: most.min(width - byte),
            runs: together.min(runs - run),
            pitch,
        })
    };
    (0..runs).step_by(together).flat_map(of_runs).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_each_byte_once_and_in_order() {
        let bytes = |b: Buffer| b.starts().flat_map(move |start| start..start + b.width as u64);
        for (width, runs, gap) in [(1, 1, 0), (25, 1, 0), (3, 9, 2), (10, 3, 0), (11, 3, 5)] {
            let whole = Buffer { address: 100, width, runs, pitch: width + gap };
            assert!(cut(whole, 10).iter().all(|piece| piece.width * piece.runs <= 10));
            assert!(cut(whole, 10).into_iter().flat_map(bytes).eq(bytes(whole)));
        }
    }
}
