//! Sums values that are spread over the ranks.
//!
//! ```sh
//! cargo build --release -p warpline-mpi --features mpi --example sum
//! mpirun -np 2 target/release/examples/sum
//! ```

use warpline::{Reduction, Runtime};
use warpline_mpi::Mpi;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mpi = Mpi::init()?; // or Mpi::over(&communicator)
    let rt = mpi.runtime(Runtime::builder())?;

    let total = rt.zeros_on::<f64>(0, 1)?; // rank 0 owns it
    for piece in 0..64 {
        // Only the owner makes the values, and the task runs there.
        let values = rt.data_on(piece % rt.ranks(), 1000, || vec![1.0; 1000])?;
        rt.task((values.read(), total.reduce(Reduction::sum())))
            .cpu(|(values, total)| total[0] += values.iter().sum::<f64>())
            .submit()?;
    }
    assert_eq!(total.to_vec()?, [64_000.0]); // on every rank
    rt.barrier()?; // fails if any rank has failed
    Ok(())
}
