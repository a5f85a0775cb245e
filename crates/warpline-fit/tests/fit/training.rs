//! The optimisers.

use warpline_fit::{Label, Loss, Optimizer, Problem, Schedule, Training};

use crate::formula::formula;
use crate::sparse::{LOSS, Sparse, label};
use crate::{assert_near, runtime};

fn adam() -> Training {
    Training::new().optimizer(Optimizer::Adam).rate(0.02)
}

fn newton() -> Training {
    Training::new().optimizer(Optimizer::Newton)
}

everywhere! {
    fn adam_takes_the_textbook_steps(device) {
        let (model, rt) = (Sparse::new(20), runtime(device));
        let (objective, start) = (model.folded(&rt, 3000), model.parameters.values());
        let schedule = Schedule::Stepped { every: 7, factor: 0.5 };
        let settings = adam().batch(usize::MAX).schedule(schedule).ridge(1e-3).weight_decay(0.1).epochs(20);
        let mut trainer = settings.start(&objective, &model.parameters).unwrap();

        let (mut weights, mut moments) = (start.to_vec(), vec![(0.0, 0.0); start.len()]);
        for step in 1..=20 {
            let (loss, gradient) = objective.gradient(&weights).unwrap();
            assert_near(&[trainer.epoch().unwrap().unwrap().loss], &[loss], 1e-6);
            let rate = 0.02 * 0.5f64.powi((step - 1) / 7);
            for (i, (m, v)) in moments.iter_mut().enumerate() {
                let g = gradient[i] + 2e-3 * (weights[i] - start[i]);
                (*m, *v) = (0.9 * *m + 0.1 * g, 0.999 * *v + 0.001 * g * g);
                let (m, v) = (*m / (1.0 - 0.9f64.powi(step)), *v / (1.0 - 0.999f64.powi(step)));
                weights[i] -= rate * (m / (v.sqrt() + 1e-8) + 0.1 * weights[i]);
            }
        }
        assert_eq!(trainer.epoch().unwrap(), None);
        assert_near(&trainer.weights().unwrap(), &weights, 1e-6);
    }

    fn minibatches_find_the_truth(device) {
        let (model, rt) = (Sparse::new(20), runtime(device));
        let schedule = Schedule::Cosine { warmup: 20, steps: 1500, last: 0.0 };
        for objective in [model.folded(&rt, 2000), model.taped(&rt, 2000)] {
            let settings = adam().batch(256).schedule(schedule).epochs(190);
            let weights = settings.start(&objective, &model.parameters).unwrap().finish().unwrap();
            assert_near(&weights, &model.truth(), 2e-3);
        }
    }

    fn an_epoch_sees_each_sample_once(device) {
        let (model, rt) = (Sparse::new(20), runtime(device));
        for objective in [model.folded(&rt, 5003), model.taped(&rt, 5003)] {
            let loss = objective.loss(model.parameters.values()).unwrap();
            let mut trainer = adam().rate(1e-30).batch(300).start(&objective, &model.parameters).unwrap();
            assert_near(&[(); 3].map(|()| trainer.epoch().unwrap().unwrap().loss), &[loss; 3], 1e-12);
        }
    }

    fn gauss_newton_finds_the_truth_in_a_few_steps(device) {
        let (model, rt) = (Sparse::new(20), runtime(device));
        for objective in [model.folded(&rt, 9000), model.taped(&rt, 9000)] {
            let weights = newton().epochs(8).start(&objective, &model.parameters).unwrap().finish();
            assert_near(&weights.unwrap(), &model.truth(), 1e-5);
        }
    }

    fn frozen_and_bounded_weights_keep_to_their_limits(device) {
        let (mut model, rt) = (Sparse::new(10), runtime(device));
        let objective = model.folded(&rt, 600);
        model.parameters.freeze("gate[1]").unwrap();
        model.parameters.bound("terms.eg", -0.1..=0.2).unwrap();
        let results = [adam(), newton()].map(|settings| {
            let weights = settings.start(&objective, &model.parameters).unwrap().finish().unwrap();
            let bounded = Vec::from_iter(weights.iter().copied().skip(4).step_by(2));
            assert_eq!(weights[1], 0.5);
            assert!(bounded.iter().all(|weight| (-0.1..=0.2).contains(weight)));
            assert!(bounded.contains(&-0.1) && bounded.contains(&0.2), "{bounded:?}");
            objective.loss(&weights).unwrap()
        });
        assert_near(&results[..1], &results[1..], 1e-4);
    }

    fn the_ridge_pulls_toward_the_start(device) {
        let (model, rt) = (formula!(|w, _, _| w[0]), runtime(device));
        let parameters = model.0.clone();
        let objective = Problem::new(Loss::Squared).fold(&rt, model, vec![0.0], |_| Label::new(2.75)).unwrap();
        for settings in [adam(), newton()] {
            let weights = settings.ridge(3.0).start(&objective, &parameters).unwrap().finish().unwrap();
            assert_near(&weights[..1], &[1.25], 1e-3);
            assert_eq!(weights[1..], parameters.values()[1..]);
        }
    }

    fn the_same_seed_gives_the_same_bits(device) {
        let model = Sparse::new(200);
        let run = |settings: Training| {
            let objective = model.folded(&runtime(device), 30_000);
            settings.epochs(2).start(&objective, &model.parameters).unwrap().finish().unwrap()
        };
        let minibatches = adam().batch(5000);
        assert_eq!(run(minibatches.seed(1)), run(minibatches.seed(1)));
        assert_ne!(run(minibatches.seed(1)), run(minibatches.seed(2)));
        assert_eq!(run(newton()), run(newton()));
    }
}

