//! Vectors of a warp's elements, which a job changes in a way that the host can repeat exactly.

use std::array;
use std::num::Wrapping;

use warpline::device::DeviceSlice;
use warpline::{Data, Launch, Runtime};

use super::driver::Driver;
use super::make_resident;
use crate::Result;
use crate::measure::timed;

pub const WARP: usize = 32;
pub const ONE_WARP: Launch = Launch::new([1, 1, 1], [WARP as u32, 1, 1]);
/// The same as a baseline's blocks and threads.
pub const ONE_RAW_WARP: (u32, u32) = (1, WARP as u32);

pub type Vector = [Wrapping<u32>; WARP];

/// The sum of `constant` and the weighted vectors.
pub fn combine(terms: &[(u32, Vector)], constant: u32) -> Vector {
    array::from_fn(|i| {
        terms.iter().fold(Wrapping(constant), |sum, (weight, x)| sum + Wrapping(*weight) * x[i])
    })
}

/// A job's vectors, end to end, before and after it.
pub struct Vectors<'a> {
    start: Vec<u32>,
    expected: Vec<u32>,
    driver: &'a Driver,
    /// The baseline's copy.
    memory: DeviceSlice<u32>,
}

impl<'a> Vectors<'a> {
    /// `reference` does the job on the host.
    pub fn new(
        driver: &'a Driver,
        count: usize,
        reference: impl FnOnce(&mut [Vector]),
    ) -> Result<Self> {
        let start: Vec<_> =
            (0..count * WARP).map(|i| (i as u32).wrapping_mul(0x9e37_79b9)).collect();
        let mut values: Vec<_> = start.iter().copied().map(Wrapping).collect();
        reference(values.as_chunks_mut().0);
        let expected = values.into_iter().map(|value| value.0).collect();
        Ok(Self { memory: driver.device.alloc(start.len())?, start, expected, driver })
    }

    /// Gives `job` the vectors as resident data, and checks them afterwards. It returns its seconds.
    pub fn run_ours(
        &self,
        rt: &Runtime,
        job: impl FnOnce(&[Data<'static, u32>]) -> Result<f64>,
    ) -> Result<f64> {
        let data: Vec<_> = self.start.chunks(WARP).map(|values| rt.data(values.to_vec())).collect();
        data.chunks(256).try_for_each(|data| make_resident(rt, data))?;
        let seconds = job(&data)?;
        let result = data.iter().map(Data::to_vec).collect::<warpline::Result<Vec<_>>>()?;
        if result.concat() == self.expected {
            Ok(seconds)
        } else {
            Err("our result is wrong".into())
        }
    }

    /// Where the baseline has this vector.
    pub fn address(&self, vector: usize) -> u64 {
        assert!(vector * WARP < self.start.len());
        self.memory.address() + (vector * size_of::<Vector>()) as u64
    }

    /// Resets the baseline's vectors, times `job` until its stream is idle, and checks them.
    pub fn run_baseline(&self, job: impl FnOnce() -> Result<()>) -> Result<f64> {
        self.driver.write(&self.memory, &self.start)?;
        let ((), seconds) = timed(|| job().and_then(|()| self.driver.synchronize()))?;
        let is_right = self.memory.download(&self.driver.stream)? == self.expected;
        if is_right { Ok(seconds) } else { Err("the baseline's result is wrong".into()) }
    }
}
