//! Many tensors as one access.

use warpline::{Collection, Error, Graph, Place, Recorder, Runtime};

use crate::arithmetic::{INCREMENT_EACH, SUM_EACH, Vector, add, dawdle, fail, fill, increment};
use crate::target::{Target, gate};

test_on!([cpu, sim, cuda]:
    the_table_finds_every_tensor,
    tasks_on_a_collection_and_on_its_tensors_are_ordered,
    a_collection_moves_between_places,
    collections_that_share_tensors_see_each_other,
    overlapping_accesses_are_refused,
    a_poisoned_tensor_stops_the_collection_until_it_is_written,
    a_failed_update_poisons_every_tensor,
    a_replay_sees_what_happened_to_a_tensor_in_between,
    a_collection_may_be_dropped_under_its_tasks,
    one_tensor_may_fill_a_large_collection,
);
test_on!([cpu]: a_wrong_element_type_fails_the_task, only_the_first_task_deals_with_each_tensor);
test_on!([sim, cuda]:
    tasks_on_a_resident_collection_copy_nothing,
    a_lease_gives_the_table,
    a_tensor_that_arrived_in_parts_is_put_together,
    each_of_several_scattered_tensors_gets_its_own_parts,
    parts_stay_where_a_lease_or_a_graph_has_them,
    the_memory_is_kept_until_the_collection_goes,
);

/// Tensor `i` has `i % 4` elements of value `i`.
fn collect(rt: &Runtime, count: u32) -> (Collection<'static>, Vec<Vector<'static>>) {
    let each: Vec<_> = (0..count).map(|i| rt.data(vec![i; i as usize % 4])).collect();
    (rt.upload(&each).unwrap(), each)
}

fn sums_after(increments: u32, count: u32) -> Vec<u32> {
    (0..count).map(|i| (i + increments) * (i % 4)).collect()
}

macro_rules! sum_each {
    ($submitter:expr, $all:expr, $sums:expr) => {
        $submitter
            .task(($all.read(), $sums.write()))
            .cpu(|(all, sums)| {
                (0..all.len()).for_each(|i| sums[i] = all.get::<u32>(i).iter().sum())
            })
            // SAFETY: there is a sum for each entry of the table.
            .gpu(|gpu, (all, sums)| unsafe {
                gpu.launch(&SUM_EACH, all.len(), (all, sums, all.len()))
            })
    };
}

macro_rules! increment_each {
    ($submitter:expr, $all:expr) => {
        $submitter
            .task($all.update())
            .cpu(|mut all| {
                (0..all.len()).for_each(|i| all.get_mut::<u32>(i).iter_mut().for_each(|y| *y += 1))
            })
            // SAFETY: the kernel keeps to the table's entries.
            .gpu(|gpu, all| unsafe { gpu.launch(&INCREMENT_EACH, all.len(), (all, all.len())) })
    };
}

