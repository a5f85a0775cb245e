//! The solver by hand. All slabs add straight to the same scalars, with atomics.

use std::array;

use cudarc::driver::sys::CUfunction;
use warpline::CudaKernel;
use warpline::device::DeviceSlice;

use super::{
    ADVANCE, APPLY, Iteration, MAX_ITERATIONS, POINTS, ROLL, SIDE, SLAB, SLABS, START_SCALARS,
    START_VECTORS, Solution, TARGET, TURN, halo, test_on_host,
};
use crate::Result;
use crate::measure::timed;
use crate::small_tasks::driver::{Call, Driver, GraphBuilder};

/// Blocks, and the threads of each.
const ONE_SLAB: (u32, u32) = (SLAB as u32 / 256, 256);
const ONE_THREAD: (u32, u32) = (1, 1);

static ROLL_TO_CONDITION: CudaKernel =
    CudaKernel::from_source("roll_to_condition", include_str!("roll.cu"));

pub struct Solver<'a> {
    driver: &'a Driver,
    /// x, r, p and q, end to end.
    vectors: DeviceSlice<f64>,
    /// r·r, the next r·r and p·q.
    scalars: [DeviceSlice<f64>; 3],
    /// The iterations of a loop on the device.
    count: DeviceSlice<u32>,
    /// The calls of a phase are independent, and each needs a sum over the phase before.
    phases: [[Call; SLABS]; 3],
    roll: Call,
    roll_to_condition: CUfunction,
}

impl<'a> Solver<'a> {
    pub fn new(driver: &'a Driver) -> Result<Self> {
        let device = &driver.device;
        let (vectors, count) = (device.alloc(4 * POINTS)?, device.alloc(1)?);
        let scalars = [device.alloc(1)?, device.alloc(1)?, device.alloc(1)?];
        let [rr, next, pq] = scalars.each_ref().map(DeviceSlice::address);
        let addresses = |point: usize| {
            [0, 1, 2, 3].map(|vector| vectors.address() + 8 * (vector * POINTS + point) as u64)
        };
        let (apply, advance) = (driver.load(&APPLY)?, driver.load(&ADVANCE)?);
        let (turn, roll) = (driver.load(&TURN)?, driver.load(&ROLL)?);
        let calls = |slab: usize| {
            let ([x, r, p, q], halo) = (addresses(slab * SLAB), halo(slab));
            let [_, _, around, _] = addresses(halo.start);
            let [first, len, side] = [slab * SLAB - halo.start, halo.len(), SIDE].map(|n| n as u64);
            // SAFETY: the kernels take these arguments, and stay within the halo and the slab.
            unsafe {
                [
                    Call::new(apply, ONE_SLAB, &[around, q, pq, first, len, side]),
                    Call::new(advance, ONE_SLAB, &[rr, pq, p, q, x, r, next]),
                    Call::new(turn, ONE_SLAB, &[rr, next, r, p]),
                ]
            }
        };
        let phases = array::from_fn(|phase| array::from_fn(|slab| calls(slab)[phase]));
        // SAFETY: the kernel takes these arguments, and uses one element of each.
        let roll = unsafe { Call::new(roll, ONE_THREAD, &[rr, next, pq]) };
        let roll_to_condition = driver.load(&ROLL_TO_CONDITION)?;
        Ok(Self { driver, vectors, scalars, count, phases, roll, roll_to_condition })
    }

    pub fn solve(&self, iteration: Iteration) -> Result<Solution> {
        let driver = self.driver;
        driver.write(&self.vectors, &START_VECTORS.map(|value| vec![value; POINTS]).concat())?;
        self.scalars.iter().zip(START_SCALARS).try_for_each(|(to, x)| driver.write(to, &[x]))?;
        let (iterations, seconds) = match iteration {
            Iteration::Submitted => self.loop_on_host(|| {
                let mut calls = self.phases.as_flattened().iter().chain([&self.roll]);
                calls.try_for_each(|call| driver.launch(call))
            })?,
            Iteration::Replayed => {
                let graph = driver.graph(|graph| self.add_iteration(graph, &self.roll))?;
                self.loop_on_host(|| graph.launch())?
            }
            Iteration::OnDevice => self.loop_on_device()?,
        };
        let x = self.vectors.download(&driver.stream)?[..POINTS].to_vec();
        Ok(Solution { x, iterations, seconds })
    }

    /// `queue` queues one iteration. Returns the iterations and the seconds.
    fn loop_on_host(&self, queue: impl Fn() -> Result<()>) -> Result<(u32, f64)> {
        let mut rr = self.driver.device.alloc_pinned_slice(1)?;
        let iterate = || {
            queue()?;
            // SAFETY: both sides hold one `f64`.
            unsafe { self.driver.read_back(self.scalars[0].address(), &mut rr) }?;
            Ok(rr[0])
        };
        timed(|| test_on_host(iterate))
    }

    /// Returns the iterations and the seconds.
    fn loop_on_device(&self) -> Result<(u32, f64)> {
        let [rr, next, pq] = self.scalars.each_ref().map(DeviceSlice::address);
        let count = self.count.address();
        let graph = self.driver.graph(|graph| {
            graph.add_while(|body, condition| {
                let args =
                    [rr, next, pq, count, TARGET.to_bits(), MAX_ITERATIONS.into(), condition];
                // SAFETY: the kernel takes these arguments, and uses one element of each.
                let roll = unsafe { Call::new(self.roll_to_condition, ONE_THREAD, &args) };
                self.add_iteration(body, &roll)
            })
        })?;
        self.driver.write(&self.count, &[0])?;
        let mut iterations = self.driver.device.alloc_pinned_slice(1)?;
        timed(|| {
            graph.launch()?;
            // SAFETY: both sides hold one `u32`.
            unsafe { self.driver.read_back(count, &mut iterations) }?;
            Ok(iterations[0])
        })
    }

    fn add_iteration(&self, graph: &GraphBuilder, roll: &Call) -> Result<()> {
        let mut after = Vec::new();
        for phase in &self.phases {
            after =
                phase.iter().map(|call| graph.add_kernel(call, &after)).collect::<Result<_>>()?;
        }
        graph.add_kernel(roll, &after).map(drop)
    }
}
