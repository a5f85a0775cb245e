//! Whole runs: their defaults, their seeds and their checkpoints.

use std::ops::ControlFlow;

use warpline_chess::{Classic, Psqt, TuneOutcome, Tuning};
use warpline_fit::{Checkpoint, Model, Optimizer, Schedule};

use crate::games::{finish, fold, plain, positions, runtime, tuned};

fn in_batches(seed: u64) -> Tuning {
    Tuning::new().batch(256).epochs(6).seed(seed)
}

#[test]
fn classic_learns_from_zero_with_no_settings() {
    let mut start = Classic::new().parameters().clone();
    start.set_values(&vec![0.0; start.len()]).unwrap();
    let danger = start.find("danger_attacks").unwrap();
    let fit = Tuning::default().fold(&runtime("cpu", 2), Classic::new(), start, positions(5000, 1));
    let fit = fit.unwrap();
    let tuned = finish(&fit);
    assert!((400..600).contains(&fit.objective().holdout_samples()));
    assert!(
        tuned.after.holdout.unwrap() < 0.85 * tuned.before.holdout.unwrap(),
        "{:?}",
        tuned.after
    );
    assert!((tuned.rounded.training - tuned.after.training).abs() < 1e-3);
    assert!(tuned.rounded != tuned.after && danger.iter().all(|&at| tuned.weights[at] != 0.0));
}

#[test]
fn the_default_ridge_follows_the_positions_the_unit_and_the_start() {
    let ridge = |k, count, start: f64| {
        let mut parameters = Psqt::new().parameters().clone();
        parameters.set_values(&vec![start; parameters.len()]).unwrap();
        let tuning = plain().k(k);
        tuning
            .fold(&runtime("cpu", 1), Psqt::new(), parameters, positions(count, 1))
            .unwrap()
            .ridge()
    };
    let ridges =
        [ridge(2.5, 100, 1.0), ridge(2.5, 50, 1.0), ridge(5.0, 100, 1.0), ridge(2.5, 100, 0.0)];
    assert_eq!(ridges.map(|ridge| (ridge * 1e7).round()), [10.0, 20.0, 40.0, 2.0]);
}

#[test]
fn the_same_seed_gives_the_same_bits() {
    let positions = positions(3000, 2);
    let tune = |seed| finish(&fold(&in_batches(seed), Classic::new(), &positions));
    assert_eq!(tune(1), tune(1));
    assert_ne!(tune(1).weights, tune(2).weights);
}

#[test]
fn a_resumed_run_equals_an_unbroken_one() {
    let (positions, folder) = (positions(2000, 3), tempfile::tempdir().unwrap());
    let path = folder.path().join("run");
    for tuning in [in_batches(5), Tuning::new().optimizer(Optimizer::Newton)] {
        let fit = || fold(&tuning, Psqt::new(), &positions);
        let stopped = fit().run(None, None, |_| ControlFlow::Break(())).unwrap();
        let TuneOutcome::Stopped(checkpoint) = stopped else { panic!("it did not stop") };
        checkpoint.save(&path).unwrap();
        let resume = Checkpoint::load(&path).ok();
        let resumed = tuned(fit().run(resume, Some(&path), |_| ControlFlow::Continue(())).unwrap());
        assert_eq!(resumed, finish(&fit()));
        assert!(resumed.epochs > 1 && Checkpoint::load(&path).unwrap().epochs() == resumed.epochs);
    }
}

#[test]
fn a_rate_means_adam_and_a_schedule_counts_epochs() {
    let positions = positions(1024, 4);
    let tune = |epochs, schedule| {
        let (rate, batch) = (Some(1.0), Some(256));
        let tuning = plain().rate(rate).batch(batch).epochs(epochs).schedule(schedule);
        finish(&fold(&tuning, Psqt::new(), &positions))
    };
    let (two, halted) = (tune(2, None), tune(5, Some(Schedule::Stepped { every: 2, factor: 0.0 })));
    assert_eq!((two.optimizer, two.epochs, two.weights), (Optimizer::Adam, 2, halted.weights));
}