fn sums(rt: &Runtime, all: &Collection<'_>) -> Vector<'static> {
    let sums = rt.zeros(all.len()).unwrap();
    sum_each!(rt, all, sums).submit().unwrap();
    sums
}

fn increment_all(rt: &Runtime, all: &Collection<'_>) {
    increment_each!(rt, all).submit().unwrap();
}

#[track_caller]
fn culprit(tensor: &Vector<'_>) -> String {
    let Err(Error::Task(error)) = tensor.to_vec() else { panic!("it is sound") };
    error.task().into()
}

fn the_table_finds_every_tensor(target: &Target) {
    let rt = target.runtime();
    for count in [0, 1, 8, 5000] {
        let (all, each) = collect(&rt, count);
        assert_eq!(sums(&rt, &all).to_vec().unwrap(), sums_after(0, count));
        increment_all(&rt, &all);
        for (i, tensor) in (0..).zip(each).take(100) {
            assert_eq!(tensor.to_vec().unwrap(), vec![i + 1; i as usize % 4]);
        }
    }
}

fn tasks_on_a_collection_and_on_its_tensors_are_ordered(target: &Target) {
    let rt = target.runtime();
    let ((all, each), copy) = (collect(&rt, 100), rt.data(vec![0]));
    let gate = gate(&each[1]);
    let first = sums(&rt, &all);
    fill(&each[2], 50);
    let second = sums(&rt, &all);
    dawdle(&copy);
    add(&each[5], &copy);
    increment_all(&rt, &all);
    increment(&each[3].part(1..).unwrap());
    let third = sums(&rt, &all);
    rt.task(each[3].write()).cpu(|x| x.fill(0)).submit().unwrap();
    drop(gate);
    let found = [first, second, third, sums(&rt, &all)].map(|sums| sums.to_vec().unwrap());
    assert_eq!(
        found.each_ref().map(|sums| [sums[2], sums[3]]),
        [[4, 9], [100, 9], [102, 14], [102, 0]]
    );
    assert_eq!(copy.to_vec().unwrap(), [5]);
}

fn a_collection_moves_between_places(target: &Target) {
    let rt = target.runtime();
    let (all, each) = collect(&rt, 100);
    for place in target.places().into_iter().cycle().take(5) {
        increment_each!(rt, all).place(place).submit().unwrap();
    }
    assert_eq!(sums(&rt, &all).to_vec().unwrap(), sums_after(5, 100));
    assert_eq!(rt.host(all.read(), |all| all.get::<u32>(99).to_vec()).unwrap(), [104; 3]);
    assert_eq!(each[98].to_vec().unwrap(), [103; 2]);
}

fn collections_that_share_tensors_see_each_other(target: &Target) {
    let rt = target.runtime();
    let (all, each) = collect(&rt, 100);
    let some = rt.upload(&each[1..3]).unwrap();
    [&all, &some, &some, &all].into_iter().for_each(|which| increment_all(&rt, which));
    assert_eq!(sums(&rt, &some).to_vec().unwrap(), [5, 12]);
    assert_eq!(sums(&rt, &all).to_vec().unwrap()[..4], [0, 5, 12, 15]);
}

fn overlapping_accesses_are_refused(target: &Target) {
    let rt = target.runtime();
    let (all, each) = collect(&rt, 100);
    let (some, twice) = (rt.upload(&each[1..3]).unwrap(), rt.upload([&each[1]; 2]).unwrap());
    macro_rules! overlap {
        ($accesses:expr) => {{
            let submitted = rt.task($accesses).cpu(|_| ()).gpu(|_, _| Ok(())).submit();
            matches!(submitted, Err(Error::Overlap { .. }))
        }};
    }
    assert!(overlap!((all.read(), each[7].write())) && overlap!((all.update(), each[7].read())));
    assert!(overlap!((all.read(), some.update())) && overlap!((all.read(), all.update())));
    assert!(overlap!(twice.update()));
    assert!(!overlap!((all.read(), some.read(), twice.read(), each[1].read())));
    assert!(!overlap!((some.update(), each[7].write())));
    assert_eq!(sums(&rt, &twice).to_vec().unwrap(), [1, 1]);

    let lent = [1u32];
    let refused =
        rt.scope(|scope| rt.task(rt.upload([scope.borrow(&lent)])?.update()).cpu(|_| ()).submit());
    assert!(matches!(refused, Err(Error::ReadOnly { .. })));
    let other = Target::cpu().runtime();
    assert!(matches!(other.host(all.read(), |_| ()), Err(Error::ForeignData { .. })));
}

fn a_poisoned_tensor_stops_the_collection_until_it_is_written(target: &Target) {
    let rt = target.runtime();
    let (all, each) = collect(&rt, 100);
    let before = sums(&rt, &all);
    fail(&each[1], "bad");
    assert_eq!(culprit(&sums(&rt, &all)), "bad");
    assert_eq!(before.to_vec().unwrap(), sums_after(0, 100));
    increment(&each[2]);
    assert_eq!(each[2].to_vec().unwrap(), [3, 3]);
    assert_eq!(culprit(&sums(&rt, &all)), "bad");
    fill(&each[1], 8);
    assert_eq!(sums(&rt, &all).to_vec().unwrap()[..4], [0, 8, 6, 9]);
}

fn a_failed_update_poisons_every_tensor(target: &Target) {
    let rt = target.runtime();
    let (all, each) = collect(&rt, 8);
    let task = rt.task(all.update()).name("bad").cpu(|_| Err("no".into()));
    task.gpu(|gpu, _| crate::arithmetic::set_status(gpu, 1)).submit().unwrap();
    assert_eq!([culprit(&each[1]), culprit(&each[7])], ["bad", "bad"]);
    drop(all);
    assert_eq!(culprit(&each[6]), "bad");
    fill(&each[6], 1);
    assert_eq!(each[6].to_vec().unwrap(), [1, 1]);
}

fn record(rt: &Runtime, tasks: impl FnOnce(&Recorder<'_>) -> warpline::Result<()>) -> Graph {
    rt.record(tasks).unwrap()
}

fn a_replay_sees_what_happened_to_a_tensor_in_between(target: &Target) {
    let rt = target.runtime();
    let ((all, each), sums) = (collect(&rt, 100), rt.zeros::<u32>(100).unwrap());
    let graph = record(&rt, |recorder| {
        increment_each!(recorder, all).submit()?;
        recorder.task(each[2].update()).cpu(|x| x[0] += 100).submit()?;
        sum_each!(recorder, all, sums).submit()
    });
    drop(all);
    for round in 1..=3 {
        rt.host(each[1].write(), |x| x[0] = 10 * round).unwrap();
        rt.trim();
        graph.replay();
        assert_eq!(sums.to_vec().unwrap()[1..4], [10 * round + 1, 4 + 102 * round, 9 + 3 * round]);
    }
    drop(graph);
    assert_eq!(each[3].to_vec().unwrap(), [6; 3]);
}

fn a_collection_may_be_dropped_under_its_tasks(target: &Target) {
    let rt = target.runtime();
    let (all, each) = collect(&rt, 100);
    let (gate, kept) = (gate(&each[1]), each[3].clone());
    increment_all(&rt, &all);
    let sums = sums(&rt, &all);
    drop((all, each));
    drop((collect(&rt, 100), gate));
    assert_eq!((kept.to_vec().unwrap(), sums.to_vec().unwrap()), (vec![4; 3], sums_after(1, 100)));

    let mut lent = vec![[1u32, 2]; 100];
    rt.scope(|scope| {
        increment_all(&rt, &rt.upload(lent.iter_mut().map(|pair| scope.borrow_mut(pair)))?);
        Ok::<_, Error>(())
    })
    .unwrap();
    assert_eq!(lent, [[2, 3]; 100]);
}

fn a_wrong_element_type_fails_the_task(target: &Target) {
    let rt = target.runtime();
    let all = rt.upload([rt.data(vec![1u8; 3])]).unwrap();
    rt.task(all.read()).cpu(|all| _ = all.get::<u16>(0)).submit().unwrap();
    assert!(rt.wait().unwrap_err().to_string().contains("does not hold elements of type u16"));
}

/// Tensors that a task claimed would each add an edge to their writers.
fn only_the_first_task_deals_with_each_tensor(target: &Target) {
    let rt = target.builder().trace(true).build().unwrap();
    let (all, each) = collect(&rt, 1000);
    rt.take_trace().unwrap();
    each.iter().for_each(increment);
    (0..50).for_each(|_| drop(sums(&rt, &all)));
    let mut dot = Vec::new();
    rt.take_trace().unwrap().write_dot(&mut dot).unwrap();
    assert_eq!(String::from_utf8(dot).unwrap().matches("->").count(), 1000 + 50);
}

fn tasks_on_a_resident_collection_copy_nothing(target: &Target) {
    let rt = target.runtime();
    let (all, each) = collect(&rt, 1000);
    increment_all(&rt, &all);
    rt.wait().unwrap();
    let before = rt.stats();
    (0..20).for_each(|_| increment_all(&rt, &all));
    rt.wait().unwrap();
    let stats = rt.stats().since(&before);
    assert_eq!((stats.copies, stats.kernels), (0, 20));

    rt.host(each[3].update(), |x| x[0] = 0).unwrap();
    increment_all(&rt, &all);
    rt.wait().unwrap();
    let stats = rt.stats().since(&before);
    assert_eq!((stats.bytes_to_host, stats.bytes_to_device), (12, 12));
    assert_eq!(each[3].to_vec().unwrap(), [1, 25, 25]);
}

fn a_lease_gives_the_table(target: &Target) {
    let (rt, stream) = (target.runtime(), target.devices[0].stream().unwrap());
    let (all, each) = collect(&rt, 100);
    let mut lease = rt.lease((all.read(), each[7].read()), &stream).unwrap();
    let (table, tensor) = lease.views();
    let mut spans = vec![warpline::Span::default(); table.len()];
    let run = warpline::device::Extent { width: size_of_val(&spans[..]), runs: 1 };
    let (from, to) = (run.packed_at(table.ptr() as u64), run.packed_at(spans.as_mut_ptr() as u64));
    // SAFETY: both sides have this size, and outlive the copy.
    unsafe { stream.copy(warpline::device::Direction::Download, from, to, run) }.unwrap();
    stream.synchronize().unwrap();
    assert!(spans.iter().map(|span| span.bytes).eq((0..100).map(|i| i % 4 * 4)));
    assert_eq!(spans[7].offset, tensor.ptr() as i64 - table.ptr() as i64);
}

fn in_parts(rt: &Runtime) -> (Collection<'static>, Vec<Vector<'static>>) {
    let whole = rt.data(vec![1; 6]);
    let parts = whole.chunks(2).unwrap();
    parts.iter().for_each(increment);
    (rt.upload([whole]).unwrap(), parts)
}

fn a_tensor_that_arrived_in_parts_is_put_together(target: &Target) {
    let rt = target.runtime();
    let (all, parts) = in_parts(&rt);
    dawdle(&parts[0]);
    assert_eq!(sums(&rt, &all).to_vec().unwrap(), [12]);
    increment(&parts[1]);
    increment_all(&rt, &all);
    assert_eq!(all[0].typed::<u32>().unwrap().to_vec().unwrap(), [3, 3, 4, 4, 3, 3]);
}

fn each_of_several_scattered_tensors_gets_its_own_parts(target: &Target) {
    let rt = target.runtime();
    let each: Vec<_> = (0..30).map(|i| rt.data(vec![i; i as usize % 4])).collect();
    let parts: Vec<_> = each.iter().flat_map(|tensor| tensor.chunks(1).unwrap()).collect();
    rt.upload(parts.iter().rev()).unwrap();
    let all = rt.upload(&each).unwrap();
    increment_all(&rt, &all);
    assert_eq!(sums(&rt, &all).to_vec().unwrap(), sums_after(1, 30));
    for (i, tensor) in (0..).zip(each) {
        assert_eq!(tensor.to_vec().unwrap(), vec![i + 1; i as usize % 4]);
    }
}

fn parts_stay_where_a_lease_or_a_graph_has_them(target: &Target) {
    let (rt, stream) = (target.runtime(), target.devices[0].stream().unwrap());
    let (all, parts) = in_parts(&rt);
    let last = rt.upload([&parts[2]]).unwrap();
    let graph = record(&rt, |recorder| increment_each!(recorder, last).submit());
    let lease = rt.lease(parts[1].read(), &stream).unwrap();
    assert_eq!(sums(&rt, &all).to_vec().unwrap(), [12]);
    drop(lease);
    increment_all(&rt, &all);
    graph.replay();
    increment_all(&rt, &all);
    rt.wait().unwrap();
    drop(all);
    assert_eq!(
        parts.iter().flat_map(|part| part.to_vec().unwrap()).collect::<Vec<_>>(),
        [4, 4, 4, 4, 5, 5]
    );
}

fn the_memory_is_kept_until_the_collection_goes(target: &Target) {
    let rt = target.runtime();
    let each: Vec<_> = (0..128).map(|_| rt.data(vec![1u32; 4096])).collect();
    let all = rt.upload(&each).unwrap();
    assert_eq!(sums(&rt, &all).to_vec().unwrap(), [4096; 128]);
    rt.trim();
    let before = rt.stats();
    rt.task(all.read()).place(Place::Device(0)).cpu(|_| ()).gpu(|_, _| Ok(())).submit().unwrap();
    rt.wait().unwrap();
    assert_eq!(rt.stats().since(&before).copies, 0);
    drop(all);
    rt.wait().unwrap();
    assert!(rt.trim() >= 2 << 20);
}

fn one_tensor_may_fill_a_large_collection(target: &Target) {
    const COUNT: usize = 200_000;
    let rt = target.runtime();
    let (tensor, sums) = (rt.data(vec![3]), rt.zeros::<u32>(COUNT).unwrap());
    let all = rt.upload(std::iter::repeat_n(&tensor, COUNT)).unwrap();
    for (sum, place) in (4..).zip(target.places()) {
        increment(&tensor);
        sum_each!(rt, all, sums).place(place).submit().unwrap();
        assert!(sums.to_vec().unwrap() == vec![sum; COUNT]);
    }
}
