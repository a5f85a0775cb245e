//! Jobs of many small GPU tasks, each against the same kernels run by hand through the [`driver`].

pub mod conjugate_gradient;
pub mod driver;
pub mod irregular;
pub mod regular;
pub mod round_trip;
mod vectors;
pub mod wavefront;

use bytemuck::Pod;
use warpline::{Data, Runtime};

use crate::Result;

/// Brings data to the device by one task. The baselines' data is there before the clock starts too.
fn make_resident<T: Pod>(rt: &Runtime, data: &[Data<'_, T>]) -> Result<()> {
    rt.task(data.iter().map(Data::read).collect::<Vec<_>>()).gpu(|_, _| Ok(())).submit()?;
    Ok(rt.wait()?)
}
