//! A launch that fails does so for its own task.

use fastrand::Rng;
use warpline::device::{Call, Fault, Holdings};
use warpline::{Cause, Launch};

use super::{CONSTANT, Program, Step, chains};
use crate::failure::task_error;
use crate::target::Target;

test_on!([sim, cuda]: an_illegal_shape_fails_its_task_and_no_other);
test_on!([sim]:
    a_launch_that_is_refused_after_its_body_fails_its_task_and_the_dependents,
    a_lease_does_not_get_the_output_of_a_refused_launch,
    any_fault_in_a_burst_gives_the_right_values_or_errors,
);

/// Checks that the vectors have their values, apart from those that the task `culprit` has spoilt.
fn check_spoilt(program: &Program, spoilt: &[usize]) {
    assert_eq!(task_error(program.rt.wait()).task(), "culprit");
    for (index, vector) in program.vectors.iter().enumerate() {
        match spoilt.contains(&index) {
            true => assert_eq!(task_error(vector.to_vec()).task(), "culprit"),
            false => assert_eq!(vector.to_vec().unwrap(), [program.expected[index]]),
        }
    }
}

fn an_illegal_shape_fails_its_task_and_no_other(target: &Target) {
    let shapes = [([1, 1, 1], [2048, 1, 1]), ([1, 70_000, 1], [1, 1, 1]), ([1, 1, 1], [0, 1, 1])];
    for (grid, block) in shapes {
        let mut program = Program::new(target);
        program.warm_up();
        program.at_once(|program| {
            program.submit(&chains(16, 40, |_| 1));
            // However often it is tried, it is never taken to be legal.
            for target in (20..40).rev() {
                let shape = Launch::new(grid, block);
                program.submit_named("culprit", Step { shape, ..Step::new(target, 0, 1) });
            }
            program.submit(&[Step::new(40, 20, 1)]);
            program.submit(&chains(16, 40, |_| 2));
        });
        check_spoilt(&program, &Vec::from_iter(20..=40));
    }
}

/// Makes the list fall back to plain launches, of which the one after this many fails.
fn refuse(program: &Program, after: usize) {
    let sim = program.sim().unwrap();
    sim.inject(Fault::Lasting, Call::Aim, 0);
    sim.fail(Call::Launch, after);
}

fn a_launch_that_is_refused_after_its_body_fails_its_task_and_the_dependents(target: &Target) {
    let mut program = Program::new(target);
    program.warm_up();
    refuse(&program, 3);
    program.at_once(|program| {
        program.submit(&chains(3, 3, |_| 2));
        program.submit_named("culprit", Step::new(4, CONSTANT, 2));
        program.submit(&[Step::new(5, 4, 2), Step::new(6, 5, 2)]);
        program.submit(&chains(3, 300, |_| 2));
    });
    check_spoilt(&program, &[4, 5, 6]);
}

fn a_lease_does_not_get_the_output_of_a_refused_launch(target: &Target) {
    let (mut program, stream) = (Program::new(target), target.devices[0].stream().unwrap());
    program.warm_up();
    refuse(&program, 0);
    let (x, rt, mut lease) = (program.vectors[4].clone(), program.rt.clone(), None);
    program.at_once(|program| {
        program.submit_named("culprit", Step::new(4, CONSTANT, 2));
        lease = Some(rt.lease_async(x.read(), &stream));
    });
    assert_eq!(task_error(pollster::block_on(lease.unwrap())).task(), "culprit");
}

fn any_fault_in_a_burst_gives_the_right_values_or_errors(target: &Target) {
    let calls =
        [Call::Launch, Call::Aim, Call::Instantiate, Call::Record, Call::CreateEvent, Call::Query];
    for (call, fault) in calls
        .iter()
        .flat_map(|&call| [Fault::Passing, Fault::Lasting, Fault::Fatal].map(|it| (call, it)))
    {
        for after in [0, 1, 3, 9] {
            let (target, mut rng) = (target.times(1), Rng::with_seed(target.seed + after as u64));
            let (mut program, sim) = (Program::new(&target), target.simulator().unwrap());
            program.run(&chains(1, 30, |_| 1));
            program.run(&chains(1, 30, |_| 1));
            sim.inject(fault, call, after);
            let steps: Vec<_> = (0..400)
                .map(|number| Step::new(rng.usize(..8), rng.usize(8..40), number))
                .collect();
            program.at_once(|program| program.submit(&steps));

            let has_plain_way =
                fault != Fault::Fatal && matches!(call, Call::Aim | Call::Instantiate);
            assert!(program.rt.wait().is_ok() || !has_plain_way, "{fault:?} {call:?} {after}");
            for (vector, expected) in program.vectors.iter().zip(&program.expected) {
                match vector.to_vec() {
                    Ok(found) => assert_eq!(found, [*expected], "{fault:?} {call:?} {after}"),
                    failed => assert!(matches!(task_error(failed).cause(), Cause::Device(_))),
                }
            }
            drop(program);
            assert_eq!(sim.holdings(), Holdings::default());
        }
    }
}
