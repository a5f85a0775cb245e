//! Copies between the host and a device.

use warpline::Place;
use warpline::device::Call;

use crate::arithmetic::{ADD, Vector, add, dawdle, fill, increment, increment_region};
use crate::target::{Target, gate, until};

/// The elements that fit one slot of the pinned ring.
const SLOT: usize = (2 << 20) / 4;

test_on!([cpu, sim, cuda]: empty_data_passes_through_tasks);
test_on!([sim, cuda]:
    both_readers_of_a_slow_upload_wait_for_it,
    uploads_that_queue_up_in_the_ring_arrive_intact,
    a_product_that_fits_uploads_each_tile_once,
    pitched_regions_larger_than_a_slot_make_the_round_trip,
    only_contents_that_are_needed_are_moved,
    readers_on_the_host_share_one_download,
    a_staging_buffer_is_refilled_only_after_its_upload,
    a_staging_buffer_starts_as_zeros_in_reused_memory,
);
test_on!([sim]:
    a_result_does_not_wait_for_the_upload_of_its_reader,
    a_long_burst_on_resident_data_does_not_wait_for_an_upload,
);

fn counting(len: usize, first: u32) -> Vec<u32> {
    (first..).take(len).collect()
}

fn empty_data_passes_through_tasks(target: &Target) {
    let rt = target.runtime();
    let (full, mut lent) = (rt.data(vec![1; 4]), []);
    for x in [rt.data(Vec::new()), rt.zeros(0).unwrap(), full.part(2..2).unwrap()] {
        increment(&x);
        add(&x, &rt.zeros(0).unwrap());
        assert!(x.to_vec().unwrap().is_empty());
        fill(&x, 1);
        assert!(x.chunks(3).unwrap().is_empty() && x.part(..).unwrap().is_empty());
    }
    for (rows, cols) in [(0, 0), (0, 3), (3, 0)] {
        for x in [rt.region(Vec::new(), rows, cols), rt.zeros_region(rows, cols)] {
            let x = x.unwrap();
            increment_region(&x);
            assert_eq!((x.to_vec().unwrap(), x.rows(), x.cols()), (Vec::new(), rows, cols));
        }
    }
    rt.scope(|scope| {
        increment(&scope.borrow_mut(&mut lent));
        rt.wait()
    })
    .unwrap();
    assert_eq!((rt.stats().copies, rt.stats().device_allocations), (0, 0));
}

fn both_readers_of_a_slow_upload_wait_for_it(target: &Target) {
    let rt = target.runtime();
    // On a GPU the upload is slow because it is large. The readers look at its very end.
    let len = if target.simulator().is_some() { 100 } else { 32 * SLOT };
    let tile = rt.data(counting(len, 0));
    let [first, second, resident] = [(); 3].map(|()| rt.zeros(4).unwrap());
    add(&first, &resident);
    rt.wait().unwrap();

    let hold = target.hold(Call::Upload);
    for sum in [&first, &second] {
        rt.task((tile.read(), sum.update()))
            .cpu(move |(tile, sum)| sum.copy_from_slice(&tile[len - 4..]))
            // SAFETY: the kernel reads the last four elements.
            .gpu(move |gpu, (tile, sum)| unsafe {
                gpu.launch(&ADD, 4, (tile.ptr().wrapping_add(len - 4) as u64, sum, 4usize))
            })
            .submit()
            .unwrap();
    }
    until(|| rt.stats().launches == 3);
    let waits = rt.stats().stream_waits;
    increment(&resident);
    assert_eq!(resident.to_vec().unwrap(), [1; 4]);
    assert_eq!(rt.stats().stream_waits, waits);
    drop(hold);
    for sum in [first, second] {
        assert_eq!(sum.to_vec().unwrap(), counting(4, len as u32 - 4));
    }
    assert_eq!(rt.stats().bytes_to_device, 4 * len as u64);
}

fn a_result_does_not_wait_for_the_upload_of_its_reader(target: &Target) {
    let rt = target.runtime();
    let (result, late) = (rt.zeros(4).unwrap(), rt.data(vec![1; 4]));
    let (launches, uploads) = (target.hold(Call::Launch), target.hold(Call::Upload));
    fill(&result, 5);
    until(|| rt.stats().launches == 1);
    add(&result, &late);
    until(|| rt.stats().launches == 2);
    drop(launches);
    assert_eq!(result.to_vec().unwrap(), [5; 4]);
    drop(uploads);
    assert_eq!(late.to_vec().unwrap(), [6; 4]);
}

/// In a long burst the launcher keeps to one stream, which must not be one that is stalled.
fn a_long_burst_on_resident_data_does_not_wait_for_an_upload(target: &Target) {
    let rt = target.runtime();
    let (start, late) = (rt.zeros::<u32>(1).unwrap(), rt.data(vec![1u32]));
    let (resident, step) = (rt.zeros(1).unwrap(), rt.zeros(1).unwrap());
    let (gate, hold) = (gate(&start), target.hold(Call::Upload));
    fill(&start, 1);
    add(&start, &resident);
    (0..280).for_each(|_| increment(&resident));
    add(&resident, &step);
    add(&step, &late);
    (0..3000).for_each(|_| increment(&resident));
    drop(gate);
    assert_eq!(resident.to_vec().unwrap(), [3281]);
    drop(hold);
    assert_eq!(late.to_vec().unwrap(), [282]);
}

