//! Tuning chess evaluations on real positions, which are repeated to size.

pub mod engine;
mod plain;

use std::cell::Cell;
use std::io::Write;
use std::path::Path;

use rayon::{ThreadPool, ThreadPoolBuilder};
use warpline::{Devices, Runtime};
use warpline_chess::{Position, Psqt, Reader};
use warpline_fit::{Label, Loss, Model, Objective, Optimizer, Parameters, Problem, Schedule};
use warpline_fit::{Trainer, Training};

use crate::measure::{Measurement, compare, compare_pairs, timed};
use crate::{Result, Settings};

const SCALE: f64 = 2.5 / 400.0;
const LOSS: Loss = Loss::SquaredSigmoid { scale: SCALE };
const MILLION: usize = 1_024_000;
const GPU_POSITIONS: usize = 16_384_000;
/// Just above the optimum of `psqt` on the file that the manual names.
const NEAR_THE_OPTIMUM: f64 = 0.082875;

pub trait Evaluation: Model<Sample = Position> + Default {}

impl<T: Model<Sample = Position> + Default> Evaluation for T {}

fn label(position: &Position) -> Label {
    Label::new(position.result())
}

fn adam() -> Training {
    Training::new()
        .optimizer(Optimizer::Adam)
        .rate(1.0)
        .schedule(Schedule::Constant)
        .epochs(u64::MAX)
}

fn cpu_runtime(threads: usize) -> Result<Runtime> {
    Ok(Runtime::builder().devices(Devices::Cpu).threads(threads).build()?)
}

fn pool(threads: usize) -> Result<ThreadPool> {
    Ok(ThreadPoolBuilder::new().num_threads(threads).build()?)
}

fn file(with: Settings) -> Result<&'static Path> {
    Ok(with.positions.ok_or("this case needs --positions")?)
}

fn read(rt: &Runtime, with: Settings) -> Result<Vec<Position>> {
    Ok(Reader::new().read(rt, &[file(with)?])?.positions)
}

fn repeated(rt: &Runtime, with: Settings, count: usize) -> Result<Vec<Position>> {
    Ok(read(rt, with)?.into_iter().cycle().take(count).collect())
}

fn fold<T: Evaluation>(rt: &Runtime, positions: Vec<Position>) -> Result<Objective> {
    Ok(Problem::new(LOSS).fold(rt, T::default(), positions, label)?)
}

fn zeros(model: &impl Model) -> Result<Parameters> {
    let mut parameters = model.parameters().clone();
    parameters.set_values(&vec![0.0; parameters.len()])?;
    Ok(parameters)
}

/// The seconds of an epoch. Its loss is left in `loss`.
fn epoch(trainer: &mut Trainer<'_>, loss: &Cell<f64>) -> Result<f64> {
    let (progress, seconds) = timed(|| Ok(trainer.epoch()?))?;
    loss.set(progress.ok_or("the run has ended")?.loss);
    Ok(seconds)
}

fn check_losses([ours, theirs]: [Cell<f64>; 2], tolerance: f64) -> Result<()> {
    let (ours, theirs) = (ours.get(), theirs.get());
    let agree = (ours - theirs).abs() <= tolerance * theirs;
    if agree {
        Ok(())
    } else {
        Err(format!("the loss is {ours}, and the baseline's is {theirs}").into())
    }
}

fn median_of_three(mut run: impl FnMut() -> Result<f64>) -> Result<f64> {
    let mut seconds = [run()?, run()?, run()?];
    seconds.sort_by(f64::total_cmp);
    Ok(seconds[1])
}

/// The further figures of a CPU case: its rate, an epoch of minibatches, and loading from text.
fn extras<T: Evaluation>(
    rt: &Runtime,
    with: Settings,
    objective: &Objective,
    seconds: f64,
) -> Result<Vec<(&'static str, f64)>> {
    let mut minibatches = adam().start(objective, T::default().parameters())?;
    let minibatch_seconds = median_of_three(|| epoch(&mut minibatches, &Cell::default()))?;

    let (text, copies) = (std::fs::read(file(with)?)?, MILLION.div_ceil(read(rt, with)?.len()));
    let mut large = tempfile::NamedTempFile::new()?;
    (0..copies).try_for_each(|_| large.write_all(&[&text[..], b"\n"].concat()))?;
    let load_seconds = median_of_three(|| {
        let (objective, seconds) =
            timed(|| fold::<T>(rt, Reader::new().read(rt, &[large.path()])?.positions))?;
        Ok(seconds * 1e6 / objective.training_samples() as f64)
    })?;
    Ok(vec![
        ("positions_per_second", MILLION as f64 / seconds),
        ("minibatch_seconds", minibatch_seconds),
        ("load_seconds_per_million", load_seconds),
    ])
}

