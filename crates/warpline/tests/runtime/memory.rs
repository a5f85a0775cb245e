//! Device memory: its budget, and when a block is reused.

use warpline::device::Call;
use warpline::{Cause, Error, Place};

use crate::arithmetic::{ADD, add, dawdle, fill, increment, spin};
use crate::target::{Target, until};

/// The elements of one block, which takes 64 KiB.
const BLOCK: usize = 16 << 10;

test_on!([sim]:
    memory_is_awaited_while_another_device_works,
);
test_on!([sim, cuda]:
    a_task_beyond_the_budget_fails_with_both_sizes,
    a_task_fails_when_a_lease_fills_the_budget,
    a_freed_block_is_reused_only_after_its_last_use,
    temporaries_take_turns_in_a_small_budget,
    data_that_is_read_once_streams_through_a_small_budget,
    size_only_data_may_be_larger_than_any_memory,
    a_small_access_leaves_room_for_a_large_one,
    freed_memory_is_used_while_a_cpu_task_runs,
    elements_keep_any_alignment_on_a_device,
    an_empty_region_may_have_any_height,
);

fn with_room_for(blocks: usize, target: &Target) -> warpline::Runtime {
    target.builder().device_memory(blocks * 4 * BLOCK).build().unwrap()
}

fn a_task_beyond_the_budget_fails_with_both_sizes(target: &Target) {
    let rt = with_room_for(3, target);
    let (x, y) = (rt.data(vec![1; 2 * BLOCK]), rt.data(vec![1; 2 * BLOCK]));
    // The error must not wait for the runtime to fall idle.
    let _busy = crate::target::gate(&rt.data(vec![0]));
    add(&x, &y);
    assert_eq!(
        y.to_vec().unwrap_err().to_string(),
        "task `add` failed: it needs 256 KiB of device memory, and the budget is 192 KiB, with 0 B \
         in use"
    );
    increment(&x);
    assert_eq!(x.to_vec().unwrap(), [2; 2 * BLOCK]);
}

fn a_task_fails_when_a_lease_fills_the_budget(target: &Target) {
    let (rt, stream) = (with_room_for(1, target), target.devices[0].stream().unwrap());
    let (x, y) = (rt.zeros::<u32>(BLOCK).unwrap(), rt.zeros(BLOCK).unwrap());
    let lease = rt.lease(x.read(), &stream).unwrap();
    fill(&y, 2);
    let Err(Error::Task(error)) = rt.wait() else { panic!("there is room for one block") };
    let &Cause::DeviceMemory { needed, budget, in_use } = error.cause() else { panic!("{error}") };
    assert_eq!([needed, budget, in_use], [4 * BLOCK; 3]);
    drop(lease);
    fill(&y, 3);
    assert_eq!(y.to_vec().unwrap(), [3; BLOCK]);
}

fn a_freed_block_is_reused_only_after_its_last_use(target: &Target) {
    let rt = with_room_for(2, target);
    let (freed, sum) = (rt.data(vec![7; BLOCK]), rt.zeros(BLOCK).unwrap());
    let hold = target.hold(Call::Upload);
    rt.task((freed.read(), sum.update()))
        .cpu(|(freed, sum)| sum.copy_from_slice(freed))
        .gpu(|gpu, (freed, sum)| {
            spin(gpu)?;
            // SAFETY: both vectors are one block long.
            unsafe { gpu.launch(&ADD, BLOCK, (freed, sum, BLOCK)) }
        })
        .submit()
        .unwrap();
    drop(freed);
    until(|| rt.stats().launches > 0);

    // Its priority puts this task on another stream.
    let next = rt.zeros::<u32>(BLOCK).unwrap();
    let task = rt.task(next.update()).priority(1);
    task.cpu(|next| assert_eq!(next, [0; BLOCK])).gpu(|_, _| Ok(())).submit().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(5));
    assert!(hold.is_none() || rt.stats().launches == 1, "the block is still being filled");
    drop(hold);
    assert_eq!(next.to_vec().unwrap(), [0; BLOCK]);
    assert_eq!(sum.to_vec().unwrap(), [7; BLOCK]);
    assert_eq!(rt.stats().peak_device_bytes, 8 * BLOCK as u64);
}

fn temporaries_take_turns_in_a_small_budget(target: &Target) {
    let rt = with_room_for(4, target);
    let sum = rt.zeros(BLOCK).unwrap();
    dawdle(&sum);
    for _ in 0..100 {
        let temporary = rt.zeros(BLOCK).unwrap();
        fill(&temporary, 2);
        add(&temporary, &sum);
        drop(temporary);
    }
    assert_eq!(sum.to_vec().unwrap(), [200; BLOCK]);
    assert_eq!(rt.stats().device_allocations, 1);
}

