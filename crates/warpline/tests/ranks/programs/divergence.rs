//! Ranks whose programs differ get an error, and no hang.

use warpline::{Data, Reduction, Result, Runtime};

use super::{LONG, with_runtimes};

/// `program` gets one datum of each rank's.
fn assert_diverges(ranks: usize, program: fn(&Runtime, &[Data<'static, u32>]) -> Result<()>) {
    with_runtimes(ranks, move |rt| {
        let data = Vec::from_iter((0..ranks).map(|rank| rt.zeros_on(rank, LONG).unwrap()));
        let error = program(rt, &data).and_then(|()| rt.barrier()).unwrap_err();
        assert!(error.to_string().contains("diverge"), "{error}");
    });
}

fn copy(rt: &Runtime, from: &Data<'_, u32>, to: &Data<'_, u32>) -> Result<()> {
    rt.task((from.read(), to.write())).cpu(|(from, to)| to.copy_from_slice(from)).submit()
}

#[test]
fn ranks_that_each_wait_for_the_other_diverge() {
    assert_diverges(2, |rt, data| copy(rt, &data[1 - rt.rank()], &data[rt.rank()]));
}

#[test]
fn ranks_that_each_send_to_the_other_diverge() {
    assert_diverges(2, |rt, data| copy(rt, &data[rt.rank()], &data[1 - rt.rank()]));
}

#[test]
fn ranks_that_wait_in_a_circle_diverge() {
    assert_diverges(3, |rt, data| {
        let [before, own, after] = [2, 3, 4].map(|offset| &data[(rt.rank() + offset) % 3]);
        copy(rt, before, own).and_then(|()| copy(rt, own, after))
    });
}

#[test]
fn data_of_different_sizes_diverges() {
    assert_diverges(2, |rt, _| rt.zeros_on::<u32>(0, LONG + rt.rank())?.to_vec().map(drop));
    assert_diverges(2, |rt, _| {
        rt.all_reduce(&rt.data(vec![0; rt.rank()]), Reduction::<u32>::sum())
    });
}

#[test]
fn a_difference_that_moves_no_data_shows_at_a_barrier() {
    assert_diverges(2, |rt, data| {
        rt.task(data[0].update()).name(["a", "b"][rt.rank()]).cpu(|_| ()).submit()
    });
    assert_diverges(2, |rt, data| (0..=rt.rank()).try_for_each(|_| data[0].drop_copies()));
}

#[test]
fn a_rank_that_ends_early_is_not_waited_for() {
    for early in [0, 1] {
        with_runtimes(2, move |rt| {
            let x = rt.zeros_on::<u32>(0, LONG).unwrap();
            if rt.rank() != early {
                let error = x.to_vec().and_then(|_| rt.wait()).unwrap_err().to_string();
                assert!(error.ends_with(&format!("that of rank {early} has ended")), "{error}");
            }
        });
    }
}