pub fn psqt(with: Settings) -> Result<Measurement> {
    let (rt, pool) = (cpu_runtime(with.threads)?, pool(with.threads)?);
    let positions = repeated(&rt, with, MILLION)?;
    let (lists, objective) = (plain::Lists::new(&positions), fold::<Psqt>(&rt, positions)?);
    let mut ours = adam().batch(usize::MAX).start(&objective, &zeros(&Psqt::default())?)?;
    let (mut theirs, losses) = (lists.start(&pool), <[Cell<f64>; 2]>::default());
    let baseline = || {
        let (loss, seconds) = timed(|| Ok(theirs.epoch()))?;
        losses[1].set(loss);
        Ok(seconds)
    };
    let measured = compare_pairs(&rt, with.effort, || epoch(&mut ours, &losses[0]), baseline)?;
    check_losses(losses, 1e-6)?;
    Ok(Measurement { extra: extras::<Psqt>(&rt, with, &objective, measured.seconds)?, ..measured })
}

pub fn against_tape<T: Evaluation>(with: Settings) -> Result<Measurement> {
    let (rt, model) = (cpu_runtime(with.threads)?, T::default());
    let positions = repeated(&rt, with, MILLION)?;
    let taped = Problem::new(LOSS).tape(&rt, T::default(), positions.clone(), label)?;
    let folded = fold::<T>(&rt, positions)?;
    let start = |objective| adam().batch(usize::MAX).start(objective, model.parameters());
    let (mut ours, mut theirs, losses) =
        (start(&folded)?, start(&taped)?, <[Cell<f64>; 2]>::default());
    let measured = compare_pairs(
        &rt,
        with.effort,
        || epoch(&mut ours, &losses[0]),
        || epoch(&mut theirs, &losses[1]),
    )?;
    check_losses(losses, 1e-5)?;
    let mut extra = extras::<T>(&rt, with, &folded, measured.seconds)?;
    extra.push(("baseline_positions_per_second", MILLION as f64 / measured.baseline_seconds));
    Ok(Measurement { extra, ..measured })
}

/// Our time includes the folding, and the baseline's leaves out making its lists.
pub fn optimum(with: Settings) -> Result<Measurement> {
    let (rt, pool) = (cpu_runtime(with.threads)?, pool(with.threads)?);
    let (positions, start) = (read(&rt, with)?, zeros(&Psqt::default())?);
    let (lists, their_loss, steps) = (plain::Lists::new(&positions), Cell::new(0.0), Cell::new(0));
    let ours = || {
        let objective = fold::<Psqt>(&rt, positions.clone())?;
        let mut trainer = Training::new().start(&objective, &start)?;
        while trainer.epoch()?.ok_or("the loss stays above its goal on this file")?.loss
            >= NEAR_THE_OPTIMUM
        {}
        steps.set(trainer.epochs());
        Ok(())
    };
    let theirs = || {
        let mut run = lists.start(&pool);
        (0..5000).for_each(|_| their_loss.set(run.epoch()));
        Ok(())
    };
    let effort = with.effort.at_most(3);
    let measured = compare_pairs(&rt, effort, || Ok(timed(ours)?.1), || Ok(timed(theirs)?.1))?;
    let extra = vec![("epochs", steps.get() as f64), ("baseline_loss", their_loss.get())];
    check_losses([Cell::new(NEAR_THE_OPTIMUM), their_loss], 1e-2)?;
    Ok(Measurement { extra, ..measured })
}

pub fn on_gpu<T: Evaluation>(with: Settings) -> Result<Measurement> {
    let (gpu, cpu) = (with.gpu_runtime()?, Runtime::builder().devices(Devices::Cpu).build()?);
    let (positions, model) = (repeated(&cpu, with, GPU_POSITIONS)?, T::default());
    let (on_cpu, on_gpu) = (fold::<T>(&cpu, positions.clone())?, fold::<T>(&gpu, positions)?);
    let start = |objective| adam().batch(16_384).start(objective, model.parameters());
    let (mut ours, mut theirs, losses) =
        (start(&on_gpu)?, start(&on_cpu)?, <[Cell<f64>; 2]>::default());
    let measured = compare(
        &gpu,
        with.effort,
        || epoch(&mut ours, &losses[0]),
        || epoch(&mut theirs, &losses[1]),
    )?;
    check_losses(losses, 1e-3)?;
    Ok(Measurement {
        extra: vec![("positions_per_second", GPU_POSITIONS as f64 / measured.seconds)],
        ..measured
    })
}