fn data_that_is_read_once_streams_through_a_small_budget(target: &Target) {
    let rt = with_room_for(3, target);
    let (input, sum) = (rt.data(vec![1u32; 20 * BLOCK]), rt.zeros::<u32>(BLOCK).unwrap());
    for block in input.chunks(BLOCK).unwrap() {
        rt.task((block.read_once(), sum.update()))
            .cpu(|(block, sum)| sum.iter_mut().zip(block).for_each(|(sum, x)| *sum += x))
            // SAFETY: both vectors are one block long.
            .gpu(|gpu, (block, sum)| unsafe { gpu.launch(&ADD, BLOCK, (block, sum, BLOCK)) })
            .submit()
            .unwrap();
    }
    assert_eq!(sum.to_vec().unwrap(), [20; BLOCK]);
    assert_eq!(rt.stats().bytes_to_device, 80 * BLOCK as u64);
}

fn size_only_data_may_be_larger_than_any_memory(target: &Target) {
    let rt = target.runtime();
    let huge = rt.zeros::<u32>(1 << 60).unwrap();
    let (part, small) = (huge.part(1 << 50..(1 << 50) + 8).unwrap(), rt.zeros(8).unwrap());
    increment(&part);
    add(&part, &small);
    assert_eq!(small.to_vec().unwrap(), [1; 8]);
    let Err(Error::Task(error)) = part.to_vec() else { panic!("the host cannot hold it") };
    assert!(matches!(error.cause(), Cause::HostMemory(_)), "{error}");
    increment(&huge);
    let Err(Error::Task(error)) = rt.wait() else { panic!("the device cannot hold it") };
    assert!(matches!(error.cause(), Cause::DeviceMemory { .. }), "{error}");
}

fn a_small_access_leaves_room_for_a_large_one(target: &Target) {
    let rt = target.builder().device_memory(8 << 20).build().unwrap();
    let (small, large) = (rt.zeros::<u8>(4).unwrap(), rt.zeros::<u8>(7 << 20).unwrap());
    rt.task((small.update(), large.update())).cpu(|_| ()).gpu(|_, _| Ok(())).submit().unwrap();
    rt.wait().unwrap();
    assert_eq!(rt.stats().peak_device_bytes, (7 << 20) + 256);
}

fn freed_memory_is_used_while_a_cpu_task_runs(target: &Target) {
    let rt = with_room_for(1, target);
    let _busy = crate::target::gate(&rt.data(vec![0]));
    let (first, second) = (rt.zeros(BLOCK).unwrap(), rt.zeros(BLOCK).unwrap());
    fill(&first, 1);
    let reader = crate::target::gate(&first);
    drop(first);
    fill(&second, 2);
    until(|| rt.stats().bytes_to_host > 0);
    drop(reader);
    assert_eq!(second.to_vec().unwrap(), [2; BLOCK]);
}

fn elements_keep_any_alignment_on_a_device(target: &Target) {
    #[derive(Clone, Copy)]
    #[repr(C, align(4096))]
    struct Page([u8; 4096]);
    // SAFETY: it is bytes, with no padding.
    unsafe impl bytemuck::Zeroable for Page {}
    // SAFETY: as above.
    unsafe impl bytemuck::Pod for Page {}

    let rt = target.runtime();
    let (byte, page) = (rt.data(vec![0u8]), rt.data(vec![Page([7; 4096])]));
    let task =
        rt.task((byte.read(), page.update())).cpu(|(_, page)| assert!(page.as_ptr().is_aligned()));
    task.gpu(|_, (_, page)| if page.ptr().is_aligned() { Ok(()) } else { Err("askew".into()) })
        .submit()
        .unwrap();
    assert_eq!(page.to_vec().unwrap()[0].0, [7; 4096]);
}

fn an_empty_region_may_have_any_height(target: &Target) {
    let rt = target.runtime();
    let empty = rt.region(Vec::<u64>::new(), usize::MAX, 0).unwrap();
    rt.task(empty.update()).cpu(|_| ()).gpu(|_, _| Ok(())).submit().unwrap();
    assert!(empty.to_vec().unwrap().is_empty());
}

fn memory_is_awaited_while_another_device_works(target: &Target) {
    let both = Target {
        devices: vec![target.devices[0].clone(), crate::target::launching_ahead(9)],
        seed: 0,
    };
    let rt = with_room_for(1, &both);
    let (first, second) = (rt.zeros(BLOCK).unwrap(), rt.zeros(BLOCK).unwrap());
    let hold = both.devices[1].as_sim().unwrap().hold(Call::Launch);
    fill(&first, 1);
    rt.task(first.read()).place(Place::Device(1)).cpu(|_| ()).submit().unwrap();
    drop(first);
    fill(&second, 2);
    std::thread::sleep(std::time::Duration::from_millis(50));
    drop(hold);
    assert_eq!(second.to_vec().unwrap(), [2; BLOCK]);
}
