//! Several devices: where tasks go, and how data passes between them.

use warpline::device::{Call, Device, Peers};
use warpline::{Packing, Place, Runtime};

use crate::arithmetic::{Vector, add, increment};
use crate::target::{Target, gate, until};

test_on!([sim, cuda]:
    independent_chains_spread_and_stay_with_their_data,
    a_task_goes_to_its_data,
    data_passes_straight_between_peers,
    an_unused_device_gets_no_context,
);
test_on!([sim]:
    a_busy_device_is_left_by_tasks_that_can_move,
    without_sound_peers_data_passes_through_the_host,
    a_copy_on_its_way_is_not_the_source_of_another,
    a_failed_peer_copy_leaves_its_source_readable,
    a_peer_copy_that_was_never_queued_leaves_its_source_free_to_go,
);

fn kernels(target: &Target) -> Vec<u64> {
    target.devices.iter().map(|device| device.stats().kernels).collect()
}

fn increment_on(device: usize, x: &Vector<'_>) {
    let task = x.runtime().task(x.update()).place(Place::Device(device));
    let (task, n) = (task.cpu(|x| x.iter_mut().for_each(|x| *x += 1)), x.len());
    // SAFETY: the vector is one column of `n` elements.
    task.gpu(move |gpu, x| unsafe {
        gpu.launch(&crate::arithmetic::INCREMENT, n, (x, n, 1usize, n))
    })
    .submit()
    .unwrap();
}

fn read_on(device: usize, x: &Vector<'_>, value: u32) {
    let task = x.runtime().task(x.read()).place(Place::Device(device));
    task.cpu(move |x| assert!(x.iter().all(|&each| each == value))).submit().unwrap();
}

/// Placement then does not depend on what has finished.
fn fixed(target: &Target) -> Runtime {
    target.builder().deterministic(true).build().unwrap()
}

fn independent_chains_spread_and_stay_with_their_data(target: &Target) {
    let both = target.times(2);
    let rt = fixed(&both);
    let chains: Vec<_> = (0..8).map(|_| rt.data(vec![0; 1000])).collect();
    chains.iter().cycle().take(400).for_each(increment);
    rt.wait().unwrap();
    assert_eq!((kernels(&both), rt.stats().copies), (vec![200, 200], 8));
    chains.iter().for_each(|chain| assert_eq!(chain.to_vec().unwrap(), [50; 1000]));
}

fn a_task_goes_to_its_data(target: &Target) {
    let both = target.times(2);
    let rt = both.runtime();
    let (large, small) = (rt.data(vec![1; 1 << 20]), rt.data(vec![0; 4]));
    let all = rt.upload_with([&large], Packing::default().place(Place::Device(1))).unwrap();
    rt.wait().unwrap();
    let gate = gate(&small);
    increment_on(0, &small);
    add(&large, &small);
    drop(gate);
    (0..100).for_each(|_| increment(&large));
    assert_eq!(small.to_vec().unwrap(), [2; 4]);
    rt.wait().unwrap();
    assert_eq!(kernels(&both), [1, 101]);

    let before = both.devices[0].stats();
    rt.task(all.read()).cpu(|_| ()).gpu(|_, _| Ok(())).submit().unwrap();
    rt.wait().unwrap();
    assert_eq!(both.devices[0].stats(), before);
}

fn a_busy_device_is_left_by_tasks_that_can_move(target: &Target) {
    let four = target.times(4);
    let rt = four.runtime();
    let (chains, start): (Vec<_>, _) =
        ((0..64).map(|_| rt.data(vec![0; 100])).collect(), rt.data(vec![0]));
    rt.upload(&chains).unwrap();
    let gate = gate(&start);
    chains.iter().cycle().take(6400).for_each(increment);
    drop(gate);
    chains.iter().for_each(|chain| assert_eq!(chain.to_vec().unwrap(), [100; 100]));
    assert!(kernels(&four).iter().all(|&count| count > 1400), "{:?}", kernels(&four));
    assert!(rt.stats().bytes_from_peers < 200 * 400, "{:?}", rt.stats());
}

