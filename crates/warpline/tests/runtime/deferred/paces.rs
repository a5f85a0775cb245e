//! Only short kernels give up their streams.

use std::collections::BTreeSet;
use std::time::Duration;

use warpline::device::{Call, Extent, Launched};
use warpline::{BodyError, Place};

use super::{CONSTANT, Program, Step, VECTORS, chains};
use crate::target::Target;

test_on!([sim, cuda]:
    long_kernels_stay_on_their_streams,
    a_kernel_that_turns_long_goes_back_to_the_streams,
    brief_kernels_of_a_wavefront_go_side_by_side,
);
test_on!([sim]: a_short_task_does_not_wait_for_long_work_that_is_queued_after_it);

/// Steps that take about this long.
fn lasting(program: &Program, micros: u32, steps: Vec<Step>) -> Vec<Step> {
    if program.device.assumed_kernel_time().is_some() {
        program.device.assume_kernel_time(Duration::from_micros(micros.into()));
    }
    steps.into_iter().map(|step| Step { cycles: 1500 * micros, ..step }).collect()
}

fn long_kernels_stay_on_their_streams(target: &Target) {
    let mut program = Program::new(target);
    let steps = lasting(&program, 300, chains(4, 100, |_| 1));
    let launches = target.simulator().map(|sim| sim.watch_launches());
    (0..3).for_each(|_| assert_eq!(program.run(&steps).launches, 100));
    if let Some(launches) = launches {
        let stream = |launched| match launched {
            Launched::Kernel { stream, .. } => stream,
            other => panic!("{other:?}"),
        };
        assert!(BTreeSet::from_iter(launches.try_iter().map(stream)).len() >= 4);
    }
    program.check();
}

fn a_kernel_that_turns_long_goes_back_to_the_streams(target: &Target) {
    let mut program = Program::new(target);
    program.warm_up();
    let steps = lasting(&program, 300, chains(4, 400, |_| 1));
    while program.run(&steps).launches < 400 {}
    program.check();
}

fn brief_kernels_of_a_wavefront_go_side_by_side(target: &Target) {
    let mut program = Program::new(target);
    // Row by row, each of which is a chain that follows the row before.
    let row = |row: usize| [Step::new(row, row.checked_sub(1).unwrap_or(CONSTANT), 1)];
    let sweep: Vec<_> = (0..VECTORS - 1).flat_map(row).collect();
    let steps = lasting(&program, 20, sweep.repeat(20));
    program.settle(&steps, steps.len() as u64 / 4);
    if let Some(sim) = target.simulator() {
        let launches = sim.watch_launches();
        program.run(&steps);
        let graphs = launches.try_iter().filter_map(|launched| match launched {
            Launched::Graph { nodes, .. } => Some(nodes),
            _ => None,
        });
        assert!(graphs.flatten().all(|node| node.after.is_empty()));
    }
    program.check();
}

fn a_short_task_does_not_wait_for_long_work_that_is_queued_after_it(target: &Target) {
    let mut program = Program::new(target);
    program.warm_up();
    let hold = target.hold(Call::Fill);
    let (sender, values) = std::sync::mpsc::channel();
    program.at_once(|program| {
        program.submit(&chains(2, 10, |_| 2));
        let long =
            program.rt.task(program.vectors[9].write()).gpu(|gpu, x| -> Result<(), BodyError> {
                let word = Extent { width: 4, runs: 1 };
                // SAFETY: the task has this word.
                Ok(unsafe { gpu.stream().zero(word.packed_at(x.ptr() as u64), word) }?)
            });
        long.submit().unwrap();
        program.submit(&[Step::new(10, CONSTANT, 2)]);
        for index in [0, 10] {
            let (task, sender) = (program.rt.task(program.vectors[index].read()), sender.clone());
            task.place(Place::Cpu)
                .cpu(move |x| sender.send((index, x[0])).unwrap())
                .submit()
                .unwrap();
        }
    });
    values.iter().take(2).for_each(|(index, value)| assert_eq!(value, program.expected[index]));
    drop(hold);
}
