//! Calls that are refused at submission. `compile.rs` has the kernels that do not compile.

use warpline::kernel::{Sum, View};
use warpline::{Result, function, kernel};

use crate::target::Target;

fn message<T>(result: Result<T>) -> String {
    result.err().expect("it was accepted").to_string()
}

#[kernel]
fn split(i: usize, x: &[u32], low: &mut u32, high: &mut u32) {
    (*low, *high) = (x[i] & 0xffff, x[i] >> 16);
}

#[kernel]
fn count(_: [usize; 2], total: &mut Sum<u64>) {
    total.add(1);
}

#[test]
fn arguments_that_do_not_fit_the_indices_are_refused() {
    let rt = Target::cpu().runtime();
    let [x, low, high] = [4, 4, 3].map(|len| rt.data(vec![0x2_0001; len]));
    let [one, two] = [1, 2].map(|len| rt.zeros(len).unwrap());
    let refusals = [
        (
            rt.for_each(split(&x, &low, &high)),
            "`split` cannot run: `low` has the indices 0..4, and `high` has 0..3",
        ),
        (
            rt.for_each(split(&x, &low, &high).over(1..4)),
            "over 1..4, and its output `high` has only 0..3",
        ),
        (rt.for_each(count(&one)), "give them with `over`"),
        (rt.for_each(count(&two).over([0..1, 0..1])), "`total` must have one element, and has 2"),
        (rt.for_each(count(&one).over([0..1 << 40, 0..1 << 40])), "less than 2^63"),
    ];
    for (result, expected) in refusals {
        let found = message(result);
        assert!(found.contains(expected), "{found}");
    }
    rt.for_each(split(&x, &low, &high).over(1..3)).unwrap();
    assert_eq!(low.to_vec().unwrap(), [0x2_0001, 1, 1, 0x2_0001]);
}

#[test]
fn an_output_may_not_overlap_another_argument() {
    #[kernel]
    fn next(i: usize, x: &View<u32, 1>, y: &mut u32) {
        *y = x[i + 1];
    }
    let rt = Target::cpu().runtime();
    let [x, y] = [(); 2].map(|()| rt.data(vec![1; 4]));
    let slabs = x.reshape([4]).unwrap().slabs(2).unwrap();
    let around = slabs[0].with_halo(1).unwrap();
    for call in [split(&x, &x, &y), split(&x, &y, &y), next(&around, &slabs[0])] {
        let found = message(rt.for_each(call));
        assert!(found.contains("overlap"), "{found}");
    }
}

#[test]
fn a_shape_or_a_part_must_fit() {
    let x = Target::cpu().runtime().data(vec![0u8; 6]);
    assert_eq!(message(x.reshape([2, 4])), "6 elements cannot have the shape [2, 4]");
    assert!(x.reshape([(1 << 63) + 3, 2]).is_err());
    let x = x.reshape([2, 3]).unwrap();
    assert_eq!(message(x.part([0..2, 1..4])), "the range 1..4 is not within the array's 0..3");
    assert_eq!(message(x.slabs(0)), "the number of slabs must be at least 1");
}

#[function]
fn is_even(n: u32) -> bool {
    n == 0 || is_odd(n - 1)
}

#[function]
fn is_odd(n: u32) -> bool {
    n != 0 && is_even(n - 1)
}

#[test]
fn functions_that_call_each_other_are_refused_on_the_cpu_too() {
    #[kernel]
    fn parity(i: usize, y: &mut u8) {
        *y = is_even(i as u32) as u8;
    }
    let rt = Target::cpu().runtime();
    let found = message(rt.for_each(parity(&rt.zeros(3).unwrap())));
    assert!(found.contains("`is_even` calls itself"), "{found}");
}
