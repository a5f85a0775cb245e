//! CPU tasks: what one costs, how short one may be, and whole programs of them.

pub mod conjugate_gradient;
pub mod empty;
mod graph;
pub mod parts;
pub mod sort;
pub mod stencil;

use warpline::{Data, Devices, Runtime};

pub use graph::Graph;

use crate::Result;

/// About how many tasks a case runs.
const TASKS: usize = 1_000_000;

fn runtime(threads: usize) -> Result<Runtime> {
    Ok(Runtime::builder().devices(Devices::Cpu).threads(threads).build()?)
}

/// A datum for each value, which is its first element. The rest keeps values a cache line apart.
fn data_of(rt: &Runtime, values: &[u64]) -> Vec<Data<'static, u64>> {
    values.iter().map(|&value| rt.data(vec![value; 16])).collect()
}

fn check_values(data: &[Data<'_, u64>], expected: &[u64]) -> Result<()> {
    for (index, (datum, &expected)) in data.iter().zip(expected).enumerate() {
        let found = datum.to_vec()?[0];
        if found != expected {
            return Err(format!("datum {index} is {found}, and should be {expected}").into());
        }
    }
    Ok(())
}
