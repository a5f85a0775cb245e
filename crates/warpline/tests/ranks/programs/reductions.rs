//! Reductions across ranks.

use warpline::Reduction;

use super::{LONG, with_runtimes};

#[test]
fn each_rank_reduces_its_own_inputs_and_sends_one_message() {
    with_runtimes(4, |rt| {
        let total = rt.data_on(1, 2, || vec![1000u64, 0]).unwrap();
        for piece in 0..40 {
            let input = rt.data_on(piece % 4, LONG, || vec![piece as u64; LONG]).unwrap();
            rt.task((input.read(), total.reduce(Reduction::sum())))
                .cpu(|(input, total)| (total[0], total[1]) = (total[0] + input[0], total[1] + 1))
                .submit()
                .unwrap();
        }
        let found = rt.host_on(1, total.read(), |total| total.to_vec()).unwrap();
        assert_eq!(found, (rt.rank() == 1).then(|| vec![1780, 40]));
        rt.wait().unwrap();
        assert_eq!(
            (rt.stats().tasks, rt.traffic().bytes_sent),
            (10, 16 * u64::from(rt.rank() != 1))
        );
    });
}

#[test]
fn a_rank_that_has_reduced_into_a_part_sees_the_whole_after_that_is_split() {
    with_runtimes(2, |rt| {
        let whole = rt.data_on(0, 6, || vec![1u32; 6]).unwrap();
        let back = whole.part(2..).unwrap();
        rt.task(back.reduce(Reduction::sum()))
            .on_rank(1)
            .cpu(|back| back[3] += 4)
            .submit()
            .unwrap();
        drop(back.chunks(2).unwrap());
        assert_eq!(whole.to_vec().unwrap(), [1, 1, 1, 1, 1, 5]);
    });
}

#[test]
fn an_all_reduce_leaves_the_same_bits_on_every_rank() {
    with_runtimes(4, |rt| {
        for len in [0, 1, LONG] {
            let x = rt.data(vec![0.1 * 1e3f64.powi(rt.rank() as i32); len]);
            rt.all_reduce(&x, Reduction::sum()).unwrap();
            let (least, most) = (rt.data(x.to_vec().unwrap()), x);
            rt.all_reduce(&least, Reduction::min()).unwrap();
            rt.all_reduce(&most, Reduction::max()).unwrap();
            assert_eq!(least.to_vec().unwrap(), most.to_vec().unwrap());
            assert!(most.to_vec().unwrap().iter().all(|sum| (sum - 100_100_100.1).abs() < 1e-6));
        }
        assert_eq!(rt.traffic().all_reduces, 9);
    });
}
