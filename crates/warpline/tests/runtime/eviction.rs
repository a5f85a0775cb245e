//! Jobs that are larger than the device's memory.

use warpline::device::Call;
use warpline::{Cause, Error, Place, Runtime};

use crate::arithmetic::{Vector, add, dawdle, fail, fill, increment};
use crate::target::{Target, gate, until};

const TILE: usize = 16 << 10;
const BYTES: u64 = 4 * TILE as u64;

test_on!([sim, cuda]:
    three_dirty_tiles_of_room_serve_a_hundred_ready_tasks,
    temporaries_of_twice_the_budget_leave_nothing_and_spare_a_lease,
    a_clean_copy_goes_before_a_dirty_one,
    what_is_needed_soonest_stays,
    inputs_are_fetched_before_their_task_is_ready,
    a_ready_task_takes_the_memory_of_one_that_waits,
    uploaded_and_loaded_tensors_can_be_evicted,
    a_task_is_laid_out_anew_if_its_data_splits_the_room,
    the_data_of_a_graph_stays,
    poisoned_data_is_evicted_unseen,
    borrowed_data_is_written_back_into_its_memory,
);
test_on!([sim]:
    memory_that_another_process_takes_is_done_without,
    writers_overtake_or_await_a_write_back,
    a_failed_write_back_is_tried_again,
    a_task_is_laid_out_anew_once_its_data_has_been_downloaded,
    a_block_is_not_written_back_while_a_kernel_writes_a_part_of_it,
    a_blocked_task_hears_of_its_interrupt_while_a_body_runs,
);

fn with_room_for(tiles: u64, target: &Target) -> Runtime {
    target.builder().device_memory((tiles * BYTES) as usize).build().unwrap()
}

fn tiles(rt: &Runtime, count: u32) -> Vec<Vector<'static>> {
    (0..count).map(|value| rt.data(vec![value; TILE])).collect()
}

#[track_caller]
fn assert_all(x: &Vector<'_>, value: u32) {
    assert_eq!(x.to_vec().unwrap().into_iter().find(|&each| each != value), None);
}

fn read_on_device(x: &Vector<'_>) {
    x.runtime().task(x.read()).cpu(|_| ()).gpu(|_, _| Ok(())).submit().unwrap();
}

/// Holds the device's later tasks on `start` back, so that the runtime knows them all beforehand.
fn after(start: &Vector<'_>, x: &Vector<'_>) {
    x.runtime().task((start.update(), x.read())).cpu(|_| ()).gpu(|_, _| Ok(())).submit().unwrap();
}

fn three_dirty_tiles_of_room_serve_a_hundred_ready_tasks(target: &Target) {
    let rt = with_room_for(3, target);
    let all = tiles(&rt, 203);
    all[200..].iter().for_each(increment);
    rt.wait().unwrap();
    all[..200].chunks(2).for_each(|pair| add(&pair[0], &pair[1]));
    for (value, tile) in (0..).zip(&all) {
        assert_all(
            tile,
            if value >= 200 { value + 1 } else { value + value % 2 * value.saturating_sub(1) },
        );
    }
    let stats = rt.stats();
    assert!(stats.evictions >= 200 && stats.peak_device_bytes == 3 * BYTES, "{stats:?}");
}

fn temporaries_of_twice_the_budget_leave_nothing_and_spare_a_lease(target: &Target) {
    let (rt, stream) = (with_room_for(5, target), target.devices[0].stream().unwrap());
    let (leased, sum) = (rt.zeros(TILE).unwrap(), rt.zeros(TILE).unwrap());
    fill(&leased, 77);
    let mut lease = rt.lease(leased.read(), &stream).unwrap();
    let address = lease.views().ptr();
    for round in 0..100 {
        let temporaries = [(); 10].map(|()| rt.zeros(TILE).unwrap());
        temporaries.iter().for_each(|each| fill(each, round));
        temporaries.iter().rev().for_each(|each| add(each, &sum));
    }
    assert_all(&sum, 10 * 4950);
    assert_eq!(rt.lease(leased.read(), &stream).unwrap().views().ptr(), address);
    let before = rt.stats();
    assert_all(&leased, 77);
    assert_eq!(rt.stats().since(&before).bytes_to_host, BYTES);
    drop(lease);
    drop((leased, sum));
    rt.wait().unwrap();
    assert!(before.evictions > 300 && before.peak_device_bytes == 5 * BYTES, "{before:?}");
    // A chunk goes only when nothing is left in it, and a write-back may outlast the wait.
    until(|| rt.trim() as u64 == 5 * BYTES);
}

