//! Where Rust would panic, the task fails, on any device.

use warpline::kernel::{Histogram, View};
use warpline::{Cause, Error, Result, function, kernel};

use crate::MANY;
use crate::target::Target;

test_on!([cpu, sim, host, cuda]:
    an_index_out_of_range_fails_the_task_and_poisons_its_outputs,
    a_read_beyond_the_halo_fails,
    a_replay_fails_only_when_its_data_is_bad,
);
test_on!([cpu, host, cuda]:
    each_kind_of_fault_names_its_place,
    an_empty_input_is_never_read,
    a_fault_ends_a_long_loop,
    a_loop_does_not_spin_on_the_output_of_a_task_that_failed,
);

/// The name of the task, and its message.
pub fn fault<T>(result: Result<T>) -> (String, String) {
    let Err(Error::Task(error)) = result else { panic!("no task has failed") };
    let Cause::Panic(message) = error.cause() else { panic!("{error}") };
    (error.task().into(), message.clone())
}

#[kernel]
fn shift(i: usize, by: usize, x: &[u32], y: &mut u32) {
    *y = x[i + by];
}

#[kernel]
pub fn gather(i: usize, at: &[u32], x: &[u32], y: &mut u32) {
    *y = x[at[i] as usize];
}

fn an_index_out_of_range_fails_the_task_and_poisons_its_outputs(target: &Target) {
    let rt = target.runtime();
    for (n, by) in
        [(10, 1), (10, usize::MAX), (10, 1 << 63), (MANY, 1), (MANY, usize::MAX), (MANY, 1 << 40)]
    {
        let [x, y, z] = [(); 3].map(|()| rt.data(vec![1; n]));
        rt.for_each(shift(by, &x, &y).place(target.place())).unwrap();
        rt.for_each(shift(0, &y, &z).name("dependent").place(target.place())).unwrap();
        let (task, message) = fault(rt.wait());
        assert_eq!(task, "shift");
        assert!(
            message.starts_with(concat!("`x[i + by]` is out of range, at ", file!())),
            "{message}"
        );
        assert!(y.to_vec().is_err() && z.to_vec().is_err());
        assert_eq!(x.to_vec().unwrap(), vec![1; n]);
    }
}

fn a_read_beyond_the_halo_fails(target: &Target) {
    #[kernel]
    fn peek([y, x]: [usize; 2], down: usize, right: usize, from: &View<u32, 2>, to: &mut u32) {
        *to = from[[y + down, x + right]];
    }
    let rt = target.runtime();
    for (down, right, is_inside) in [(1, 1, true), (2, 0, false), (0, 2, false)] {
        let [from, to] = [(); 2]
            .map(|()| rt.zeros(64).unwrap().reshape([8, 8]).unwrap().part([2..4, 2..4]).unwrap());
        rt.for_each(peek(down, right, &from.with_halo(1).unwrap(), &to).place(target.place()))
            .unwrap();
        assert_eq!(rt.wait().is_ok(), is_inside);
    }
}

fn a_replay_fails_only_when_its_data_is_bad(target: &Target) {
    let rt = target.runtime();
    let (at, x, y) = (rt.data(vec![1, 0]), rt.data(vec![10, 20]), rt.zeros(2).unwrap());
    let graph =
        rt.record(|recorder| recorder.for_each(gather(&at, &x, &y).place(target.place()))).unwrap();
    for first in [1, 1, 2, 0, 0] {
        rt.host(at.update(), |at| at[0] = first).unwrap();
        graph.replay();
        match first {
            2 => assert_eq!(fault(rt.wait()).0, "gather"),
            _ => assert_eq!(y.to_vec().unwrap(), [10 + 10 * first, 10]),
        }
    }
}

#[function]
fn inverse(value: i32) -> i32 {
    100 / value
}

