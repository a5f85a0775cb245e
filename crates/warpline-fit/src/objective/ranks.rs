//! Samples that are shared out among ranks. Each sums its own, and the sums meet in an all-reduce.

use std::ops::Range;

use warpline::access::{Read, Write};
use warpline::{CudaKernel, Data, Kernel, Number, Place, Reduction, Runtime};

use super::{Objective, Shards};
use crate::Result;
use crate::samples::{Inputs, Selection};

static SUM_BUFFERS_ON_GPU: CudaKernel =
    CudaKernel::from_source("sum_buffers", include_str!("sum_buffers.cu"));

type Buffers = (Read<'static, f64>, Write<'static, f64>);

/// On a device, this leaves one buffer to download in place of many.
static SUM_BUFFERS: Kernel<(), Buffers> = Kernel::<(), Buffers>::new("add up")
    .cpu(|(), (shards, sum)| {
        sum.fill(0.0);
        for shard in shards.chunks(sum.len()) {
            sum.iter_mut().zip(shard).for_each(|(sum, value)| *sum += value);
        }
        Ok(())
    })
    .gpu(|(), gpu, (shards, sum)| {
        let (len, count) = (sum.len(), shards.len() / sum.len());
        // SAFETY: the kernel takes these types, and there are `count` buffers of `len`.
        unsafe { gpu.launch(&SUM_BUFFERS_ON_GPU, len, (shards, count, sum, len)) }
    });

/// Where this rank's `len` samples lie among those of all, and how many those are.
pub(super) fn local_range(rt: &Runtime, len: usize) -> Result<(Range<usize>, usize)> {
    let lens = rt.all_gather(len)?;
    let first = lens[..rt.rank()].iter().sum();
    Ok((first..first + len, lens.iter().sum()))
}

/// The sums of all ranks' values, with the same bits on each.
pub(super) fn all_reduce_sum<T: Number>(rt: &Runtime, values: Vec<T>) -> Result<Vec<T>> {
    if rt.ranks() == 1 {
        return Ok(values);
    }
    let values = rt.data(values);
    rt.all_reduce(&values, Reduction::sum())?;
    Ok(values.to_vec()?)
}

impl Objective {
    pub(crate) fn all_reduce_sum<T: Number>(&self, values: Vec<T>) -> Result<Vec<T>> {
        all_reduce_sum(&self.rt, values)
    }

    /// Submits the pass over each rank's share of a batch. `sum` is one buffer, and gets them all.
    pub(super) fn submit_shared_sum(
        &self,
        batch: &Selection,
        inputs: &Inputs,
        (shards, sum): (&Shards, &Data<'static, f64>),
        with_gradient: bool,
    ) -> Result<()> {
        if batch.range.is_empty() {
            let task = self.rt.task(sum.write()).name("no samples").place(Place::Cpu);
            task.cpu(|sum| sum.fill(0.0)).submit()?;
        } else {
            self.submit_sum(batch, inputs, shards, with_gradient)?;
            let task = self.rt.task((shards.all.read(), sum.write())).place(self.place());
            task.kernel(&SUM_BUFFERS, ()).submit()?;
        }
        Ok(self.rt.all_reduce(sum, Reduction::sum())?)
    }
}

#[cfg(test)]
mod nvrtc {
    #[test]
    #[ignore = "needs NVRTC"]
    fn adding_up_compiles() {
        let cubin =
            super::SUM_BUFFERS_ON_GPU.compile((9, 0)).unwrap_or_else(|error| panic!("{error}"));
        assert!(cubin.starts_with(b"\x7fELF"));
    }
}
