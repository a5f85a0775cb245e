//! The held-out gain with its error, and the pull that is chosen by it.

use warpline_fit::{Checkpoint, Gain, Label, Objective, Optimizer, Problem, Training};

use crate::sparse::{LOSS, Sample, Sparse, label};
use crate::{assert_near, runtime};

const HALF: f64 = 0.5;

/// Each sample comes `copies` times in a row, as the positions of a game do.
fn games(model: &Sparse, count: u64, copies: usize) -> Vec<Sample> {
    let samples = model.samples(count, true).into_iter();
    samples.flat_map(|sample| std::iter::repeat_n(sample, copies)).collect()
}

fn folded(device: &str, model: &Sparse, samples: Vec<Sample>) -> Objective {
    Problem::new(LOSS)
        .holdout(HALF, 0)
        .fold(&runtime(device), model.clone(), samples, label)
        .unwrap()
}

fn gain_of_the_truth(objective: &Objective, model: &Sparse) -> Gain {
    objective.holdout_gain(model.parameters.values(), &model.truth()).unwrap().unwrap()
}

fn cautious(optimizer: Optimizer) -> Training {
    Training::new().optimizer(optimizer).scaled_rate(0.02).cautious(true)
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a - b).fold(0.0, f64::hypot)
}

#[test]
fn the_gain_is_the_fall_of_the_held_out_loss_and_its_error_that_of_a_mean() {
    let model = Sparse::new(20);
    let (samples, start, truth) =
        (games(&model, 8000, 1), model.parameters.values(), model.truth());
    let loss = |weights: &[f64], sample: &Sample| {
        LOSS.of(warpline_fit::predict(&model, weights, sample).unwrap(), sample.target)
    };
    let gains = Vec::from_iter(samples.iter().map(|it| loss(start, it) - loss(&truth, it)));
    let mean = gains.iter().sum::<f64>() / 8000.0;
    let deviation = (gains.iter().map(|gain| (gain - mean).powi(2)).sum::<f64>() / 8000.0).sqrt();

    let taped = Problem::new(LOSS).holdout(HALF, 0).tape(
        &runtime("cpu"),
        model.clone(),
        samples.clone(),
        label,
    );
    for objective in [folded("cpu", &model, samples), taped.unwrap()] {
        let gain = gain_of_the_truth(&objective, &model);
        let held = |weights: &[f64]| objective.holdout_loss(weights).unwrap().unwrap();
        assert_near(&[gain.mean], &[held(start) - held(&truth)], 1e-6);
        assert_near(&[gain.error], &[deviation / 4000f64.sqrt()], 0.1);
        assert!(gain.groups == 4000 && gain.is_real());
    }
}

#[test]
fn copies_of_a_sample_are_no_further_evidence() {
    let model = Sparse::new(20);
    let error = |copies| {
        gain_of_the_truth(&folded("cpu", &model, games(&model, 4000, copies)), &model).error
    };
    assert_near(&[error(7), error(50)], &[error(1); 2], 0.12);
}

#[test]
fn a_group_that_is_also_trained_on_is_not_judged() {
    let model = Sparse::new(20);
    let gain = |count, copies| {
        let grouped = |sample: &Sample| Label::new(sample.target).grouped(sample.seed as u32);
        let (problem, samples) = (Problem::new(LOSS).holdout(0.1, 0), games(&model, count, copies));
        let objective = problem.fold(&runtime("cpu"), model.clone(), samples, grouped).unwrap();
        let gain = objective.holdout_gain(model.parameters.values(), &model.truth()).unwrap();
        assert_eq!(gain.is_some(), objective.holdout_loss(&model.truth()).unwrap().is_some());
        gain.map(|gain| (gain.groups, gain.has_enough_groups()))
    };
    // The eight held runs are 1/80 of the samples each.
    assert_eq!(gain(40, 100), None);
    assert_eq!(gain(80, 100), Some((8, false)));
    assert_eq!(gain(800, 10), Some((80, true)));
}

