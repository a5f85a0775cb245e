//! Heat spreading over a plate from one hot edge: a stencil over tiles, recorded once and replayed.
//!
//! It runs on a GPU if there is one, and otherwise on the CPU. An argument names the device.
//!
//! ```sh
//! cargo run --release -p warpline --example heat [auto | cpu | cuda | sim]
//! ```

use std::process::ExitCode;

use warpline::{CudaKernel, Recorder, Region, Result, Runtime};

const TILE: usize = 32;
/// Four tiles, and an edge at either end that keeps its temperature.
const SIDE: usize = 4 * TILE + 2;
const STEPS: usize = 500;
const HOT: f32 = 100.0;

static LIGHT: CudaKernel = CudaKernel::from_source("light", include_str!("heat.cu"));
static SPREAD: CudaKernel = CudaKernel::from_source("spread", include_str!("heat.cu"));

type Plate = Region<'static, f32>;

/// A cold plate with a hot first column. It is made where it will be used, so it needs no upload.
fn new_plate(rt: &Runtime) -> Result<Plate> {
    let plate = rt.zeros_region(SIDE, SIDE)?;
    rt.task(plate.write())
        .name("light")
        .cpu(|mut plate| {
            plate.columns_mut().for_each(|column| column.fill(0.0));
            plate.col_mut(0).fill(HOT);
        })
        // SAFETY: the kernel takes these types, and writes a region of this side and pitch.
        .gpu(|gpu, plate| unsafe {
            gpu.launch(&LIGHT, SIDE * SIDE, (&plate, plate.pitch(), SIDE, HOT))
        })
        .submit()?;
    Ok(plate)
}

/// One step in time, as a task for each tile. A task reads one point beyond its tile on every side,
/// which is all that the runtime needs to order it after its neighbours' last step.
fn step(recorder: &Recorder<'_>, now: &Plate, next: &Plate) -> Result<()> {
    for left in (1..SIDE - 1).step_by(TILE) {
        for top in (1..SIDE - 1).step_by(TILE) {
            let around = now.part(top - 1..top + TILE + 1, left - 1..left + TILE + 1)?;
            let tile = next.part(top..top + TILE, left..left + TILE)?;
            recorder
                .task((around.read(), tile.write()))
                .name("spread")
                .cpu(|(around, mut tile)| {
                    for col in 0..TILE {
                        for row in 0..TILE {
                            tile[(row, col)] = mean_around(row + 1, col + 1, |at| around[at]);
                        }
                    }
                })
                // SAFETY: the kernel takes these types, and keeps within the two regions.
                .gpu(|gpu, (around, tile)| unsafe {
                    let args = (around, around.pitch(), &tile, tile.pitch(), TILE);
                    gpu.launch(&SPREAD, TILE * TILE, args)
                })
                .submit()?;
        }
    }
    Ok(())
}

fn mean_around(row: usize, col: usize, at: impl Fn((usize, usize)) -> f32) -> f32 {
    0.25 * (at((row - 1, col)) + at((row + 1, col)) + at((row, col - 1)) + at((row, col + 1)))
}

/// The same steps with no runtime.
fn plain_loop() -> Vec<f32> {
    let mut now = vec![0.0; SIDE * SIDE];
    now[..SIDE].fill(HOT);
    let mut next = now.clone();
    for _ in 0..STEPS {
        for col in 1..SIDE - 1 {
            for row in 1..SIDE - 1 {
                next[col * SIDE + row] = mean_around(row, col, |(row, col)| now[col * SIDE + row]);
            }
        }
        (now, next) = (next, now);
    }
    now
}

fn run(device: &str) -> Result<()> {
    let rt = Runtime::builder().devices(device.parse()?).build()?;
    let (plate, spare) = (new_plate(&rt)?, new_plate(&rt)?);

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

    let is_right = |(found, expected): (&f32, f32)| (found - expected).abs() < 1e-3;
    assert!(result.iter().zip(plain_loop()).all(is_right), "the plain loop has another result");

    let place = rt.devices().first().map_or("the CPU".into(), |device| device.id().to_string());
    println!("{STEPS} steps of a {SIDE} x {SIDE} plate on {place} agree with a plain loop");
    let inwards = [0, 5, 10, 20, 40].map(|col| result[col * SIDE + SIDE / 2]);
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
