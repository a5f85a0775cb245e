//! A replay does what submitting its tasks again would do.

use warpline::device::Call;
use warpline::{Error, Graph, Place, Runtime};

use crate::arithmetic::{ADD, Status, Vector, dawdle, fail, fill, increment};
use crate::failure::task_error;
use crate::kernels::{contribute, mix, mix_at};
use crate::target::{Target, gate};
use crate::traces::{edges, spans, traced};

test_on!([cpu, sim, cuda]:
    a_replay_takes_its_turn_between_ordinary_tasks,
    a_replay_sees_what_changed_since_the_last,
    a_tangle_of_tasks_replays_as_it_would_run,
    a_replay_reaches_the_parts_and_the_whole,
    each_replay_reduces_afresh,
    a_replay_inside_a_recording_adds_its_tasks,
    a_failure_in_a_replay_names_its_task_and_spares_the_graph,
    a_graph_keeps_data_whose_handles_are_gone,
    a_graph_may_be_dropped_before_its_replays_run,
    a_trace_shows_each_replay,
);
test_on!([sim, cuda]:
    a_replay_on_a_device_is_one_launch,
    an_upload_inside_a_recording_is_a_node_of_the_graph,
    trimming_leaves_the_data_of_a_graph,
);

/// Records tasks that have kernels.
pub fn record(rt: &Runtime, submit: impl FnOnce()) -> Graph {
    try_record(rt, submit).unwrap()
}

pub fn try_record(rt: &Runtime, submit: impl FnOnce()) -> Result<Graph, Error> {
    rt.record(|_| {
        submit();
        Ok(())
    })
}

/// Every way to place two tasks.
fn pairs(target: &Target) -> Vec<(Place, Place)> {
    let places = target.places();
    places.iter().flat_map(|&first| places.iter().map(move |&second| (first, second))).collect()
}

fn value(x: &Vector<'_>) -> u32 {
    let values = x.to_vec().unwrap();
    assert!(values.iter().all(|&each| each == values[0]), "{values:?}");
    values[0]
}

fn a_replay_takes_its_turn_between_ordinary_tasks(target: &Target) {
    let rt = target.runtime();
    for ((first, second), around) in pairs(target).into_iter().zip(target.places().repeat(2)) {
        let [x, y, z, seen] = [1, 0, 0, 0].map(|value| rt.data(vec![value; 4]));
        let graph = record(&rt, || {
            mix_at(first, 2, &x, &y);
            mix_at(second, 3, &y, &z);
        });
        assert_eq!([&y, &z].map(value), [0, 0], "a recording runs nothing");
        let (closed, [mut a, mut b, mut c, mut d]) = (gate(&x), [1, 0, 0, 0]);
        for _ in 0..3 {
            dawdle(&seen);
            mix_at(around, 5, &z, &seen);
            increment(&x);
            graph.replay();
            graph.replay();
            mix_at(around, 1, &y, &x);
            (d, a) = (5 * d + c, a + 1);
            (0..2).for_each(|_| (b, c) = (2 * b + a, 3 * c + 2 * b + a));
            a += b;
        }
        drop(closed);
        assert_eq!([&x, &y, &z, &seen].map(value), [a, b, c, d]);
    }
}

