//! Cutting a buffer into messages whose sizes fit MPI's 32-bit counts.

use warpline::cluster::Buffer;

const MAX_BYTES: usize = 1 << 30;

/// The chunks depend on the width and the runs alone, so the sender and the receiver agree on them.
pub(super) fn chunks(buffer: Buffer) -> Vec<Buffer> {
    split(buffer, MAX_BYTES)
}

fn split(whole: Buffer, max_bytes: usize) -> Vec<Buffer> {
    let Buffer { address, width, runs, pitch } = whole;
    let runs_per_chunk = (max_bytes / width.max(1)).max(1);
    let of_runs = |run: usize| {
        (0..width).step_by(max_bytes).map(move |byte| Buffer {
            address: address + (run * pitch + byte) as u64,
            width: max_bytes.min(width - byte),
            runs: runs_per_chunk.min(runs - run),
            pitch,
        })
    };
    (0..runs).step_by(runs_per_chunk).flat_map(of_runs).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_each_byte_once_and_in_order() {
        let bytes = |b: Buffer| b.starts().flat_map(move |start| start..start + b.width as u64);
        for (width, runs, gap) in [(1, 1, 0), (25, 1, 0), (3, 9, 2), (10, 3, 0), (11, 3, 5)] {
            let whole = Buffer { address: 100, width, runs, pitch: width + gap };
            assert!(split(whole, 10).iter().all(|chunk| chunk.width * chunk.runs <= 10));
            assert!(split(whole, 10).into_iter().flat_map(bytes).eq(bytes(whole)));
        }
    }
}