everywhere! {
    fn a_cautious_run_ends_nearer_to_the_truth_than_the_optimum_of_few_samples_is(device) {
        let model = Sparse::new(100);
        let objective = folded(device, &model, games(&model, 6000, 1));
        let optimum = Training::new().optimizer(Optimizer::Newton).epochs(12).start(&objective, &model.parameters);
        let overfitted = distance(&optimum.unwrap().finish().unwrap()[3..], &model.truth()[3..]);
        let unmoved = distance(&model.parameters.values()[3..], &model.truth()[3..]);
        for optimizer in [Optimizer::Newton, Optimizer::Adam] {
            let mut trainer = cautious(optimizer).start(&objective, &model.parameters).unwrap();
            while trainer.epoch().unwrap().is_some() {}
            let off = distance(&trainer.weights().unwrap()[3..], &model.truth()[3..]);
            assert!(off < unmoved && off < 0.7 * overfitted, "{optimizer:?}: {off}, {unmoved}, {overfitted}");
            assert!(trainer.pull().is_some_and(|pull| pull > 1.0 && pull.is_finite()));
        }
    }

    fn a_run_that_is_stopped_in_its_search_goes_on_to_the_same_bits(device) {
        let (model, folder) = (Sparse::new(10), tempfile::tempdir().unwrap());
        let (objective, path) = (folded(device, &model, games(&model, 2000, 1)), folder.path().join("run"));
        for (settings, every) in [(cautious(Optimizer::Newton), 1), (cautious(Optimizer::Adam).batch(64), 23)] {
            let unbroken = settings.start(&objective, &model.parameters).unwrap().finish().unwrap();
            let mut trainer = settings.start(&objective, &model.parameters).unwrap();
            while (0..every).all(|_| trainer.epoch().unwrap().is_some()) {
                trainer.checkpoint().unwrap().save(&path).unwrap();
                trainer = settings.resume(&objective, &model.parameters, Checkpoint::load(&path).unwrap()).unwrap();
            }
            assert!(trainer.pull().is_some());
            assert_eq!(trainer.weights().unwrap(), unbroken);
        }
    }

    fn a_matrix_from_some_of_the_samples_leads_to_the_same_optimum(device) {
        let model = Sparse::new(20);
        let objective = model.folded(&runtime(device), 300_000);
        let settings = Training::new().optimizer(Optimizer::Newton).ridge(1e-12).epochs(8);
        let weights = settings.start(&objective, &model.parameters).unwrap().finish().unwrap();
        assert_near(&weights, &model.truth(), 1e-4);
    }
}

#[test]
fn a_good_start_is_pulled_at_harder_than_one_that_is_said_to_be_rough() {
    let mut model = Sparse::new(100);
    let mut near = model.truth();
    near[3..].iter_mut().for_each(|weight| *weight *= 0.3);
    model.parameters.set_values(&near).unwrap();
    // A stage triples the pull, so at some sizes both errors end within the same one.
    let pulls = [10_000, 40_000, 160_000, 320_000].map(|count| {
        let objective = folded("cpu", &model, games(&model, count, 1));
        [true, false].map(|is_rough| {
            let settings = cautious(Optimizer::Newton).rough_start(is_rough);
            let mut trainer = settings.start(&objective, &model.parameters).unwrap();
            while trainer.epoch().unwrap().is_some() {}
            trainer.pull().unwrap()
        })
    });
    assert!(pulls.iter().all(|[rough, good]| rough <= good), "{pulls:?}");
    assert!(pulls.iter().any(|[rough, good]| rough < good && good.is_finite()), "{pulls:?}");
}

#[test]
fn weights_that_are_right_already_stay_as_they_are() {
    let mut model = Sparse::new(100);
    model.parameters.set_values(&model.truth()).unwrap();
    let objective = folded("cpu", &model, games(&model, 3000, 1));
    for optimizer in [Optimizer::Newton, Optimizer::Adam] {
        let mut trainer = cautious(optimizer).start(&objective, &model.parameters).unwrap();
        while trainer.epoch().unwrap().is_some() {}
        assert_eq!(
            (trainer.weights().unwrap(), trainer.pull()),
            (model.truth(), Some(f64::INFINITY))
        );
    }
}