#[test]
fn a_run_stops_by_itself_and_keeps_the_weights_that_were_best_when_held_out() {
    let (model, rt) = (Sparse::new(60), runtime("cpu"));
    let problem = Problem::new(LOSS).holdout(0.5, 0);
    let objective = problem.fold(&rt, model.clone(), model.samples(6000, true), label).unwrap();
    assert_eq!(objective.training_samples() + objective.holdout_samples(), 6000);
    for settings in [adam().rate(1e-3).batch(64), newton()] {
        let mut trainer = settings.start(&objective, &model.parameters).unwrap();
        let mut losses = Vec::from_iter(objective.holdout_loss(model.parameters.values()).unwrap());
        while let Some(progress) = trainer.epoch().unwrap() {
            losses.extend(progress.holdout_loss);
        }
        let best = losses.iter().copied().fold(f64::INFINITY, f64::min);
        assert!(losses.len() < 30 && losses[losses.len() - 1] > best, "{losses:?}");
        assert_eq!(objective.holdout_loss(&trainer.weights().unwrap()).unwrap(), Some(best));
    }
}

#[test]
fn auto_takes_gauss_newton_unless_its_matrix_is_too_large() {
    let chosen = [20, 5000].map(|entries| {
        let model = Sparse::new(entries);
        let objective = model.folded(&runtime("cpu"), 3000);
        Training::new().start(&objective, &model.parameters).unwrap().optimizer()
    });
    assert_eq!(chosen, [Optimizer::Newton, Optimizer::Adam]);
}

#[test]
fn gauss_newton_backs_away_from_where_the_model_is_undefined() {
    let model = formula!(|w, _, _| w[0].ln());
    let parameters = model.0.clone();
    let objective =
        Problem::new(Loss::Squared).fold(&runtime("cpu"), model, vec![0.0], |_| Label::new(-5.0));
    let weights = newton().start(&objective.unwrap(), &parameters).unwrap().finish().unwrap();
    assert_near(&weights[..1], &[(-5f64).exp()], 1e-5);
}

#[test]
fn a_batch_of_as_many_as_there_are_samples_is_one_step() {
    let model = Sparse::new(20);
    let objective = model.folded(&runtime("cpu"), 3001);
    let run = |batch| adam().batch(batch).epochs(2).start(&objective, &model.parameters)?.finish();
    assert_eq!(run(objective.training_samples()).unwrap(), run(usize::MAX).unwrap());
}
