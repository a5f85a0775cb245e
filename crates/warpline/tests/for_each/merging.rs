//! Small tasks of one kernel share launches, and nothing but the counts shows it.

use std::sync::mpsc::channel;
use std::time::Duration;

use fastrand::Rng;
use warpline::device::{Call, Fault};
use warpline::{BodyError, Data, Place, Runtime, Stats, Submitter, kernel};

use crate::faults::{fault, gather};
use crate::target::Target;

test_on!([host, cuda]:
    independent_tasks_of_any_size_and_scalars_share_launches,
    a_recording_merges_them_too,
    a_fault_in_a_shared_launch_fails_only_its_own_task,
);
test_on!([cpu, sim, host, cuda]: a_random_graph_gives_the_serial_result);
test_on!([host]: a_shared_launch_that_is_refused_fails_all_its_tasks);

#[kernel]
fn mix(i: usize, number: u32, y: &[u32], x: &mut u32) {
    *x = 3 * *x + 5 * y[i % y.len()] + number;
}

#[kernel]
fn flip(_: usize, number: u32, y: &[u32], x: &mut u32) {
    *x = 7 * *x + (y[0] ^ number);
}

const VECTORS: usize = 48;
/// Only random steps write it.
const CONSTANT: usize = VECTORS - 1;

#[derive(Clone, Copy)]
struct Step {
    target: usize,
    input: usize,
    number: u32,
    is_flip: bool,
}

/// Four rounds of 32 independent steps.
fn rounds() -> Vec<Step> {
    (0..128)
        .map(|at| Step { target: at % 32, input: CONSTANT, number: at as u32, is_flip: false })
        .collect()
}

/// Vectors of many lengths, beside the values that they must have.
struct Program {
    vectors: Vec<Data<'static, u32>>,
    expected: Vec<Vec<u32>>,
    place: Place,
    rt: Runtime,
}

impl Program {
    fn new(target: &Target) -> Self {
        target.devices.iter().for_each(|device| device.assume_kernel_time(Duration::ZERO));
        let (rt, place) = (target.runtime(), target.place());
        let expected =
            Vec::from_iter((0..VECTORS as u32).map(|at| Vec::from_iter(at..=at + at * at % 600)));
        let vectors = Vec::from_iter(expected.iter().map(|values| rt.data(values.clone())));
        let all = Vec::from_iter(vectors.iter().map(Data::read));
        rt.task(all).place(place).cpu(|_| ()).gpu(|_, _| Ok(())).submit().unwrap();
        rt.wait().unwrap();
        Self { vectors, expected, place, rt }
    }

    fn submit(&self, to: &impl Submitter, steps: &[Step]) -> warpline::Result<()> {
        steps.iter().try_for_each(|&Step { target, input, number, is_flip }| {
            let (x, y) = (&self.vectors[target], &self.vectors[input]);
            to.for_each(
                if is_flip { flip(number, y, x) } else { mix(number, y, x) }.place(self.place),
            )
        })
    }

    fn expect(&mut self, steps: &[Step]) {
        for &Step { target, input, number, is_flip } in steps {
            let y = self.expected[input].clone();
            for (x, &own) in self.expected[target].iter_mut().zip(y.iter().cycle()) {
                *x = match is_flip {
                    true => 7 * u64::from(*x) + u64::from(y[0] ^ number),
                    false => 3 * u64::from(*x) + 5 * u64::from(own) + u64::from(number),
                } as u32;
            }
        }
    }

    /// Keeps the launcher in a body while `submit` runs, so that it finds all those tasks at once.
    fn at_once(&self, submit: impl FnOnce()) {
        let (gate, opened) = channel::<()>();
        if self.place != Place::Cpu {
            self.rt.task(()).gpu(move |_, ()| Ok::<_, BodyError>(_ = opened.recv())).submit().ok();
        }
        submit();
        drop(gate);
    }

    fn run(&mut self, steps: &[Step]) -> Stats {
        let before = self.rt.stats();
        self.at_once(|| self.submit(&self.rt, steps).unwrap());
        self.expect(steps);
        self.rt.wait().unwrap();
        self.rt.stats().since(&before)
    }

    fn check(&self) {
        assert!(self.vectors.iter().map(|x| x.to_vec().unwrap()).eq(self.expected.iter().cloned()));
    }
}

fn independent_tasks_of_any_size_and_scalars_share_launches(target: &Target) {
    let mut program = Program::new(target);
    let least = (0..20).map(|_| program.run(&rounds()).kernels).min().unwrap();
    assert!(least <= 8, "128 tasks took {least} kernels");
    program.check();
}

fn a_recording_merges_them_too(target: &Target) {
    let mut program = Program::new(target);
    let graph = program.rt.record(|recorder| program.submit(recorder, &rounds())).unwrap();
    let kernels = [(); 3].map(|()| {
        let before = program.rt.stats();
        graph.replay();
        program.expect(&rounds());
        program.rt.wait().unwrap();
        program.rt.stats().since(&before).kernels
    });
    assert!(kernels[2] <= 8, "128 tasks took {kernels:?} kernels");
    program.check();
}

fn a_random_graph_gives_the_serial_result(target: &Target) {
    let (mut program, mut rng) = (Program::new(target), Rng::with_seed(target.seed));
    for width in [2, 8, VECTORS, VECTORS] {
        let steps = Vec::from_iter((0..400).map(|_| {
            let target = rng.usize(..width);
            let input = (target + rng.usize(1..width)) % width;
            Step { target, input, number: rng.u32(..), is_flip: rng.usize(..4) == 0 }
        }));
        program.run(&steps);
        program.run(&steps);
        program.rt.record(|recorder| program.submit(recorder, &steps)).unwrap().replay_times(2);
        (0..2).for_each(|_| program.expect(&steps));
    }
    program.check();
}

fn a_fault_in_a_shared_launch_fails_only_its_own_task(target: &Target) {
    let program = Program::new(target);
    let (rt, x) = (&program.rt, program.rt.data(Vec::from_iter(0..20)));
    let at = Vec::from_iter((0..21).map(|at| rt.data(vec![(at + 10) % 21])));
    let y = Vec::from_iter(at.iter().map(|_| rt.zeros(1).unwrap()));
    for _ in 0..5 {
        program.at_once(|| {
            for (number, (at, y)) in at.iter().zip(&y).enumerate() {
                rt.for_each(gather(at, &x, y).name(format!("task {number}"))).unwrap();
            }
        });
        assert_eq!(fault(rt.wait()).0, "task 10");
    }
    let expected = (0..21).map(|number| Some(vec![(number + 10) % 21]).filter(|_| number != 10));
    assert!(y.iter().map(|y| y.to_vec().ok()).eq(expected));
}

fn a_shared_launch_that_is_refused_fails_all_its_tasks(target: &Target) {
    let (mut program, sim) = (Program::new(target), target.simulator().unwrap());
    (0..3).for_each(|_| _ = program.run(&rounds()));
    sim.inject(Fault::Lasting, Call::Aim, 0);
    sim.fail(Call::Launch, 0);
    program.at_once(|| program.submit(&program.rt, &rounds()[..20]).unwrap());
    program.expect(&rounds()[..20]);
    assert!(program.rt.wait().is_err());
    let results = Vec::from_iter(program.vectors.iter().map(|x| x.to_vec().ok()));
    assert!(results.iter().filter(|it| it.is_none()).count() > 1);
    assert!(
        results
            .iter()
            .zip(&program.expected)
            .all(|(found, right)| found.as_ref().is_none_or(|it| it == right))
    );
}
