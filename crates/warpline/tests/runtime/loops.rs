//! Replays that repeat: a number of times, or while a flag is set.

use warpline::device::Call;
use warpline::{Error, Graph, Place, Recorder, Reduction, Runtime, Unrecordable};

use crate::arithmetic::{INCREMENT, IS_BELOW, Status, Vector, fail, fill};
use crate::failure::task_error;
use crate::kernels::contribute;
use crate::target::{Target, gate};

test_on!([cpu, sim, cuda]:
    a_loop_makes_as_many_passes_as_it_is_told,
    the_flag_is_tested_before_each_pass_and_the_bound_holds,
    the_flag_may_be_a_part_or_lie_outside_the_recording,
    reductions_start_afresh_in_each_pass,
    a_failure_ends_the_loop_and_poisons_its_outputs,
    a_poisoned_flag_poisons_the_outputs,
    a_loop_at_one_place_does_not_wait_and_outlives_its_graph,
);
test_on!([sim, cuda]: a_loop_on_a_device_is_one_launch_with_no_copy);
test_on!([sim]: a_loop_that_the_driver_refuses_runs_from_the_host);
test_on!([cpu]: a_flag_is_one_element_of_this_runtime, a_loop_is_refused_where_a_wait_is);

/// `x += 1`
fn count(recorder: &Recorder<'_>, place: Place, x: &Vector<'static>) -> warpline::Result<()> {
    let task = recorder.task(x.update()).place(place).cpu(|x| x[0] = x[0].wrapping_add(1));
    // SAFETY: the kernel is given one element.
    task.gpu(|gpu, x| unsafe { gpu.launch(&INCREMENT, 1, (x, 1usize, 1usize, 1usize)) }).submit()
}

/// A loop body that counts at one place, and at another sets the flag while the count is below `limit`.
struct Counter {
    x: Vector<'static>,
    flag: Vector<'static>,
    graph: Graph,
}

impl Counter {
    fn new(rt: &Runtime, [counted_at, tested_at]: [Place; 2], limit: u32) -> Self {
        let (x, flag) = (rt.data(vec![0]), rt.data(vec![1]));
        let graph = rt.record(|recorder| {
            count(recorder, counted_at, &x)?;
            let test = recorder.task((x.read(), flag.write())).place(tested_at);
            test.cpu(move |(x, flag)| flag[0] = u32::from(x[0] < limit))
                // SAFETY: the kernel uses one element of each.
                .gpu(move |gpu, (x, flag)| unsafe { gpu.launch(&IS_BELOW, 1, (x, limit, flag)) })
                .submit()
        });
        Self { x, flag, graph: graph.unwrap() }
    }

    fn state(&self) -> [u32; 2] {
        [&self.x, &self.flag].map(|each| each.to_vec().unwrap()[0])
    }
}

/// One place, and two if there is a device.
fn arrangements(target: &Target) -> [[Place; 2]; 2] {
    [[target.place(); 2], [target.place(), Place::Cpu]]
}

fn a_loop_makes_as_many_passes_as_it_is_told(target: &Target) {
    for places in arrangements(target) {
        let rt = target.runtime();
        let (counter, mut sum) = (Counter::new(&rt, places, 5), 0);
        for count in [0, 1, 2, 100, 0, 3] {
            counter.graph.replay_times(count.into());
            counter.graph.replay();
            sum += count + 1;
        }
        assert_eq!(counter.state(), [sum, 0]);
        let outer = rt.record(|_| {
            counter.graph.replay_times(3);
            Ok::<_, Error>(())
        });
        outer.unwrap().replay_times(2);
        assert_eq!(counter.state(), [sum + 6, 0]);
        assert_eq!(rt.stats().tasks, 2 * u64::from(sum + 6));
    }
}

fn the_flag_is_tested_before_each_pass_and_the_bound_holds(target: &Target) {
    for places in arrangements(target) {
        let counter = Counter::new(&target.runtime(), places, 50);
        for (at_most, state) in
            [(0, [0, 1]), (1, [1, 1]), (9, [10, 1]), (u64::MAX, [50, 0]), (7, [50, 0])]
        {
            counter.graph.replay_while(&counter.flag, at_most).unwrap();
            assert_eq!(counter.state(), state);
        }
    }
}

fn the_flag_may_be_a_part_or_lie_outside_the_recording(target: &Target) {
    let rt = target.runtime();
    // The last element wraps to 0 in the third pass.
    let (x, other) = (rt.data(vec![7, 7, u32::MAX - 2]), rt.data(vec![1]));
    let graph = rt.record(|recorder| {
        let task =
            recorder.task(x.update()).cpu(|x| x.iter_mut().for_each(|x| *x = x.wrapping_add(1)));
        // SAFETY: the vector is one column of three elements.
        task.gpu(|gpu, x| unsafe { gpu.launch(&INCREMENT, 3, (x, 3usize, 1usize, 3usize)) })
            .submit()
    });
    let graph = graph.unwrap();
    graph.replay_while(&x.part(2..).unwrap(), 100).unwrap();
    assert_eq!(x.to_vec().unwrap(), [10, 10, 0]);
    graph.replay_while(&other, 4).unwrap();
    assert_eq!(x.to_vec().unwrap(), [14, 14, 4]);
}

