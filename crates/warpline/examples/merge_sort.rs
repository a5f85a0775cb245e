//! Nested tasks: a recursive merge sort.
//!
//! A body submits tasks on parts of its own data. They take their parent's place in the order, so the
//! merge waits for both halves with all their descendants, and so does the read at the end.
//!
//! ```sh
//! cargo run --release -p warpline --example merge_sort
//! ```

use warpline::{Data, Runtime};

const LEN: usize = 2_000_000;

/// Shorter runs are not worth tasks of their own.
const RUN: usize = 1 << 15;

type Numbers = Data<'static, u32>;

fn sort(numbers: Numbers) -> warpline::Result<()> {
    let (rt, all) = (numbers.runtime().clone(), numbers.clone());
    let task = numbers.runtime().task(numbers.update()).name("sort");
    task.cpu(move |run| {
        if run.len() <= RUN {
            run.sort_unstable();
            return Ok(());
        }
        let middle = run.len() / 2;
        sort(all.part(..middle)?)?;
        sort(all.part(middle..)?)?;
        rt.task(all.update()).name("merge").cpu(move |run| merge(run, middle)).submit()
    })
    .submit()
}

/// Both sides of `middle` are sorted.
fn merge(run: &mut [u32], middle: usize) {
    let (mut to, mut right) = (0, middle);
    for left in Vec::from(&run[..middle]) {
        while right < run.len() && run[right] < left {
            run[to] = run[right];
            (to, right) = (to + 1, right + 1);
        }
        run[to] = left;
        to += 1;
    }
}

fn main() -> warpline::Result<()> {
    let mut expected: Vec<u32> = (0..LEN as u32).map(|i| i.wrapping_mul(2_654_435_761)).collect();
    let rt = Runtime::new()?;
    let numbers = rt.data(expected.clone());
    sort(numbers.clone())?;

    expected.sort_unstable();
    assert!(numbers.to_vec()? == expected, "the numbers are not sorted");
    println!("sorted {LEN} numbers in {} tasks on {} threads", rt.stats().tasks, rt.threads());
    Ok(())
}