fn a_replay_sees_what_changed_since_the_last(target: &Target) {
    let rt = target.runtime();
    for (first, second) in pairs(target) {
        let [x, y, z] = [(); 3].map(|()| rt.zeros(4).unwrap());
        let graph = record(&rt, || {
            mix_at(first, 1, &x, &y);
            mix_at(second, 0, &y, &z);
        });
        graph.replay();
        assert_eq!(value(&z), 0);
        let changes: [fn(&Vector<'_>, u32); 3] = [
            |x, value| x.runtime().host(x.write(), |x| x.fill(value)).unwrap(),
            |x, value| x.runtime().task(x.write()).cpu(move |x| x.fill(value)).submit().unwrap(),
            fill,
        ];
        for (round, change) in (1..).zip(changes.repeat(2)) {
            change(&x, round);
            change(&y, 100 * round);
            graph.replay();
            assert_eq!(value(&z), 101 * round);
        }
    }
}

fn a_tangle_of_tasks_replays_as_it_would_run(target: &Target) {
    let (rt, mut random) = (target.runtime(), fastrand::Rng::with_seed(target.seed));
    for places in [vec![target.place()], target.places()] {
        let mut model: Vec<u32> = (0..12).collect();
        let data: Vec<_> = model.iter().map(|&value| rt.data(vec![value; 4])).collect();
        let step = |_| {
            let (from, place) = (random.usize(0..12), *random.choice(&places).unwrap());
            (place, 3 + 2 * random.u32(0..2), from, (from + random.usize(1..12)) % 12)
        };
        let steps: Vec<_> = (0..80).map(step).collect();
        let graph = record(&rt, || {
            for &(place, factor, from, to) in &steps {
                mix_at(place, factor, &data[from], &data[to]);
            }
        });
        for _ in 0..5 {
            graph.replay();
            for &(_, factor, from, to) in &steps {
                model[to] = model[to].wrapping_mul(factor).wrapping_add(model[from]);
            }
        }
        assert_eq!(Vec::from_iter(data.iter().map(value)), model);
    }
}

fn a_replay_reaches_the_parts_and_the_whole(target: &Target) {
    let rt = target.runtime();
    for (first, second) in pairs(target) {
        let (ones, x) = (rt.data(vec![1; 4]), rt.data(vec![0; 4]));
        // The halves get to a device one by one, and so lie apart there.
        let halves = x.chunks(2).unwrap();
        halves.iter().for_each(increment);
        let graph = record(&rt, || {
            mix_at(first, 2, &ones, &halves[1]);
            mix_at(second, 3, &ones, &x);
        });
        graph.replay();
        assert_eq!(x.to_vec().unwrap(), [4, 4, 10, 10]);
        fill(&x.part(1..3).unwrap(), 0);
        graph.replay();
        assert_eq!(x.to_vec().unwrap(), [13, 1, 4, 64]);
    }
}

fn each_replay_reduces_afresh(target: &Target) {
    let rt = target.runtime();
    for (first, second) in pairs(target) {
        let [ones, sum, copy] = [(); 3].map(|()| rt.data(vec![1; 4]));
        let add_12 =
            || [first, second].repeat(6).iter().for_each(|&at| contribute(at, &ones, &sum));
        let graph = record(&rt, || {
            add_12();
            mix_at(second, 0, &sum, &copy);
            add_12();
        });
        for _ in 0..3 {
            contribute(first, &ones, &sum);
            graph.replay();
        }
        assert_eq!([&sum, &copy].map(value), [76, 64]);
    }
}

fn a_replay_inside_a_recording_adds_its_tasks(target: &Target) {
    let rt = target.runtime();
    let [x, y] = [1, 0].map(|value| rt.data(vec![value; 4]));
    let inner = record(&rt, || mix(10, &x, &y));
    let outer = record(&rt, || {
        inner.replay();
        mix(2, &x, &y);
        inner.replay();
    });
    drop(inner);
    outer.replay();
    assert_eq!(value(&y), 31);
}

fn a_replay_on_a_device_is_one_launch(target: &Target) {
    let rt = target.runtime();
    let (ones, ys) = (rt.data(vec![1; 4]), [(); 10].map(|()| rt.data(vec![0; 4])));
    let graph = record(&rt, || (0..20).for_each(|_| ys.iter().for_each(|y| mix(1, &ones, y))));
    assert_eq!(rt.stats().launches, 0);
    graph.replay();
    rt.wait().unwrap();
    let before = rt.stats();
    (0..30).for_each(|_| graph.replay());
    rt.wait().unwrap();
    let stats = rt.stats().since(&before);
    assert_eq!((stats.launches, stats.tasks), (30, 30 * 200));
    assert_eq!((stats.device_allocations, stats.bytes_to_host), (0, 0));
    assert_eq!(ys.each_ref().map(value), [31 * 20; 10]);
}

fn an_upload_inside_a_recording_is_a_node_of_the_graph(target: &Target) {
    let rt = target.runtime();
    for x in [rt.zeros(1000), rt.staging(1000, Place::Device(0))].map(Result::unwrap) {
        let (ones, sum) = (rt.data(vec![1; 1000]), rt.zeros(1000).unwrap());
        let graph = record(&rt, || {
            mix_at(Place::Cpu, 1, &ones, &x);
            mix_at(Place::Device(0), 1, &x, &sum);
        });
        // This stalls every upload but those of a graph.
        let (before, _stall) = (rt.stats(), target.hold(Call::Upload));
        (0..20).for_each(|_| graph.replay());
        rt.wait().unwrap();
        let stats = rt.stats().since(&before);
        assert_eq!((stats.launches, stats.copies, stats.bytes_to_device), (20, 20, 20 * 4000));
        assert_eq!([&x, &sum].map(value), [20, 210]);
    }
}

fn a_failure_in_a_replay_names_its_task_and_spares_the_graph(target: &Target) {
    let rt = target.runtime();
    for (first, second) in pairs(target) {
        let [code, y, z, apart] = [0, 1, 0, 5].map(|value| rt.data(vec![value; 1]));
        let graph = rt.record(|recorder| {
            let task = recorder.task((code.read(), y.update())).name("check").place(first);
            task.cpu(
                |(code, _)| if code[0] == 0 { Ok(()) } else { Err(Status(code[0] as _).into()) },
            )
            .gpu(|gpu, (code, _)| {
                let word = gpu.status(|code| Status(code).into())?;
                // SAFETY: both have one word.
                unsafe { gpu.launch(&ADD, 1, (code, word, 1usize)) }
            })
            .submit()
            .map(|()| mix_at(second, 1, &y, &z))
        });
        let graph = graph.unwrap();
        // The sound replay that follows must not wipe out the failure.
        for status in [0, 7, 0] {
            fill(&code, status);
            graph.replay();
        }
        let error = task_error(rt.wait());
        assert_eq!((error.task(), error.downcast_ref()), ("check", Some(&Status(7))));
        assert_eq!(task_error(z.to_vec()).task(), "check");
        assert_eq!([&code, &apart].map(value), [0, 5]);

        let heal = || [&y, &z].into_iter().for_each(|x| fill(x, 1));
        heal();
        fail(&code, "input");
        graph.replay();
        assert_eq!(task_error(z.to_vec()).task(), "input");
        heal();
        fill(&code, 0);
        graph.replay();
        assert_eq!(value(&z), 2);
        rt.wait().unwrap();
    }
}

fn a_graph_keeps_data_whose_handles_are_gone(target: &Target) {
    let rt = target.runtime();
    for (first, second) in pairs(target) {
        let result = rt.zeros(256).unwrap();
        let graph = record(&rt, || {
            let (input, between) = (rt.data(Vec::from_iter(0..256)), rt.zeros(256).unwrap());
            mix_at(first, 0, &input, &between);
            mix_at(second, 1, &between, &result);
        });
        for round in 1..=1000 {
            fill(&rt.data(vec![u32::MAX; 256]), u32::MAX);
            graph.replay();
            if round % 250 == 1 || round == 1000 {
                assert!(result.to_vec().unwrap().into_iter().eq((0..256).map(|x| x * round)));
                rt.trim();
            }
        }
    }
}

fn a_graph_may_be_dropped_before_its_replays_run(target: &Target) {
    for (first, second) in pairs(target) {
        let rt = target.runtime();
        let [x, y, z] = [1, 0, 0].map(|value| rt.data(vec![value; 4]));
        let graph = record(&rt, || {
            mix_at(first, 1, &x, &y);
            mix_at(second, 1, &y, &z);
        });
        let closed = gate(&x);
        (0..4).for_each(|_| graph.replay());
        drop((graph, x, y, rt, closed));
        assert_eq!(value(&z), 10);
    }
}

fn trimming_leaves_the_data_of_a_graph(target: &Target) {
    // Each vector has a chunk to itself.
    const LEN: usize = 1 << 19;
    let rt = target.runtime();
    let [x, y] = [1, 0].map(|value| rt.data(vec![value; LEN]));
    let graph = record(&rt, || mix(1, &x, &y));
    for round in 1..=2 {
        graph.replay();
        assert_eq!(value(&y), round);
        rt.wait().unwrap();
        assert_eq!(rt.trim(), 0);
    }
    drop(graph);
    assert_eq!(rt.trim(), 2 * 4 * LEN);
}

fn a_trace_shows_each_replay(target: &Target) {
    let rt = traced(target);
    let [x, y] = [1, 0].map(|value| rt.data(vec![value; 4]));
    let graph = record(&rt, || (0..3).for_each(|_| mix(1, &x, &y)));
    let recording = spans(&rt.take_trace().unwrap());
    assert!(recording.iter().all(|span| span.name == "recording"), "{recording:?}");
    (0..2).for_each(|_| graph.replay());
    let trace = rt.take_trace().unwrap();
    let spans = spans(&trace).into_iter().filter(|span| span.name != "upload");
    let found: Vec<_> = spans.map(|span| (span.name, span.args["task"].as_u64())).collect();
    let [(first, second)] = edges(&trace)[..] else { panic!("each replay is one node") };
    if target.devices.is_empty() {
        assert_eq!(found, vec![("mix".into(), None); 6]);
    } else {
        assert_eq!(found, [first, second].map(|task| ("replay".into(), Some(task))));
    }
}
