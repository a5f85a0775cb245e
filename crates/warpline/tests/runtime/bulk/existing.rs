//! Filling and storing tensors that exist.

use std::sync::Mutex;

use warpline::{BodyError, Error, Existing, Place, Runtime};

use super::{pattern, tensors};
use crate::arithmetic::increment;
use crate::target::Target;

test_on!([cpu, sim, cuda]:
    a_load_and_a_store_are_ordered_like_tasks,
    a_failed_write_is_the_stores_error,
    data_of_another_runtime_is_refused,
);
test_on!([sim, cuda]:
    a_store_takes_each_tensor_from_where_it_is,
    a_load_touches_only_its_targets_and_their_padding,
    host_memory_that_is_said_to_be_a_devices_is_refused,
);

fn reading(file: &[u8]) -> impl Fn(u64, &mut [u8]) -> Result<(), Error> + Sync {
    |offset, buffer| {
        buffer.copy_from_slice(&file[offset as usize..][..buffer.len()]);
        Ok(())
    }
}

/// The tensors, end to end.
fn stored(rt: &Runtime, tensors: Vec<Existing<'_>>) -> Vec<u8> {
    let mut end = 0;
    let placed = Vec::from_iter(tensors.into_iter().map(|tensor| {
        end += tensor.bytes();
        ((end - tensor.bytes()) as u64, tensor)
    }));
    let file = Mutex::new(vec![0; end]);
    let write = |offset: u64, bytes: &[u8]| {
        file.lock().unwrap()[offset as usize..][..bytes.len()].copy_from_slice(bytes);
        Ok::<_, Error>(())
    };
    rt.store(placed, write).unwrap();
    file.into_inner().unwrap()
}

fn a_load_and_a_store_are_ordered_like_tasks(target: &Target) {
    let rt = target.runtime();
    for len in [0, 3, 1_300_001] {
        let (tensor, values) = (rt.data(vec![0u32; len]), pattern(1, len + 1));
        increment(&tensor);
        rt.load_into([(4, &tensor)], reading(bytemuck::cast_slice(&values))).unwrap();
        increment(&tensor);
        let expected = Vec::from_iter(values[1..].iter().map(|value| value + 1));
        assert!(stored(&rt, vec![(&tensor).into()]) == bytemuck::cast_slice::<_, u8>(&expected));
    }
}

fn a_failed_write_is_the_stores_error(target: &Target) {
    let rt = target.runtime();
    let all = rt.upload(tensors(&rt, 1, 2 << 20)).unwrap();
    let error = rt.store([(0, &all[0])], |_, _| Err::<(), BodyError>("no room".into()));
    assert_eq!(error.unwrap_err().to_string(), "no room");
    let error = rt.store([(0, &all[0])], |_, _| rt.wait());
    assert!(matches!(error, Err(Error::WaitInsideTask)));
    assert!(
        stored(&rt, vec![(&all[0]).into()]) == bytemuck::cast_slice::<_, u8>(&pattern(0, 2 << 20))
    );
}

fn data_of_another_runtime_is_refused(target: &Target) {
    let (rt, other) = (target.runtime(), Target::cpu().runtime());
    let error = rt.load_into([(0, &other.data(vec![1u8]))], reading(&[2]));
    assert!(matches!(error, Err(Error::ForeignData { .. })));
}

fn a_store_takes_each_tensor_from_where_it_is(target: &Target) {
    let rt = target.runtime();
    let all = tensors(&rt, 300, 100);
    rt.upload(&all[..200]).unwrap();
    let before = rt.stats();
    let file = stored(&rt, all.iter().map(Existing::from).collect());
    let expected = Vec::from_iter((0..300).flat_map(|tensor| pattern(tensor, 100)));
    assert!(file == bytemuck::cast_slice::<_, u8>(&expected));
    let moved = rt.stats().since(&before);
    assert_eq!((moved.copies, moved.bytes_to_host, moved.bytes_to_device), (1, 200 * 400, 0));
}

fn a_load_touches_only_its_targets_and_their_padding(target: &Target) {
    let (rt, device) = (target.runtime(), &target.devices[0]);
    let (stream, mut memory) = (device.stream().unwrap(), device.alloc::<u8>(8).unwrap());
    memory.upload(&stream, &[9; 8]).unwrap();
    // SAFETY: the memory is idle, outlives the calls, and its parts do not overlap.
    let at = |start, padding| unsafe {
        Existing::at(target.place(), memory.address() + start, 2, padding)
    };
    let before = rt.stats();
    rt.load_into([(0, at(0, 1)), (2, at(3, 0)), (4, at(6, 0))], reading(&[1, 2, 3, 4, 5, 6]))
        .unwrap();
    assert_eq!(
        (rt.stats().since(&before).copies, rt.stats().device_allocations),
        (2, before.device_allocations)
    );
    let found = memory.download(&stream).unwrap();
    assert_eq!([&found[..2], &found[3..]].concat(), [1, 2, 3, 4, 9, 5, 6]);
    assert_eq!(stored(&rt, vec![at(6, 0), at(0, 0), at(0, 0)]), [5, 6, 1, 2, 1, 2]);
}

fn host_memory_that_is_said_to_be_a_devices_is_refused(target: &Target) {
    let mut memory = [7u8];
    // SAFETY: the call finds out before it touches the memory.
    let wrong = unsafe { Existing::at(Place::Device(0), memory.as_mut_ptr() as u64, 1, 0) };
    assert!(matches!(
        target.runtime().load_into([(0, wrong)], reading(&[1])),
        Err(Error::Device(_))
    ));
    assert_eq!(memory, [7]);
}
