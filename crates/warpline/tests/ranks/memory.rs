//! Device memory that transfers to other ranks hold.

use warpline::device::Device;
use warpline::{Data, Devices, Place, Runtime};

use crate::launch::{Rank, on_ranks};

/// Each vector takes one chunk of the pool.
const LEN: usize = 1 << 19;

/// A runtime whose transport reaches a device with room for one vector.
fn with_room_for_one(rank: &Rank) -> Runtime {
    let device = Device::sim(rank.number as u64);
    device.as_sim().unwrap().limit_memory(6 * LEN);
    rank.build(Runtime::builder().devices(Devices::Given(vec![device])), true).unwrap()
}

fn fill_on_device(x: &Data<'_, u32>, value: u32) {
    let task = x.runtime().task(x.write()).place(Place::Device(0));
    task.cpu(move |x| x.fill(value)).submit().unwrap();
}

#[test]
fn a_task_gets_the_memory_of_a_send_whose_receiver_waits_for_that_task() {
    let has_run = std::sync::Barrier::new(2);
    on_ranks(2, move |rank| {
        let rt = with_room_for_one(rank);
        let (sent, first) = (rt.zeros_on::<u32>(0, LEN).unwrap(), rt.zeros_on(1, 1).unwrap());
        fill_on_device(&sent, 9);
        rt.wait().unwrap();
        if rank.number == 1 {
            has_run.wait();
        }
        rt.task((sent.read(), first.write())).cpu(|(x, to)| to[0] = x[LEN - 1]).submit().unwrap();
        if rank.number == 0 {
            let own = rt.zeros::<u32>(LEN).unwrap();
            fill_on_device(&own, 4);
            let values = own.to_vec();
            has_run.wait();
            assert!(values.unwrap() == vec![4; LEN]);
        }
        assert_eq!(first.to_vec().unwrap(), [9]);
        rt.barrier().unwrap();
    });
}

/// Each rank's receive needs the memory that its own send holds.
#[test]
fn two_full_devices_swap_their_data() {
    on_ranks(2, |rank| {
        let rt = with_room_for_one(rank);
        let vectors = [0, 1].map(|rank| rt.zeros_on::<u32>(rank, LEN).unwrap());
        (1..).zip(&vectors).for_each(|(value, x)| fill_on_device(x, value));
        rt.wait().unwrap();
        for (rank, x) in [1, 0].into_iter().zip(&vectors) {
            let task = rt.task(x.read()).on_rank(rank).place(Place::Device(0));
            task.cpu(move |x| assert!(x == vec![2 - rank as u32; LEN])).submit().unwrap();
        }
        rt.barrier().unwrap();
    });
}