fn a_clean_copy_goes_before_a_dirty_one(target: &Target) {
    let rt = with_room_for(2, target);
    let all = tiles(&rt, 4);
    let counts = |step: fn(&Vector<'_>), tile| {
        step(tile);
        rt.wait().unwrap();
        (rt.stats().evictions, rt.stats().bytes_to_host)
    };
    assert_eq!([counts(increment, &all[0]), counts(read_on_device, &all[1])], [(0, 0); 2]);
    assert_eq!(counts(increment, &all[2]), (1, 0));
    assert_eq!(counts(increment, &all[3]).0, 2);
    assert!(rt.stats().bytes_to_host >= BYTES);
    [1, 1, 3, 4].into_iter().zip(&all).for_each(|(value, tile)| assert_all(tile, value));
}

/// Evicting the least recently used would upload every tile in every round.
fn what_is_needed_soonest_stays(target: &Target) {
    let rt = target.builder().device_memory(32 * BYTES as usize + 256).build().unwrap();
    let (all, start) = (tiles(&rt, 36), rt.data(vec![0]));
    let gate = gate(&start);
    all.iter().cycle().take(360).for_each(|tile| after(&start, tile));
    drop(gate);
    rt.wait().unwrap();
    let uploads = rt.stats().bytes_to_device / BYTES;
    assert!((36 + 9 * 4..160).contains(&uploads), "{uploads}");
}

fn inputs_are_fetched_before_their_task_is_ready(target: &Target) {
    let rt = with_room_for(16, target);
    let (all, start) = (tiles(&rt, 20), rt.data(vec![0]));
    all[..15].iter().for_each(read_on_device);
    rt.wait().unwrap();
    let gate = gate(&start);
    after(&start, &all[15]);
    after(&start, &all[16]);
    // This one's writer has yet to run.
    rt.task((start.read(), all[17].write())).cpu(|(_, x)| x.fill(99)).submit().unwrap();
    increment(&all[17]);
    read_on_device(&all[18]);
    until(|| rt.stats().bytes_to_device == 18 * BYTES);
    drop(gate);
    assert_all(&all[17], 100);
    rt.wait().unwrap();
    assert_eq!(rt.stats().bytes_to_device, 19 * BYTES + 4);
}

fn a_ready_task_takes_the_memory_of_one_that_waits(target: &Target) {
    let rt = with_room_for(2, target);
    let all = tiles(&rt, 5);
    increment(&all[4]);
    rt.wait().unwrap();
    let gate = gate(&all[0]);
    add(&all[0], &all[1]);
    add(&all[2], &all[3]);
    assert_all(&all[3], 5);
    drop(gate);
    assert_all(&all[1], 1);
    assert_all(&all[4], 5);
}

fn uploaded_and_loaded_tensors_can_be_evicted(target: &Target) {
    let rt = with_room_for(2, target);
    let uploaded = rt.upload((0..64).map(|value| rt.data(vec![value; TILE / 64]))).unwrap();
    let stored = (0..64).map(|index| warpline::Stored::new::<u32>(index * BYTES / 64, TILE / 64));
    let loaded = rt.load(stored, Default::default(), |_, buffer| {
        buffer.fill(1);
        Ok::<_, Error>(())
    });
    let (loaded, all) = (loaded.unwrap(), tiles(&rt, 2));
    add(&all[1], &all[0]);
    assert_all(&all[0], 1);
    assert_eq!((rt.stats().evictions, rt.stats().bytes_to_host), (128, 2 * BYTES));
    assert_all(&uploaded[9].typed().unwrap(), 9);
    assert_all(&loaded[9].typed().unwrap(), 0x0101_0101);
}