fn each_kind_of_fault_names_its_place(target: &Target) {
    #[kernel]
    fn fail(_: usize, kind: u32, zero: usize, y: &mut i32, bins: &mut Histogram<u32>) {
        let mut local = [1, 2];
        match kind {
            0 => *y = inverse(zero as i32),
            1 => *y %= zero as i32,
            2 => local[zero + 2] = 3,
            3 => bins.add(zero + 4, 1),
            4 => assert!(zero > 0),
            5 => panic!("a \"plain\" message"),
            6 => *y = local[0].clamp(1, zero as i32),
            7 => *y = zero.ilog2() as i32,
            8 => {
                for _ in (0..3).step_by(zero) {
                    *y += 1;
                }
            }
            // A GPU must not go on for ever with the value that stands in.
            _ => while local[zero + 5] != 0 {},
        }
    }
    let expected = [
        "`100 / value` divides by zero",
        "divides by zero",
        "`local[zero + 2]` is out of range",
        "the bin of `bins.add(zero + 4, 1)` is out of range",
        "`zero > 0` is false",
        "a \"plain\" message",
        "has its limits out of order",
        "has no positive argument",
        "has a step of zero",
        "`local[zero + 5]` is out of range",
    ];
    let rt = target.runtime();
    for (kind, expected) in (0..).zip(expected) {
        let (y, bins) = (rt.zeros(40).unwrap(), rt.zeros(4).unwrap());
        rt.for_each(fail(kind, 0, &y, &bins).place(target.place())).unwrap();
        let (task, message) = fault(rt.wait());
        assert!(
            task == "fail" && message.contains(&format!("{expected}, at {}:", file!())),
            "{message}"
        );
    }
}

fn an_empty_input_is_never_read(target: &Target) {
    let rt = target.runtime();
    let (at, nothing, y) = (rt.data(vec![0]), rt.data(Vec::new()), rt.zeros(1).unwrap());
    rt.for_each(gather(&at, &nothing, &y).place(target.place())).unwrap();
    assert_eq!(fault(rt.wait()).0, "gather");
}

fn a_fault_ends_a_long_loop(target: &Target) {
    #[kernel]
    fn add_all_but_the_last(_: usize, n: usize, x: &[u32], y: &mut u32) {
        for j in 0..n - 1 {
            *y += x[j];
        }
    }
    let rt = target.runtime();
    let (x, y) = (rt.data(vec![1]), rt.zeros(10_000).unwrap());
    rt.for_each(add_all_but_the_last(0, &x, &y).place(target.place())).unwrap();
    assert_eq!(fault(rt.wait()).0, "add_all_but_the_last");
}

fn a_loop_does_not_spin_on_the_output_of_a_task_that_failed(target: &Target) {
    /// It never ends for 0.
    #[kernel]
    fn collatz(i: usize, starts: &[u32], steps: &mut u32) {
        let mut n = starts[i];
        *steps = 0;
        while n != 1 {
            n = if n & 1 == 0 { n / 2 } else { 3 * n + 1 };
            *steps += 1;
        }
    }
    let (rt, place) = (target.runtime(), target.place());
    let (x, [at, y, z, steps]) = (rt.data(vec![0, 6]), [(); 4].map(|()| rt.zeros(1).unwrap()));
    let first = || rt.for_each(gather(&at, &x, &y).place(place));
    let rest = || {
        rt.for_each(shift(0, &y, &z).place(place))?;
        rt.for_each(collatz(&z, &steps).place(place))
    };
    let (all, last) =
        (rt.record(|_| first().and_then(|()| rest())).unwrap(), rt.record(|_| rest()).unwrap());
    for round in 0..24 {
        let is_bad = round % 2 == 1;
        rt.host(at.write(), |at| at[0] = if is_bad { 2 } else { 1 }).unwrap();
        match round % 3 {
            0 => first().and_then(|()| rest()).unwrap(),
            1 => first().map(|()| last.replay()).unwrap(),
            _ => all.replay(),
        }
        match is_bad {
            true => assert_eq!(fault(rt.wait()).0, "gather"),
            false => assert_eq!(steps.to_vec().unwrap(), [8]),
        }
    }
}
