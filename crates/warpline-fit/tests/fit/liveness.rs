//! Weights of very different effects, and weights without a gradient.

use warpline_fit::{
    Error, Label, Loss, Model, Objective, Optimizer, Parameters, Problem, Training,
};

use crate::formula::formula;
use crate::{assert_near, runtime};

/// On 200 samples from −1 to 1. The model starts at `start`, and zeros after it.
fn fit(
    device: &str,
    model: impl Model<Sample = f64>,
    start: &[f64],
    truth: fn(f64) -> f64,
) -> (Objective, Parameters) {
    let (mut parameters, mut values) = (model.parameters().clone(), [0.0; 8]);
    values[..start.len()].copy_from_slice(start);
    parameters.set_values(&values).unwrap();
    let samples = Vec::from_iter((0..200).map(|at| f64::from(at) / 100.0 - 1.0));
    let label = |&x: &f64| Label::new(truth(x) as f32);
    (Problem::new(Loss::Squared).fold(&runtime(device), model, samples, label).unwrap(), parameters)
}

fn both() -> [Training; 2] {
    [Optimizer::Newton, Optimizer::Adam].map(|it| Training::new().optimizer(it).scaled_rate(0.02))
}

everywhere! {
    fn a_weights_step_is_the_rate_over_its_effect(device) {
        let model = formula!(|w, p, _| w[0] + w[1] * 1000.0 + p[0].mg());
        let (objective, start) = fit(device, model, &[], |_| 50.0);
        let step = |settings: Training| settings.optimizer(Optimizer::Adam).epochs(1).start(&objective, &start)?.finish();
        let scaled = step(Training::new().scaled_rate(0.5)).unwrap();
        assert_near(&[1000.0 * scaled[1], scaled[4]], &[0.5; 2], 1e-6);
        assert_near(&step(Training::new().rate(0.5)).unwrap()[..2], &[0.5; 2], 1e-6);
    }

    fn a_start_without_a_gradient_is_escaped(device) {
        for settings in both() {
            let check = |(objective, start): (Objective, Parameters)| {
                assert_ne!(objective.dead(start.values()).unwrap(), [0; 0]);
                let weights = settings.start(&objective, &start).unwrap().finish().unwrap();
                assert!(objective.loss(&weights).unwrap() < 1e-5, "{settings:?}: {weights:?}");
            };
            check(fit(device, formula!(|w, _, x| w[0] * w[1] * x), &[], |x| 2.0 * x));
            check(fit(device, formula!(|w, _, x| w[2] * w[3] * x), &[], |x| -2.0 * x));
            check(fit(device, formula!(|w, _, x| (w[0] * x).abs()), &[], |x| x.abs()));
            check(fit(device, formula!(|w, _, x| (w[1] + x).max(0.0)), &[0.0, -1.5], |x| x.max(0.0)));
            check(fit(device, formula!(|w, _, x| (w[3] + x).sigmoid()), &[0.0, 0.0, 0.0, 40.0], |x| 1.0 / (1.0 + (-x).exp())));
        }
    }
}

#[test]
fn a_step_that_would_kill_a_weight_is_shortened() {
    let problem = || fit("cpu", formula!(|w, _, x| (w[0] + x).max(0.0)), &[3.0], |x| x.max(0.0));
    let (objective, start) = problem();
    let leaping = Training::new().optimizer(Optimizer::Adam).epochs(1);
    let dead = |settings: Training| {
        objective.dead(&settings.start(&objective, &start).unwrap().finish().unwrap()).unwrap()
    };
    assert_eq!((dead(leaping.rate(10.0)), dead(leaping.scaled_rate(10.0))), (vec![0], vec![]));

    // Left to stop by itself, the textbook's Adam keeps the best weights that are alive.
    assert_eq!(dead(Training::new().optimizer(Optimizer::Adam).rate(10.0)), [0; 0]);
}

#[test]
fn a_weight_that_the_samples_want_dead_does_not_hold_the_others_back() {
    let model = formula!(|w, _, x| (w[0] + x).max(0.0) + w[1] * x + w[2]);
    let (objective, start) = fit("cpu", model, &[-0.5], |x| 3.0 * x - 1.0);
    for settings in both() {
        let weights = settings.start(&objective, &start).unwrap().finish().unwrap();
        assert_eq!(objective.dead(&weights).unwrap(), [0; 0]);
        assert!(objective.loss(&weights).unwrap() < 1e-5, "{settings:?}: {weights:?}");
    }
}

#[test]
fn a_start_that_cannot_be_escaped_is_refused_by_name() {
    let (objective, mut start) = fit("cpu", formula!(|w, _, x| w[0] * w[1] + w[2] * x), &[], |x| x);
    start.freeze("w[0]").unwrap();
    let refused = Training::new().start(&objective, &start).unwrap_err();
    assert!(
        matches!(&refused, Error::DeadWeights { count: 1, first } if first == "w[1]"),
        "{refused}"
    );

    let weights = Training::new().allow_dead(true).start(&objective, &start).unwrap().finish();
    assert_near(&weights.unwrap()[..3], &[0.0, 0.0, 1.0], 1e-4);
    assert!(Training::new().epochs(0).start(&objective, &start).is_ok());
    start.freeze("w[1]").unwrap();
    assert!(Training::new().start(&objective, &start).is_ok());
}

#[test]
fn a_weight_that_could_never_have_a_gradient_is_not_dead_but_is_read() {
    let model = formula!(|w, p, x| w[0].sign() * x + w[1].select(w[2], 1.0) + p[0].mg());
    let taped = Problem::new(Loss::Squared)
        .tape(&runtime("cpu"), model.clone(), vec![0.5], |_| Label::new(0.0));
    let (folded, start) = fit("cpu", model, &[1.0, -1.0], |x| x);
    for objective in [folded, taped.unwrap()] {
        assert_eq!(objective.dead(start.values()).unwrap(), [2]);
        let is_read = objective.is_read(start.values()).unwrap();
        assert_eq!(
            (&is_read[..5], &is_read[6..]),
            (&[true, true, true, false, true][..], &[false; 2][..])
        );
    }
}
