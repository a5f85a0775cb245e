//! Which graphs the launches go through, and that their order holds.

use std::sync::mpsc::channel;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use warpline::device::{Call, Direction, Extent, Launched};
use warpline::{BodyError, Gpu};

use super::{CONSTANT, Program, Step, chains};
use crate::target::{Target, until};

test_on!([sim, cuda]:
    each_kernel_sees_its_own_value_however_often_that_changes,
    a_sequence_that_comes_back_gets_its_graphs_again,
    a_sequence_that_never_repeats_takes_few_launches_and_few_graphs,
    random_sequences_that_recur_give_the_serial_result,
    data_may_come_back_at_another_address,
    launches_keep_their_order_with_work_on_the_raw_stream,
    a_task_that_nobody_waits_for_runs_at_once,
    one_body_may_launch_more_than_a_list_holds,
    tasks_of_several_launches_are_followed_by_events,
    slow_bodies_do_not_hold_earlier_launches_back,
    a_body_may_drop_lent_memory_that_its_kernel_reads,
    a_host_access_does_not_wait_for_an_unrelated_body,
    a_trace_has_each_task_as_a_launch_of_its_own,
);
test_on!([sim]: a_shape_that_recurs_gets_its_own_edges_and_is_aimed_only_where_it_changes);

fn each_kernel_sees_its_own_value_however_often_that_changes(target: &Target) {
    let mut program = Program::new(target);
    let stats = program.settle(&chains(16, 3000, |index| index as u32), 40);
    assert_eq!(stats.kernels, 3000);
    assert!(stats.events_recorded < 50 && stats.stream_waits == 0, "{stats:?}");
    program.settle(&chains(16, 3000, |index| u32::from(index == 2500)), 40);
    program.check();
}

fn a_shape_that_recurs_gets_its_own_edges_and_is_aimed_only_where_it_changes(target: &Target) {
    let (mut program, sim) = (Program::new(target), target.simulator().unwrap());
    // Two read what the first has written, and the last overwrites it.
    let mut steps = [(0, CONSTANT), (1, 0), (2, 0), (0, CONSTANT)].map(|(x, y)| Step::new(x, y, 1));
    program.warm_up();
    (0..20).for_each(|_| _ = program.run(&steps));

    let (launches, aims) = (sim.watch_launches(), sim.calls(Call::Aim));
    steps[2].number = 9;
    program.run(&steps);
    let [Launched::Graph { nodes, .. }] = &Vec::from_iter(launches.try_iter())[..] else {
        panic!("the steps were not one graph")
    };
    let edges: Vec<_> = nodes.iter().map(|node| node.after.clone()).collect();
    assert_eq!(edges, [vec![], vec![0], vec![0], vec![1, 2]]);
    assert_eq!(sim.calls(Call::Aim) - aims, 1);
    program.check();
}

fn a_sequence_that_comes_back_gets_its_graphs_again(target: &Target) {
    let (mut program, mut rng) = (Program::new(target), Rng::with_seed(target.seed));
    let usual = chains(16, 128, |_| 1);
    program.warm_up();
    (0..20).for_each(|_| _ = program.settle(&usual, 1));
    program.run(&Vec::from_iter((0..3000).map(|_| Step::random(&mut rng))));

    let launches = target.simulator().map(|sim| sim.watch_launches());
    program.settle(&usual, 1);
    if let Some(launches) = launches {
        let Some(Launched::Graph { nodes, .. }) = launches.try_iter().last() else {
            panic!("no graph")
        };
        assert_eq!(nodes.iter().filter(|node| node.after.is_empty()).count(), 16);
    }
    program.check();
}

fn a_sequence_that_never_repeats_takes_few_launches_and_few_graphs(target: &Target) {
    let (mut program, mut rng) = (Program::new(target), Rng::with_seed(target.seed));
    let mut burst = || program.run(&Vec::from_iter((0..2000).map(|_| Step::random(&mut rng))));
    let is_cheap = |stats: &warpline::Stats| stats.launches < stats.kernels / 8;
    std::iter::repeat_with(&mut burst).filter(is_cheap).take(3).count();
    // At most one of each ready-made size, for each stream.
    assert!(
        target.simulator().is_none_or(|sim| sim.holdings().graphs <= 14 * sim.holdings().streams)
    );
    program.check();
}

fn random_sequences_that_recur_give_the_serial_result(target: &Target) {
    let (mut program, mut rng) = (Program::new(target), Rng::with_seed(target.seed));
    for length in [5, 40, 128, 200] {
        let mut steps: Vec<_> = (0..length).map(|_| Step::random(&mut rng)).collect();
        for _ in 0..30 {
            let changed = &mut steps[rng.usize(..length)];
            (changed.number, changed.is_flip, changed.cycles) =
                (rng.u32(..), rng.bool(), rng.u32(..2000));
            program.run(&steps);
        }
        program.check();
    }
}