fn uploads_that_queue_up_in_the_ring_arrive_intact(target: &Target) {
    // One thread has two slots, which these six chunks must share.
    let rt = target.builder().threads(1).build().unwrap();
    let len = 2 * SLOT + 1000;
    let vectors = [0, 1 << 30].map(|first| (first, rt.data(counting(len, first))));
    let hold = target.hold(Call::Upload);
    vectors.iter().for_each(|(_, vector)| increment(vector));
    until(|| rt.stats().copies >= 2);
    drop(hold);
    for (first, vector) in vectors {
        assert!(vector.to_vec().unwrap() == counting(len, first + 1));
    }
    let stats = rt.stats();
    assert_eq!((stats.bytes_to_device, stats.bytes_to_host), (8 * len as u64, 8 * len as u64));
}

fn a_product_that_fits_uploads_each_tile_once(target: &Target) {
    const TILE_BYTES: u64 = 4 * 256;
    let rt = target.builder().device_memory(3 * 16 * TILE_BYTES as usize).build().unwrap();
    let [a, b, c] = [1, 10, 100].map(|value| rt.data(vec![value; 16 * 256]));
    let tiles = |all: &Vector<'static>| all.chunks(256).unwrap();
    let (a_tiles, b_tiles, c_tiles) = (tiles(&a), tiles(&b), tiles(&c));
    for (i, j, k) in (0..64).map(|index| (index / 16, index / 4 % 4, index % 4)) {
        add(&a_tiles[i + 4 * k], &c_tiles[i + 4 * j]);
        add(&b_tiles[k + 4 * j], &c_tiles[i + 4 * j]);
    }
    assert_eq!(c.to_vec().unwrap(), [144; 16 * 256]);
    assert_eq!(a.to_vec().unwrap(), [1; 16 * 256]);
    let stats = rt.stats();
    assert_eq!((stats.bytes_to_device, stats.bytes_to_host), (48 * TILE_BYTES, 16 * TILE_BYTES));
    assert_eq!(stats.peak_device_bytes, 48 * TILE_BYTES);
}

fn pitched_regions_larger_than_a_slot_make_the_round_trip(target: &Target) {
    let rt = target.runtime();
    // Many columns to a slot; then several slots to a column.
    for (rows, cols, pitch) in [(1000, 700, 1003), (SLOT + 77, 2, SLOT + 100)] {
        let before = rt.stats();
        let mut memory = counting(pitch * cols, 0);
        rt.scope(|scope| {
            let matrix = scope.borrow_region_mut(&mut memory, rows, cols, pitch)?;
            increment_region(&matrix);
            // This part is pitched on the device too.
            increment_region(&matrix.part(5.., ..)?);
            rt.wait()
        })
        .unwrap();
        let increments = |row| usize::from(row < rows) + usize::from((5..rows).contains(&row));
        let is_right = |(index, &value)| value as usize == index + increments(index % pitch);
        assert!(memory.iter().enumerate().all(is_right), "{rows} x {cols}");
        let (stats, bytes) = (rt.stats().since(&before), (4 * rows * cols) as u64);
        assert_eq!((stats.bytes_to_device, stats.bytes_to_host), (bytes, bytes));
    }
}

fn only_contents_that_are_needed_are_moved(target: &Target) {
    let rt = target.runtime();
    let (replaced, blank) = (rt.data(vec![1; 100]), rt.zeros(100).unwrap());
    fill(&replaced, 2);
    add(&replaced, &blank);
    rt.host(replaced.write(), |replaced| replaced.fill(3)).unwrap();
    assert_eq!(rt.stats().copies, 0);
    assert_eq!(blank.part(10..20).unwrap().to_vec().unwrap(), [2; 10]);
    assert_eq!((rt.stats().bytes_to_device, rt.stats().bytes_to_host), (0, 40));
}

fn readers_on_the_host_share_one_download(target: &Target) {
    let rt = target.runtime();
    let x = rt.zeros(1000).unwrap();
    dawdle(&x);
    increment(&x);
    for _ in 0..20 {
        rt.task(x.read()).place(Place::Cpu).cpu(|x| assert_eq!(x, [1; 1000])).submit().unwrap();
    }
    rt.wait().unwrap();
    assert_eq!((rt.stats().copies, rt.stats().bytes_to_host), (1, 4000));
}

fn a_staging_buffer_is_refilled_only_after_its_upload(target: &Target) {
    const LEN: usize = 3 << 18;
    let rt = target.runtime();
    let sum = rt.zeros(LEN).unwrap();
    let buffers = [(); 2].map(|()| rt.staging::<u32>(LEN, Place::Device(0)).unwrap());
    for (round, buffer) in (1..=10).zip(buffers.iter().cycle()) {
        rt.task(buffer.write()).cpu(move |buffer| buffer.fill(round)).submit().unwrap();
        add(buffer, &sum);
    }
    rt.wait().unwrap();
    // Through the ring, each upload would have taken two copies.
    assert_eq!((rt.stats().copies, rt.stats().bytes_to_device), (10, 40 * LEN as u64));
    assert_eq!(sum.to_vec().unwrap(), vec![55; LEN]);
}

fn a_staging_buffer_starts_as_zeros_in_reused_memory(target: &Target) {
    let rt = target.runtime();
    for _ in 0..3 {
        let buffer = rt.staging::<u32>(100, Place::Device(0)).unwrap();
        rt.task(buffer.part(..50).unwrap().write()).cpu(|half| half.fill(9)).submit().unwrap();
        assert_eq!(buffer.to_vec().unwrap(), [[9; 50], [0; 50]].concat());
        increment(&buffer);
        assert_eq!(buffer.to_vec().unwrap(), [[10; 50], [1; 50]].concat());
    }
}