fn reductions_start_afresh_in_each_pass(target: &Target) {
    let rt = target.runtime();
    let (x, sum) = (rt.data(vec![0]), rt.data(vec![0]));
    let graph = rt.record(|recorder| {
        count(recorder, target.place(), &x)?;
        (0..20).for_each(|_| contribute(target.place(), &x, &sum));
        Ok::<_, Error>(())
    });
    graph.unwrap().replay_times(10);
    let last = rt.task((x.read(), sum.reduce(Reduction::sum())));
    last.cpu(|(x, sum)| sum[0] += x[0]).submit().unwrap();
    assert_eq!(sum.to_vec().unwrap(), [20 * 55 + 10]);
}

fn a_failure_ends_the_loop_and_poisons_its_outputs(target: &Target) {
    let rt = target.runtime();
    // The second step fails once it is given a 0, in the third pass. Nothing clears the flag.
    let (x, flag) = (rt.data(vec![0]), rt.data(vec![1]));
    let graph = rt.record(|recorder| {
        count(recorder, target.place(), &x)?;
        let task = recorder.task((x.read(), flag.update())).name("check");
        task.cpu(|(x, _)| if x[0] < 1 { Err(Status(1)) } else { Ok(()) })
            .gpu(|gpu, (x, _)| {
                let word = gpu.status(|code| Status(code).into())?;
                // SAFETY: the kernel uses one element of each.
                unsafe { gpu.launch(&IS_BELOW, 1, (x, 1u32, word)) }
            })
            .submit()
    });
    let graph = graph.unwrap();
    fill(&x, u32::MAX - 2);
    graph.replay_while(&flag, u64::MAX).unwrap();
    assert_eq!(task_error(rt.wait()).to_string(), "task `check` failed: status 1");
    assert_eq!(task_error(x.to_vec()).task(), "check");

    // Neither a loop of no passes nor a later one shows that failure again.
    for (is_set, end) in [(0, 5), (1, 8)] {
        fill(&x, 5);
        fill(&flag, is_set);
        graph.replay_while(&flag, 3).unwrap();
        assert_eq!(x.to_vec().unwrap(), [end]);
    }
}

fn a_poisoned_flag_poisons_the_outputs(target: &Target) {
    for places in arrangements(target) {
        let rt = target.runtime();
        let counter = Counter::new(&rt, places, 50);
        fail(&counter.flag, "earlier");
        counter.graph.replay_while(&counter.flag, 9).unwrap();
        assert_eq!(task_error(rt.wait()).task(), "earlier");
        assert_eq!(task_error(counter.x.to_vec()).task(), "earlier");
    }
}

fn a_loop_at_one_place_does_not_wait_and_outlives_its_graph(target: &Target) {
    let Counter { x, flag, graph } = Counter::new(&target.runtime(), [target.place(); 2], 500);
    let gate = gate(&flag);
    graph.replay_while(&flag, 1000).unwrap();
    drop((graph, flag, gate));
    assert_eq!(x.to_vec().unwrap(), [500]);
}

fn a_loop_on_a_device_is_one_launch_with_no_copy(target: &Target) {
    let rt = target.runtime();
    let counter = Counter::new(&rt, [target.place(); 2], 1000);
    counter.graph.replay();
    rt.wait().unwrap();
    let before = rt.stats();
    counter.graph.replay_times(99);
    counter.graph.replay_while(&counter.flag, 5000).unwrap();
    rt.wait().unwrap();
    let stats = rt.stats().since(&before);
    assert_eq!((stats.launches, stats.kernels, stats.copies), (2, 2 * 99 + 2, 0));
    assert_eq!(counter.state(), [1000, 0]);
}

fn a_loop_that_the_driver_refuses_runs_from_the_host(target: &Target) {
    let counter = Counter::new(&target.runtime(), [target.place(); 2], 20);
    target.simulator().unwrap().fail(Call::Instantiate, 0);
    counter.graph.replay_times(5);
    counter.graph.replay_while(&counter.flag, 100).unwrap();
    assert_eq!(counter.state(), [20, 0]);
}

fn a_flag_is_one_element_of_this_runtime(target: &Target) {
    let (rt, other) = (target.runtime(), target.runtime());
    let Counter { graph, .. } = Counter::new(&rt, [Place::Cpu; 2], 5);
    for len in [0, 2] {
        let error = graph.replay_while(&rt.data(vec![1; len]), 1).unwrap_err();
        assert_eq!(error.to_string(), "a loop's flag must be one element");
    }
    assert!(matches!(graph.replay_while(&other.data(vec![1]), 1), Err(Error::ForeignData { .. })));
}

fn a_loop_is_refused_where_a_wait_is(target: &Target) {
    let rt = target.runtime();
    let Counter { flag, graph, .. } = Counter::new(&rt, [Place::Cpu; 2], 5);
    let recorded = rt.record(|_| graph.replay_while(&flag, 1));
    assert!(matches!(recorded, Err(Error::Unrecordable(Unrecordable::Wait))));
    let in_body =
        move |()| assert!(matches!(graph.replay_while(&flag, 1), Err(Error::WaitInsideTask)));
    rt.task(()).cpu(in_body).submit().unwrap();
    rt.wait().unwrap();
}
