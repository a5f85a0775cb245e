//! A CUDA kernel of your own, with its twin for the CPU: heat flowing round a ring.
//!
//! It runs on a GPU if there is one, and otherwise on the CPU. An argument names the device.
//!
//! ```sh
//! cargo run --release -p warpline --example custom_kernel [auto | cpu | cuda | sim]
//! ```

use std::f64::consts::TAU;
use std::process::ExitCode;

use warpline::{CudaKernel, Runtime};

/// Compiled on its first launch, and cached on disk.
static DIFFUSE: CudaKernel = CudaKernel::from_source("diffuse", include_str!("custom_kernel.cu"));

fn diffuse(now: &[f64], next: &mut [f64], rate: f64) {
    let n = now.len();
    for i in 0..n {
        next[i] = now[i] + rate * (now[(i + n - 1) % n] - 2.0 * now[i] + now[(i + 1) % n]);
    }
}

fn run(device: &str) -> warpline::Result<()> {
    let rt = Runtime::builder().devices(device.parse()?).build()?;
    let (n, steps, rate) = (10_000, 1000, 0.25);
    let angle = TAU * 100.0 / n as f64;
    let wave: Vec<f64> = (0..n).map(|i| (angle * i as f64).cos()).collect();

    // The wave is uploaded once. After that, both vectors stay on the device.
    let (mut now, mut next) = (rt.data(wave.clone()), rt.zeros::<f64>(n)?);
    for _ in 0..steps {
        rt.task((now.read(), next.write()))
            .name("diffuse")
            .cpu(move |(now, next)| diffuse(now, next, rate))
            // SAFETY: the kernel takes these types, reads `n` elements and writes `n`.
            .gpu(move |gpu, (now, next)| unsafe { gpu.launch(&DIFFUSE, n, (now, next, rate, n)) })
            .submit()?;
        (now, next) = (next, now);
    }
    let result = now.to_vec()?;

    // A wave keeps its shape, and fades by a known factor in each step.
    let fade = (1.0 - 2.0 * rate * (1.0 - angle.cos())).powi(steps);
    let is_right = |(found, start): (&f64, &f64)| (found - fade * start).abs() < 1e-9;
    assert!(result.iter().zip(&wave).all(is_right), "the result is not the exact solution");

    let place = rt.devices().first().map_or("the CPU".into(), |device| device.id().to_string());
    println!(
        "after {steps} steps on {place} the peak is {:.6}, and should be {fade:.6}",
        result[0]
    );
    println!("{} launches, {} copies", rt.stats().launches, rt.stats().copies);
    Ok(())
}

fn main() -> ExitCode {
    let device = std::env::args().nth(1).unwrap_or("auto".into());
    if let Err(error) = run(&device) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
