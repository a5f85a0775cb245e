//! Positions whose labels come from a known evaluation, and tuning on them.

use std::ops::ControlFlow;

use cozy_chess::Board;
use warpline::Runtime;
use warpline_chess::{Fit, Position, Psqt, TuneOutcome, Tuned, Tuning};
use warpline_fit::{Model, predict};

/// The results are drawn with this K from [`Psqt`]'s defaults, which also give the scores.
pub const TRUE_K: f64 = 1.5;

pub fn lines(count: usize, seed: u64) -> Vec<String> {
    let (mut random, mut board) = (fastrand::Rng::with_seed(seed), Board::default());
    let (model, mut lines) = (Psqt::new(), Vec::new());
    while lines.len() < count {
        let mut moves = Vec::new();
        board.generate_moves(|more| {
            moves.extend(more);
            false
        });
        match random.choice(moves).filter(|_| board.fullmove_number() < 90) {
            Some(chosen) => board.play(chosen),
            None => board = Board::default(),
        }
        if random.u8(..4) == 0 {
            let score = evaluate(&model, &position(&format!("{board} [0.5]"))).round();
            let is_won = random.f64() < 1.0 / (1.0 + (-TRUE_K * score / 400.0).exp());
            lines.push(format!("{board} | {score} | {}.0", u8::from(is_won)));
        }
    }
    lines
}

pub fn positions(count: usize, seed: u64) -> Vec<Position> {
    lines(count, seed).iter().map(|line| position(line)).collect()
}

pub fn without_scores(positions: &[Position]) -> Vec<Position> {
    positions.iter().map(|at| position(&format!("{} [{:.1}]", at.fen(), at.result()))).collect()
}

pub fn position(line: &str) -> Position {
    line.parse().unwrap()
}

/// At its default weights.
pub fn evaluate(model: &impl Model<Sample = Position>, position: &Position) -> f64 {
    predict(model, model.parameters().values(), position).unwrap()
}

/// The defaults, each moved by up to 10.
pub fn shaken(model: &impl Model) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(9);
    model.parameters().values().iter().map(|value| value + 20.0 * random.f64() - 10.0).collect()
}

pub fn runtime(device: &str, threads: usize) -> Runtime {
    Runtime::builder().devices(device.parse().unwrap()).threads(threads).build().unwrap()
}

/// With the true K, and nothing held out.
pub fn plain() -> Tuning {
    Tuning::new().k(TRUE_K).holdout(0.0)
}

/// From the default weights, on two threads.
pub fn fold(tuning: &Tuning, model: impl Model<Sample = Position>, positions: &[Position]) -> Fit {
    let start = model.parameters().clone();
    tuning.fold(&runtime("cpu", 2), model, start, positions.into()).unwrap()
}

pub fn finish(fit: &Fit) -> Tuned {
    tuned(fit.run(None, None, |_| ControlFlow::Continue(())).unwrap())
}

pub fn tuned(outcome: TuneOutcome) -> Tuned {
    let TuneOutcome::Tuned(tuned) = outcome else { panic!("the run was stopped") };
    tuned
}
