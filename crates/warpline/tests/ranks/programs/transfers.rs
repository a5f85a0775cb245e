//! Where tasks run, and what is sent for them.

use std::sync::mpsc::channel;
use std::time::Duration;

use warpline::{Devices, Error, Place, Runtime, Unrecordable};

use super::{LONG, with_runtimes};
use crate::launch::on_ranks;

#[test]
fn a_task_runs_where_its_output_lives_and_a_version_is_sent_once() {
    with_runtimes(3, |rt| {
        let (x, y) =
            (rt.data_on(0, LONG, || vec![1u32; LONG]).unwrap(), rt.zeros_on(1, 1).unwrap());
        let rank = rt.rank() as u32;
        for _version in 0..2 {
            for _ in 0..5 {
                let task = rt.task((x.read(), y.update()));
                task.cpu(move |(x, y): (_, &mut [u32])| y[0] += x[LONG - 1] * rank)
                    .submit()
                    .unwrap();
            }
            rt.task(x.update()).cpu(|x| x[LONG - 1] = 10).submit().unwrap();
        }
        rt.wait().unwrap();
        let (traffic, both) = (rt.traffic(), 2 * 4 * LONG as u64);
        let expected = [(2, both, 0), (10, 0, both), (0, 0, 0)][rt.rank()];
        assert_eq!((rt.stats().tasks, traffic.bytes_sent, traffic.bytes_received), expected);
        assert_eq!(y.to_vec().unwrap(), [55]);
    });
}

#[test]
fn of_two_outputs_each_reader_gets_those_that_it_reads() {
    with_runtimes(3, |rt| {
        let [a, b] = [0, 0].map(|rank| rt.zeros_on::<u32>(rank, LONG).unwrap());
        let [first, second] = [1, 2].map(|rank| rt.zeros_on::<u32>(rank, 1).unwrap());
        let fill = |(a, b): (&mut [u32], &mut [u32])| (a[7], b[7]) = (3, 40);
        rt.task((a.write(), b.write())).cpu(fill).submit().unwrap();
        rt.task((a.read(), first.write())).cpu(|(a, to)| to[0] = a[7]).submit().unwrap();
        let task = rt.task((a.read(), b.read(), second.write()));
        task.cpu(|(a, b, to)| to[0] = a[7] + b[7]).submit().unwrap();
        rt.wait().unwrap();
        assert_eq!(rt.traffic().messages_received, rt.rank() as u64);
        assert_eq!([first.to_vec().unwrap(), second.to_vec().unwrap()], [[3], [43]]);
    });
}

#[test]
fn what_a_task_writes_for_another_rank_goes_back_there() {
    with_runtimes(2, |rt| {
        let [a, b] = [0, 1].map(|rank| rt.data_on(rank, LONG, || vec![rank + 1; LONG]).unwrap());
        rt.task((a.update(), b.update())).cpu(|(a, b)| a.swap_with_slice(b)).submit().unwrap();
        let own = rt.host_on(1, b.read(), |b| b.iter().sum::<usize>()).unwrap();
        assert_eq!(own, (rt.rank() == 1).then_some(LONG));
        rt.wait().unwrap();
        assert_eq!((rt.traffic().messages_sent, rt.traffic().messages_received), (1, 1));
    });
}

#[test]
fn a_task_that_writes_private_data_runs_on_every_rank() {
    with_runtimes(4, |rt| {
        let (x, own) = (rt.data_on(2, 1, || vec![10]).unwrap(), rt.data(vec![rt.rank()]));
        rt.task((x.read(), own.update())).cpu(|(x, own)| own[0] += x[0]).submit().unwrap();
        rt.task(own.update()).on_rank(3).cpu(|own| own[0] *= 2).submit().unwrap();
        assert_eq!(own.to_vec().unwrap(), [[10, 11, 12, 26][rt.rank()]]);
        assert!(rt.traffic().messages_sent <= 2, "a version spreads along a tree");
    });
}

#[test]
fn only_the_parts_that_a_rank_lacks_are_sent_and_dropped_copies_come_again() {
    with_runtimes(2, |rt| {
        let whole = rt.region_on(0, 200, 200, || (0..40_000u32).collect()).unwrap();
        let corner = whole.part(100.., 100..).unwrap();
        let received = |region: &warpline::Region<u32>| {
            let before = rt.traffic().bytes_received;
            assert_eq!(region.to_vec().unwrap().last(), Some(&39_999));
            rt.traffic().bytes_received - before
        };
        let first = [received(&corner), received(&whole), received(&whole)];
        corner.drop_copies().unwrap();
        let bytes = [first[0], first[1], first[2], received(&whole)];
        assert_eq!(bytes, [40_000, 120_000, 0, 40_000].map(|bytes| bytes * rt.rank() as u64));
    });
}

