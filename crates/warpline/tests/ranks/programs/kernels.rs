//! Kernels across ranks.

use warpline::kernel;
use warpline::kernel::{Sum, View};

use super::with_runtimes;

#[kernel]
fn smear([y, x]: [usize; 2], old: &View<u64, 2>, new: &mut u64) {
    *new = old[[y - 1, x]] + 2 * old[[y + 1, x]];
}

#[kernel]
fn add_up(at: [usize; 2], values: &View<u64, 2>, total: &mut Sum<u64>) {
    total.add(values[at]);
}

#[test]
fn slabs_of_an_array_run_on_different_ranks() {
    with_runtimes(3, |rt| {
        let mut expected = Vec::from_iter(0..33u64);
        let mut grids = [(); 2]
            .map(|()| rt.data_on(0, 33, || expected.clone()).unwrap().reshape([11, 3]).unwrap());
        for _ in 0..4 {
            let [old, new] =
                grids.each_ref().map(|grid| grid.part([1..10, 0..3]).unwrap().slabs(3).unwrap());
            for rank in 0..3 {
                rt.for_each(smear(&old[rank].with_halo(1).unwrap(), &new[rank]).on_rank(rank))
                    .unwrap();
            }
            grids.reverse();
            let next = |at| {
                if (3..30).contains(&at) {
                    expected[at - 3] + 2 * expected[at + 3]
                } else {
                    expected[at]
                }
            };
            expected = (0..33).map(next).collect();
        }
        let total = rt.data_on(1, 1, || vec![0]).unwrap();
        for (rank, slab) in grids[0].slabs(3).unwrap().iter().enumerate() {
            rt.for_each(add_up(slab, &total).on_rank(rank)).unwrap();
        }
        assert_eq!(total.to_vec().unwrap(), [expected.iter().sum::<u64>()]);
        assert_eq!(grids[0].to_vec().unwrap(), expected);
        rt.wait().unwrap();
        assert_eq!(rt.stats().tasks, 5);
    });
}

#[test]
fn a_fault_on_one_rank_reaches_all() {
    with_runtimes(2, |rt| {
        let [old, new] =
            [0, 1].map(|rank| rt.data_on(rank, 4, || vec![1; 4]).unwrap().reshape([2, 2]).unwrap());
        let error =
            rt.for_each(smear(&old, &new)).and_then(|()| rt.barrier()).unwrap_err().to_string();
        assert!(error.contains("task `smear` failed") && error.contains("out of range"), "{error}");
    });
}