fn a_task_is_laid_out_anew_if_its_data_splits_the_room(target: &Target) {
    let rt = with_room_for(3, target);
    let (all, large) = (tiles(&rt, 3), rt.data(vec![5; 2 * TILE]));
    for tile in &all {
        increment(tile);
        rt.wait().unwrap();
    }
    add(&all[1], &large);
    assert_eq!(large.to_vec().unwrap(), [[7; TILE], [5; TILE]].concat());
    (1..).zip(&all).for_each(|(value, tile)| assert_all(tile, value));
}

fn the_data_of_a_graph_stays(target: &Target) {
    let rt = with_room_for(2, target);
    let all = tiles(&rt, 6);
    let graph = rt.record(|recorder| {
        let task = recorder.task(all[0].update()).cpu(|x| x.iter_mut().for_each(|x| *x += 1));
        // SAFETY: the vector is one column of this length.
        task.gpu(|gpu, x| unsafe {
            gpu.launch(&crate::arithmetic::INCREMENT, TILE, (x, TILE, 1usize, TILE))
        })
        .submit()
    });
    let graph = graph.unwrap();
    for tile in &all[1..] {
        graph.replay();
        increment(tile);
    }
    assert_all(&all[0], 5);
    assert_all(&all[5], 6);
    add(&all[1], &all[2]);
    let Err(Error::Task(error)) = rt.wait() else { panic!("one tile is not room for two") };
    assert!(matches!(error.cause(), Cause::DeviceMemory { .. }), "{error}");
    drop(graph);
    add(&all[3], &all[4]);
    assert_all(&all[4], 9);
}

fn poisoned_data_is_evicted_unseen(target: &Target) {
    let rt = with_room_for(1, target);
    let all = tiles(&rt, 2);
    increment(&all[0]);
    fail(&all[0], "bad");
    rt.wait().unwrap_err();
    let before = rt.stats();
    read_on_device(&all[1]);
    rt.wait().unwrap();
    assert_eq!(rt.stats().since(&before).bytes_to_host, 0);
    increment(&all[0]);
    assert!(all[0].to_vec().unwrap_err().to_string().contains("bad"));
    fill(&all[0], 4);
    assert_all(&all[0], 4);
}

fn borrowed_data_is_written_back_into_its_memory(target: &Target) {
    let (rt, mut memory) = (with_room_for(2, target), vec![1; 10 * TILE]);
    rt.scope(|scope| {
        let tiles = scope.borrow_mut(&mut memory).chunks(TILE)?;
        dawdle(&tiles[0]);
        tiles.iter().cycle().take(30).for_each(increment);
        Ok::<_, Error>(())
    })
    .unwrap();
    assert!(memory.iter().all(|&value| value == 4) && rt.stats().evictions > 0);
}

fn memory_that_another_process_takes_is_done_without(target: &Target) {
    let rt = target.runtime();
    let all = tiles(&rt, 100);
    all[..10].iter().for_each(increment);
    rt.wait().unwrap();
    target.simulator().unwrap().limit_memory(40 * BYTES as usize);
    all.iter().cycle().skip(10).take(290).for_each(increment);
    (3..).zip(&all).for_each(|(value, tile)| assert_all(tile, value));
    let stats = rt.stats();
    assert!(stats.evictions > 0 && stats.peak_device_bytes <= 40 * BYTES, "{stats:?}");
}