/// Returns the bytes that came from peers, and those that went to the host on the way.
fn pass_to_and_fro(both: &Target) -> (u64, u64) {
    let rt = both.runtime();
    let x = rt.data(vec![0; 1000]);
    (0..6).for_each(|round| increment_on(round % 2, &x));
    rt.wait().unwrap();
    let stats = rt.stats();
    assert_eq!(x.to_vec().unwrap(), [6; 1000]);
    (stats.bytes_from_peers, stats.bytes_to_host)
}

fn data_passes_straight_between_peers(target: &Target) {
    assert_eq!(pass_to_and_fro(&target.times(2)), (5 * 4000, 0));
}

fn without_sound_peers_data_passes_through_the_host(target: &Target) {
    for peers in [Peers::Unavailable, Peers::Zeros] {
        let both = target.times(2);
        both.simulator().unwrap().set_peers(peers);
        assert_eq!(pass_to_and_fro(&both), (0, 5 * 4000));
    }
}

fn a_copy_on_its_way_is_not_the_source_of_another(target: &Target) {
    let three = target.times(3);
    let (rt, hold) = (three.runtime(), three.hold(Call::Peer));
    let x = rt.data(vec![4; 100]);
    increment_on(2, &x);
    read_on(0, &x, 5);
    until(|| rt.stats().bytes_from_peers > 0);
    read_on(1, &x, 5);
    until(|| kernels(&three)[1] > 0);
    assert_eq!(x.to_vec().unwrap(), [5; 100]);
    drop(hold);
    rt.wait().unwrap();
}

fn a_failed_peer_copy_leaves_its_source_readable(target: &Target) {
    let both = target.times(2);
    let rt = both.runtime();
    let x = rt.data(vec![4; 100]);
    increment_on(1, &x);
    both.simulator().unwrap().fail(Call::Peer, 0);
    read_on(0, &x, 5);
    rt.wait().unwrap_err();
    increment_on(0, &x);
    assert_eq!(x.to_vec().unwrap(), [6; 100]);
}

fn a_peer_copy_that_was_never_queued_leaves_its_source_free_to_go(target: &Target) {
    let both = target.times(2);
    let rt = both.builder().device_memory(4096).build().unwrap();
    let [x, y] = [4, 7].map(|value| rt.data(vec![value; 1024]));
    increment_on(1, &x);
    assert!(both.devices[0].reaches(&both.devices[1]));
    both.simulator().unwrap().fail(Call::CreateStream, 0);
    read_on(0, &x, 5);
    rt.wait().unwrap_err();
    increment_on(1, &y);
    assert_eq!([x, y].map(|each| each.to_vec().unwrap()), [[5; 1024], [8; 1024]]);
}

fn an_unused_device_gets_no_context(target: &Target) {
    let both = target.times(2);
    let rt = both.builder().device_memory(1 << 20).build().unwrap();
    let (staged, large) = (
        rt.staging::<u32>(1000, Place::Device(1)).unwrap(),
        [(); 3].map(|()| rt.data(vec![0; 1 << 17])),
    );
    rt.host(staged.write(), |x| x.fill(1)).unwrap();
    rt.upload_with(
        (0..100).map(|value| rt.data(vec![value])),
        Packing::default().place(Place::Device(1)),
    )
    .unwrap();
    large.iter().chain([&staged]).for_each(|x| increment_on(1, x));
    assert_eq!(staged.to_vec().unwrap(), [2; 1000]);
    rt.wait().unwrap();
    rt.trim();
    let contexts: Vec<_> =
        both.devices.iter().map(Device::stats).map(|stats| stats.contexts_created).collect();
    assert_eq!(contexts, [0, 1]);
}
