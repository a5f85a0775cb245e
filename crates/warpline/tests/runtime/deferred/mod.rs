//! Short kernels go out through graphs, and nothing but the counts shows it.
//!
//! These tests run GPU bodies on the simulator too, with emulated kernels.

mod failures;
mod graphs;
mod paces;

use std::sync::mpsc::channel;
use std::time::Duration;

use fastrand::Rng;
use warpline::device::{Device, DeviceMut, DeviceRef, KernelCall, Sim};
use warpline::{BodyError, Builder, CudaKernel, Gpu, Launch, Runtime, Stats};

use crate::arithmetic::{ONE_THREAD, Vector};
use crate::target::Target;

const SOURCE: &str = include_str!("steps.cu");
static MIX: CudaKernel = CudaKernel::from_source("mix", SOURCE);
static FLIP: CudaKernel = CudaKernel::from_source("flip", SOURCE);

const VECTORS: usize = 48;
/// No step writes it.
const CONSTANT: usize = VECTORS - 1;

/// One task, which updates `target` from `input`.
#[derive(Clone, Copy)]
struct Step {
    target: usize,
    input: usize,
    number: u32,
    /// How many kernels it launches, which may be none.
    launches: u32,
    is_flip: bool,
    shape: Launch,
    /// How long each kernel pauses on a GPU.
    cycles: u32,
}

impl Step {
    fn new(target: usize, input: usize, number: u32) -> Self {
        Self { target, input, number, launches: 1, is_flip: false, shape: ONE_THREAD, cycles: 0 }
    }

    fn random(rng: &mut Rng) -> Self {
        let target = rng.usize(..CONSTANT);
        let input = (target + rng.usize(1..VECTORS)) % VECTORS;
        let shape = Launch::new([rng.usize(2..4), 1, 1], [32 << rng.u32(..2), 1, 1]);
        let launches = [0, 1, 1, 1, 1, 1, 2, 3][rng.usize(..8)];
        Self { launches, is_flip: rng.bool(), shape, ..Self::new(target, input, rng.u32(..)) }
    }

    fn apply(is_flip: bool, x: u32, y: u32, number: u32) -> u32 {
        match is_flip {
            true => x.wrapping_mul(7).wrapping_add(y ^ number),
            false => x.wrapping_mul(3).wrapping_add(y.wrapping_mul(5)).wrapping_add(number),
        }
    }

    fn launch(
        &self,
        gpu: &mut Gpu<'_>,
        x: &DeviceMut<'_, u32>,
        y: DeviceRef<'_, u32>,
    ) -> Result<(), BodyError> {
        // SAFETY: the kernels take these arguments, and use one element of each.
        (0..self.launches).try_for_each(|_| unsafe {
            match self.is_flip {
                true => gpu.launch(&FLIP, self.shape, (x, y, [self.number; 32])),
                false => gpu.launch(&MIX, self.shape, (x, y, self.number, self.cycles)),
            }
        })
    }
}

/// `count` steps in this many independent chains.
fn chains(width: usize, count: usize, number: impl Fn(usize) -> u32) -> Vec<Step> {
    (0..count).map(|index| Step::new(index % width, CONSTANT, number(index))).collect()
}

/// Vectors on a device, beside the values that they must have.
struct Program {
    vectors: Vec<Vector<'static>>,
    expected: Vec<u32>,
    rt: Runtime,
    device: Device,
}

impl Program {
    fn new(target: &Target) -> Self {
        Self::with(target, |builder| builder)
    }

    /// The seed decides whether the runtime has a thread for sending.
    fn with(target: &Target, settings: impl FnOnce(Builder) -> Builder) -> Self {
        if let Some(sim) = target.simulator() {
            let emulation = |is_flip, number: fn(&KernelCall) -> u32| {
                move |call: &KernelCall| {
                    let (x, y) = (call.arg::<u64>(0) as *mut u32, call.arg::<u64>(1) as *const u32);
                    // SAFETY: whoever launches the kernel vouches for the pointers.
                    unsafe { *x = Step::apply(is_flip, *x, *y, number(call)) };
                }
            };
            sim.emulate(&MIX, &[8, 8, 4, 4], emulation(false, |call| call.arg(2)));
            sim.emulate(&FLIP, &[8, 8, 128], emulation(true, |call| call.arg::<[u32; 32]>(2)[31]));
            sim.run_gpu_bodies();
            target.devices[0].assume_kernel_time(Duration::ZERO);
        }
        let rt = settings(target.builder().threads(3 - target.seed as usize % 2)).build().unwrap();
        let expected: Vec<_> = (1..=VECTORS as u32).collect();
        let vectors = expected.iter().map(|&value| rt.data(vec![value])).collect();
        let program = Self { vectors, expected, rt, device: target.devices[0].clone() };
        let all: Vec<_> = program.vectors.iter().map(Vector::read).collect();
        program.rt.task(all).gpu(|_, _| Ok(())).submit().unwrap();
        program.rt.wait().unwrap();
        program
    }

    fn sim(&self) -> Option<&Sim> {
        self.device.as_sim()
    }

    fn submit_named(&mut self, name: &'static str, step: Step) {
        let task =
            self.rt.task((self.vectors[step.target].update(), self.vectors[step.input].read()));
        task.name(name).gpu(move |gpu, (x, y)| step.launch(gpu, &x, y)).submit().unwrap();
        self.expect(step);
    }

    fn expect(&mut self, Step { target, input, number, launches, is_flip, .. }: Step) {
        for _ in 0..launches {
            self.expected[target] =
                Step::apply(is_flip, self.expected[target], self.expected[input], number);
        }
    }

    fn submit(&mut self, steps: &[Step]) {
        steps.iter().for_each(|&step| self.submit_named("step", step));
    }

    /// Keeps the launcher in a body while `submit` runs, so that it finds all those tasks at once.
    fn at_once(&mut self, submit: impl FnOnce(&mut Self)) {
        let (gate, opened) = channel::<()>();
        self.rt.task(()).gpu(move |_, ()| Ok::<_, BodyError>(_ = opened.recv())).submit().unwrap();
        submit(self);
        drop(gate);
    }

    /// Runs the steps as one burst, and returns the counts.
    fn run(&mut self, steps: &[Step]) -> Stats {
        let before = self.rt.stats();
        self.at_once(|program| program.submit(steps));
        self.rt.wait().unwrap();
        self.rt.stats().since(&before)
    }

    /// Repeats a burst until it takes at most this many launches. Other tests on a GPU can delay that.
    fn settle(&mut self, steps: &[Step], launches: u64) -> Stats {
        let mut bursts = std::iter::repeat_with(|| self.run(steps));
        bursts.find(|stats| stats.launches <= launches).unwrap()
    }

    /// Makes plain steps go through graphs.
    fn warm_up(&mut self) {
        self.settle(&chains(1, 500, |_| 1), 4);
    }

    fn check(&self) {
        let found: Vec<_> = self.vectors.iter().map(|x| x.to_vec().unwrap()[0]).collect();
        assert_eq!(found, self.expected);
    }
}
