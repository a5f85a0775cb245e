//! Heat spreading over a plate from one hot edge: a stencil over tiles, recorded once and replayed.
//!
//! It runs on a GPU if there is one, and otherwise on the CPU. An argument names the device.
//!
//! ```sh
//! cargo run --release -p warpline --example heat [auto | cpu | cuda | sim]
//! ```

use std::process::ExitCode;

use warpline::kernel::View;
use warpline::{Array, Recorder, Result, Runtime, kernel};

const TILE: usize = 32;
/// Four tiles, and an edge at either end that keeps its temperature.
const SIDE: usize = 4 * TILE + 2;
const STEPS: usize = 500;
const HOT: f32 = 100.0;

type Plate = Array<'static, f32, 2>;

#[kernel]
fn light([y, _]: [usize; 2], plate: &mut f32) {
    *plate = if y == 0 { HOT } else { 0.0 };
}

#[kernel]
fn spread([y, x]: [usize; 2], now: &View<f32, 2>, next: &mut f32) {
    *next = 0.25 * (now[[y, x - 1]] + now[[y, x + 1]] + now[[y - 1, x]] + now[[y + 1, x]]);
}

/// One step in time, as a task for each tile. A task reads one point beyond its tile on every side,
/// which is all that the runtime needs to order it after its neighbours' last step.
fn step(recorder: &Recorder<'_>, now: &Plate, next: &Plate) -> Result<()> {
    for top in (1..SIDE - 1).step_by(TILE) {
        for left in (1..SIDE - 1).step_by(TILE) {
            let tile = |plate: &Plate| plate.part([top..top + TILE, left..left + TILE]);
            recorder.for_each(spread(&tile(now)?.with_halo(1)?, &tile(next)?))?;
        }
    }
    Ok(())
}

/// The same steps with no runtime.
fn plain_loop() -> Vec<f32> {
    let mut now = vec![0.0; SIDE * SIDE];
    now[..SIDE].fill(HOT);
    let mut next = now.clone();
    for _ in 0..STEPS {
        for at in (1..SIDE - 1).flat_map(|y| y * SIDE + 1..(y + 1) * SIDE - 1) {
            next[at] = 0.25 * (now[at - 1] + now[at + 1] + now[at - SIDE] + now[at + SIDE]);
        }
        (now, next) = (next, now);
    }
    now
}

fn run(device: &str) -> Result<()> {
    let rt = Runtime::builder().devices(device.parse()?).build()?;
    // A region can be cut along both axes. It is filled where it will be used, so it needs no upload.
    let new_plate = || rt.zeros_region(SIDE, SIDE).map(|region| region.transposed());
    let (plate, spare) = (new_plate()?, new_plate()?);
    rt.for_each(light(&plate))?;
    rt.for_each(light(&spare))?;

    // Nothing runs yet. Two steps bring the result back to the plate that they started from.
    let two_steps = rt.record(|recorder| {
        step(recorder, &plate, &spare)?;
        step(recorder, &spare, &plate)
    })?;
    // On a GPU, each replay is a single launch of a CUDA graph.
    for _ in 0..STEPS / 2 {
        two_steps.replay();
    }
    let result = plate.to_vec()?;
    assert!(result == plain_loop(), "the plain loop has another result");

    let place = rt.devices().first().map_or("the CPU".into(), |device| device.id().to_string());
    println!("{STEPS} steps of a {SIDE} x {SIDE} plate on {place} give the bits of a plain loop");
    let inwards = [0, 5, 10, 20, 40].map(|y| result[y * SIDE + SIDE / 2]);
    println!("0, 5, 10, 20 and 40 points from the hot edge, it is {inwards:.1?} degrees");
    println!("{} tasks, {} launches", rt.stats().tasks, rt.stats().launches);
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