fn data_may_come_back_at_another_address(target: &Target) {
    const BUDGET: usize = 64 << 10;
    let mut program = Program::with(target, |builder| builder.device_memory(BUDGET));
    for round in 0..24 {
        program.settle(&chains(16, 128, |_| 1), 16);
        let filler = program.rt.zeros::<u8>(BUDGET).unwrap();
        program.rt.task(filler.write()).gpu(|_, _| Ok(())).submit().unwrap();
        program.rt.wait().unwrap();
        drop(filler);
        // They return in another order.
        program.run(&[Step::new(round % 16, 20, 2)]);
    }
    assert!(program.rt.stats().evictions >= 24 * 16);
    program.check();
}

fn launches_keep_their_order_with_work_on_the_raw_stream(target: &Target) {
    let mut program = Program::new(target);
    program.warm_up();
    program.at_once(|program| {
        for round in 0..40 {
            program.submit(&chains(2, 6, |_| round));
            let (step, is_taken_early) = (Step::new(0, CONSTANT, round), round % 2 == 0);
            let [x, copy, y] = [0, 1, CONSTANT].map(|index| &program.vectors[index]);
            let task = program.rt.task((x.update(), copy.write(), y.read()));
            task.gpu(move |gpu, (x, copy, y)| -> Result<(), BodyError> {
                let early = is_taken_early.then(|| gpu.stream());
                step.launch(gpu, &x, y)?;
                let word = Extent { width: 4, runs: 1 };
                let (from, to) =
                    (word.packed_at(x.ptr() as u64), word.packed_at(copy.ptr() as u64));
                // SAFETY: the task has both words.
                unsafe {
                    early.unwrap_or_else(|| gpu.stream()).copy(Direction::Within, from, to, word)
                }?;
                step.launch(gpu, &x, y)
            })
            .submit()
            .unwrap();
            program.expect(step);
            program.expected[1] = program.expected[0];
            program.expect(step);
        }
    });
    program.check();
}

fn a_task_that_nobody_waits_for_runs_at_once(target: &Target) {
    let mut program = Program::new(target);
    program.warm_up();
    for count in [1, 1, 2, 5, 128, 129] {
        let before = program.rt.stats().kernels;
        program.submit(&chains(1, count, |_| 1));
        until(|| program.rt.unfinished() == 0);
        assert_eq!(program.rt.stats().kernels - before, count as u64);
    }
    program.check();
}

fn one_body_may_launch_more_than_a_list_holds(target: &Target) {
    let mut program = Program::new(target);
    // The long one reads what the last overwrites.
    let long = Step { launches: 1100, ..Step::new(1, 0, 3) };
    let steps =
        [Step::new(0, CONSTANT, 1), long, Step::new(2, CONSTANT, 1), Step::new(0, CONSTANT, 2)];
    (0..20).for_each(|_| _ = program.settle(&steps, 30));
    program.check();
}

fn a_trace_has_each_task_as_a_launch_of_its_own(target: &Target) {
    let mut program = Program::with(target, |builder| builder.trace(true));
    assert_eq!(program.run(&chains(4, 600, |_| 1)).launches, 600);
    let spans = crate::traces::spans(&program.rt.take_trace().unwrap());
    assert_eq!(spans.iter().filter(|span| span.name == "step").count(), 600);
    program.check();
}

fn tasks_of_several_launches_are_followed_by_events(target: &Target) {
    let mut program = Program::new(target);
    let steps =
        Vec::from_iter(chains(4, 1000, |_| 1).into_iter().map(|step| Step { launches: 5, ..step }));
    let stats = program.settle(&steps, 100);
    assert!(stats.events_recorded >= 5000 / 512, "{stats:?}");
    program.check();
}

fn slow_bodies_do_not_hold_earlier_launches_back(target: &Target) {
    let mut program = Program::new(target);
    program.warm_up();
    let (device, (sender, queued)) = (program.device.clone(), channel());
    let before = device.stats().kernels;
    program.at_once(|program| {
        program.submit(&chains(1, 1, |_| 1));
        for _ in 0..12 {
            let slow = |_: &mut Gpu<'_>, ()| {
                sleep(Duration::from_millis(1));
                Ok::<_, BodyError>(())
            };
            program.rt.task(()).gpu(slow).submit().unwrap();
        }
        program.rt.task(()).gpu(move |_, ()| sender.send(device.stats().kernels)).submit().unwrap();
    });
    assert_eq!(queued.recv().unwrap() - before, 1);
}

fn a_body_may_drop_lent_memory_that_its_kernel_reads(target: &Target) {
    let mut program = Program::new(target);
    program.warm_up();
    let (step, stream) = (Step::new(0, CONSTANT, 5), program.device.stream().unwrap());
    for _ in 0..20 {
        let mut own = program.device.alloc::<u32>(1).unwrap().lent();
        own.upload(&stream, &[program.expected[CONSTANT]]).unwrap();
        let task = program.rt.task(program.vectors[0].update());
        task.gpu(move |gpu, x| step.launch(gpu, &x, own.view())).submit().unwrap();
        program.expect(step);
    }
    program.check();
}

fn a_host_access_does_not_wait_for_an_unrelated_body(target: &Target) {
    let mut program = Program::new(target);
    program.run(&chains(1, 1, |_| 1));
    program.at_once(|program| program.check());
}
