//! Diffusion in a cube: a 3-D stencil on slabs with halos, which are spread over all devices.
//!
//! It runs on the GPUs if there are any, and otherwise on the CPU. An argument names the devices.
//!
//! ```sh
//! cargo run --release -p warpline --example diffusion [auto | cpu | cuda | sim]
//! ```

use std::f64::consts::PI;
use std::process::ExitCode;

use warpline::kernel::{Max, View};
use warpline::{Place, Result, Runtime, function, kernel};

/// The faces stay at zero.
const SIDE: usize = 66;
const STEPS: i32 = 100;
const RATE: f64 = 0.125;
const ANGLE: f64 = PI / (SIDE - 1) as f64;

/// The slowest mode, which keeps its shape as it fades.
#[function]
fn mode([z, y, x]: [usize; 3]) -> f64 {
    (ANGLE * z as f64).sin() * (ANGLE * y as f64).sin() * (ANGLE * x as f64).sin()
}

#[kernel]
fn start(at: [usize; 3], u: &mut f64) {
    *u = mode(at);
}

#[kernel]
fn diffuse([z, y, x]: [usize; 3], u: &View<f64, 3>, next: &mut f64) {
    let along_x = u[[z, y, x - 1]] + u[[z, y, x + 1]];
    let along_y = u[[z, y - 1, x]] + u[[z, y + 1, x]];
    let along_z = u[[z - 1, y, x]] + u[[z + 1, y, x]];
    *next = u[[z, y, x]] + RATE * (along_x + along_y + along_z - 6.0 * u[[z, y, x]]);
}

#[kernel]
fn compare(at: [usize; 3], amplitude: f64, u: &View<f64, 3>, error: &mut Max<f64>) {
    error.add((u[at] - amplitude * mode(at)).abs());
}

fn run(device: &str) -> Result<()> {
    let rt = Runtime::builder().devices(device.parse()?).build()?;
    let inside =
        || rt.zeros(SIDE.pow(3))?.reshape([SIDE; 3])?.part([1..SIDE - 1, 1..SIDE - 1, 1..SIDE - 1]);
    let (mut u, mut next) = (inside()?, inside()?);
    rt.for_each(start(&u))?;

    // Between steps, only the halos move from one device to another.
    let mut places = Vec::from_iter((0..rt.devices().len()).map(Place::Device));
    places.extend(places.is_empty().then_some(Place::Cpu));
    for _ in 0..STEPS {
        let slabs = u.slabs(places.len())?.into_iter().zip(next.slabs(places.len())?);
        for ((from, to), &place) in slabs.zip(&places) {
            rt.for_each(diffuse(&from.with_halo(1)?, &to).place(place))?;
        }
        (u, next) = (next, u);
    }

    let (amplitude, error) = ((1.0 - 6.0 * RATE * (1.0 - ANGLE.cos())).powi(STEPS), rt.zeros(1)?);
    rt.for_each(compare(amplitude, &u, &error))?;
    let error = error.to_vec()?[0];
    assert!(error < 1e-12, "the error is {error:e}");
    println!(
        "{STEPS} steps in a cube of side {SIDE} on {places:?} leave {amplitude:.4} of the slowest mode"
    );
    println!("no point is more than {error:.1e} from the exact solution");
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