#[test]
fn other_work_goes_on_while_a_receive_waits() {
    with_runtimes(2, |rt| {
        let [slow, copy] = [0, 1].map(|rank| rt.zeros_on::<u32>(rank, 1).unwrap());
        let (other, (gate, opened)) = (rt.zeros_on::<u32>(1, 1).unwrap(), channel::<()>());
        rt.task(slow.write())
            .cpu(move |x| x[0] = opened.recv().map_or(7, |()| 0))
            .submit()
            .unwrap();
        rt.task((slow.read(), copy.write())).cpu(|(x, y)| y[0] = x[0]).submit().unwrap();
        rt.task(other.write()).cpu(|x| x[0] = 1).submit().unwrap();
        assert_eq!(other.to_vec().unwrap(), [1]);
        drop(gate);
        assert_eq!(copy.to_vec().unwrap(), [7]);
    });
}

#[test]
fn receives_run_only_a_little_ahead_of_a_stalled_reader() {
    const MIB: usize = 1 << 20;
    with_runtimes(2, |rt| {
        let (sum, (gate, opened)) = (rt.zeros_on::<u8>(1, 1).unwrap(), channel::<()>());
        rt.task(sum.update()).cpu(move |_| _ = opened.recv()).submit().unwrap();
        let pieces = Vec::from_iter((0..30).map(|_| rt.zeros_on::<u8>(0, 4 * MIB).unwrap()));
        for piece in &pieces {
            let task = rt.task((piece.read(), sum.update()));
            task.cpu(|(piece, sum)| sum[0] += piece[0] + 1).submit().unwrap();
            piece.drop_copies().unwrap();
        }
        // 32 MiB ahead of the one that is in use.
        while rt.rank() == 1 && rt.traffic().messages_received < 9 {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::thread::sleep(Duration::from_millis(100));
        assert_eq!(rt.traffic().messages_received, 9 * rt.rank() as u64);
        drop(gate);
        assert_eq!(sum.to_vec().unwrap(), [30]);
    });
}

#[test]
fn large_zeros_are_zeros_also_in_memory_that_copies_have_had() {
    const LEN: usize = 3 << 20;
    with_runtimes(2, |rt| {
        for round in 0..4 {
            let [full, half, blank] = [(); 3].map(|()| rt.zeros_on::<u8>(round % 2, LEN).unwrap());
            for data in [&full, &half.part(..LEN / 2).unwrap()] {
                rt.task(data.write()).cpu(|data| data.fill(1)).submit().unwrap();
            }
            let ones = |data| rt.host(data, |data: &[u8]| data.iter().filter(|&&x| x != 0).count());
            assert_eq!(
                [full.read(), half.read(), blank.read()].map(|it| ones(it).unwrap()),
                [LEN, LEN / 2, 0]
            );
            drop((full, half, blank));
            rt.barrier().unwrap();
        }
    });
}

#[test]
fn device_data_goes_through_the_host_unless_the_transport_reaches_it() {
    on_ranks(2, |rank| {
        for is_direct in [false, true] {
            let rt = rank.build(Runtime::builder().devices(Devices::Sim(1)), is_direct).unwrap();
            let [x, y] = [0, 1].map(|rank| rt.zeros_on::<u32>(rank, LONG).unwrap());
            rt.task(x.write()).place(Place::Device(0)).cpu(|x| x.fill(9)).submit().unwrap();
            let task = rt.task((x.read(), y.write())).place(Place::Device(0));
            task.cpu(|(x, y)| y.copy_from_slice(x)).submit().unwrap();
            rt.wait().unwrap();
            let (staged, bytes) = (rt.stats().bytes_to_host + rt.stats().bytes_to_device, 4 * LONG);
            let expected = if is_direct { (0, bytes as u64) } else { (bytes as u64, 0) };
            assert_eq!((staged, rt.traffic().bytes_direct), expected);
            assert_eq!(y.to_vec().unwrap(), [9; LONG]);
        }
    });
}

#[test]
fn a_rank_that_starts_a_second_late_is_waited_for() {
    with_runtimes(3, |rt| {
        std::thread::sleep(Duration::from_secs(u64::from(rt.rank() == 1)));
        let x = rt.data_on(1, LONG, || vec![5u8; LONG]).unwrap();
        assert_eq!(x.to_vec().unwrap(), [5; LONG]);
        rt.barrier().unwrap();
    });
}

#[test]
fn what_cannot_hold_owned_data_refuses_it_and_the_program_goes_on() {
    with_runtimes(2, |rt| {
        let x = rt.data_on(0, 1, || vec![1u32]).unwrap();
        assert!(matches!(rt.zeros_on::<u8>(2, 1), Err(Error::NoSuchRank { rank: 2, ranks: 2 })));
        assert!(matches!(rt.upload([&x]), Err(Error::OwnedData { .. })));
        let recorded = rt.record(|recorder| recorder.task(x.read()).cpu(|_| ()).submit());
        assert!(matches!(recorded, Err(Error::Unrecordable(Unrecordable::Shared { .. }))));
        let inner = rt.host((), |()| rt.task(x.update()).cpu(|_| ()).submit()).unwrap();
        assert!(matches!(inner, Err(Error::OwnedInsideTask)));
        assert_eq!(x.to_vec().unwrap(), [1]);
    });
}