fn writers_overtake_or_await_a_write_back(target: &Target) {
    let writers: [fn(&Vector<'_>); 4] = [
        |x| fill(x, 9),
        |x| x.runtime().task(x.write()).place(Place::Cpu).cpu(|x| x.fill(9)).submit().unwrap(),
        |x| (0..8).for_each(|_| increment(x)),
        |x| {
            let write = |half: Vector<'_>| {
                x.runtime().task(half.write()).cpu(|x| x.fill(9)).submit().unwrap()
            };
            x.chunks(TILE / 2).unwrap().into_iter().for_each(write);
        },
    ];
    for write in writers {
        let rt = with_room_for(1, target);
        let all = tiles(&rt, 2);
        increment(&all[0]);
        rt.wait().unwrap();
        let (hold, before) = (target.hold(Call::Download), rt.stats().bytes_to_host);
        increment(&all[1]);
        until(|| rt.stats().bytes_to_host > before);
        write(&all[0]);
        std::thread::sleep(std::time::Duration::from_millis(5));
        drop(hold);
        assert_all(&all[1], 2);
        assert_all(&all[0], 9);
    }
}

fn a_failed_write_back_is_tried_again(target: &Target) {
    let rt = with_room_for(1, target);
    let all = tiles(&rt, 3);
    target.simulator().unwrap().fail(Call::Download, 0);
    all.iter().for_each(increment);
    rt.wait().unwrap();
    (1..).zip(&all).for_each(|(value, tile)| assert_all(tile, value));
}

fn a_task_is_laid_out_anew_once_its_data_has_been_downloaded(target: &Target) {
    let rt = with_room_for(3, target);
    let (all, large) = (tiles(&rt, 3), rt.data(vec![5; 2 * TILE]));
    for (step, tile) in [read_on_device, increment, read_on_device].into_iter().zip(&all) {
        step(tile);
        rt.wait().unwrap();
    }
    let hold = target.hold(Call::Download);
    rt.task(all[1].read()).cpu(|_| ()).submit().unwrap();
    until(|| rt.stats().bytes_to_host > 0);
    add(&all[1], &large);
    until(|| rt.stats().evictions == 2);
    std::thread::sleep(std::time::Duration::from_millis(20));
    drop(hold);
    assert_eq!(large.to_vec().unwrap(), [[7; TILE], [5; TILE]].concat());
}

fn a_block_is_not_written_back_while_a_kernel_writes_a_part_of_it(target: &Target) {
    let rt = with_room_for(1, target);
    let all = tiles(&rt, 2);
    increment(&all[0]);
    let halves = all[0].chunks(TILE / 2).unwrap();
    rt.wait().unwrap();
    let (download, kernel) = (target.hold(Call::Download), target.hold(Call::Launch));
    rt.task(halves[0].read()).cpu(|_| ()).submit().unwrap();
    increment(&halves[1]);
    until(|| rt.stats().bytes_to_host > 0 && rt.stats().launches == 2);
    increment(&all[1]);
    std::thread::sleep(std::time::Duration::from_millis(20));
    drop(download);
    std::thread::sleep(std::time::Duration::from_millis(20));
    drop(kernel);
    assert_all(&all[1], 2);
    assert_eq!(all[0].to_vec().unwrap(), [[1; TILE / 2], [2; TILE / 2]].concat());
}

fn a_blocked_task_hears_of_its_interrupt_while_a_body_runs(target: &Target) {
    let (rt, stream) = (with_room_for(1, target), target.devices[0].stream().unwrap());
    let (all, interrupt) = (tiles(&rt, 2), warpline::Interrupt::new());
    let _lease = rt.lease(all[0].read(), &stream).unwrap();
    let _busy = gate(&rt.data(vec![0]));
    rt.interruptible(&interrupt, || {
        increment(&all[1]);
        Ok::<_, Error>(())
    })
    .unwrap();
    std::thread::sleep(std::time::Duration::from_millis(20));
    interrupt.raise();
    let Err(Error::Task(error)) = all[1].to_vec() else { panic!("there is no room for it") };
    assert!(matches!(error.cause(), Cause::Interrupted), "{error}");
}
