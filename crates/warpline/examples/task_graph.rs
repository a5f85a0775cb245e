//! A task graph on the CPU: merge sort.
//!
//! The loops below are a plain sequential program. From what each task reads and writes, the
//! runtime sees that the runs can be sorted at once, and that a merge can start as soon as its own
//! two halves are done.
//!
//! ```sh
//! cargo run --release -p warpline --example task_graph
//! ```

use warpline::Runtime;

const LEN: usize = 2_000_000;
const RUN: usize = 1 << 16;

fn main() -> warpline::Result<()> {
    let numbers: Vec<u32> = (0..LEN as u32).map(|i| i.wrapping_mul(2_654_435_761)).collect();
    let mut expected = numbers.clone();
    expected.sort_unstable();

    let rt = Runtime::new()?;
    let (mut from, mut to) = (rt.data(numbers), rt.zeros::<u32>(LEN)?);
    for run in from.chunks(RUN)? {
        rt.task(run.update()).name("sort").cpu(|run| run.sort_unstable()).submit()?;
    }
    let mut sorted = RUN;
    while sorted < LEN {
        for (pair, merged) in from.chunks(2 * sorted)?.iter().zip(to.chunks(2 * sorted)?) {
            rt.task((pair.read(), merged.write()))
                .name("merge")
                .cpu(move |(pair, merged)| merge(pair.split_at(sorted.min(pair.len())), merged))
                .submit()?;
        }
        (from, to, sorted) = (to, from, 2 * sorted);
    }

    // Only this waits.
    let result = from.to_vec()?;
    assert!(result == expected, "the numbers are not sorted");
    println!("sorted {LEN} numbers in {} tasks on {} threads", rt.stats().tasks, rt.threads());
    println!("smallest {}, median {}, largest {}", result[0], result[LEN / 2], result[LEN - 1]);
    Ok(())
}

fn merge((mut left, mut right): (&[u32], &[u32]), merged: &mut [u32]) {
    for slot in merged {
        let takes_left = right.is_empty() || left.first().is_some_and(|next| *next <= right[0]);
        let source = if takes_left { &mut left } else { &mut right };
        (*slot, *source) = (source[0], &source[1..]);
    }
}
