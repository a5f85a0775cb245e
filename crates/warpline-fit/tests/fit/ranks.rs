//! Samples that are shared out among ranks, each of which is a thread here.

use warpline::Runtime;
use warpline_fit::{Error, Label, Objective, Optimizer, Problem, Schedule, Training};

use crate::launch::on_ranks;
use crate::sparse::{LOSS, Sparse, label};
use crate::{assert_near, builder, runtime};

const SAMPLES: usize = 6000;
/// The shares are uneven: one is empty, and one has fewer blocks than an epoch has steps.
const CUTS: [usize; 5] = [0, 4001, 4001, 4030, SAMPLES];

/// `program` gets the objective of four ranks, and that of one process. `device` is the even ranks'.
fn beside_one_process(
    device: &'static str,
    is_taped: bool,
    program: fn(&Runtime, &Sparse, [&Objective; 2]),
) {
    on_ranks(4, move |rank| {
        let rt = rank.build(builder([device, "cpu"][rank.number % 2]), false).unwrap();
        let (model, problem) = (Sparse::new(20), Problem::new(LOSS).holdout(0.1, 3));
        let make = |rt: &Runtime, samples| match is_taped {
            true => problem.tape(rt, model.clone(), samples, label).unwrap(),
            false => problem.fold(rt, model.clone(), samples, label).unwrap(),
        };
        let all = model.samples(SAMPLES as u64, false);
        let shared = make(&rt, all[CUTS[rank.number]..CUTS[rank.number + 1]].to_vec());
        program(&rt, &model, [&shared, &make(&runtime("cpu"), all)]);
    });
}

fn assert_same_on_all(rt: &Runtime, weights: &[f64]) {
    for weight in weights {
        assert!(rt.all_gather(*weight).unwrap().iter().all(|other| other == weight));
    }
}

fn gives_what_one_process_does(rt: &Runtime, model: &Sparse, both: [&Objective; 2]) {
    let start = model.parameters.values();
    let [shared, whole] =
        both.map(|it| (it.training_samples(), it.holdout_samples(), it.usage(start).unwrap()));
    assert_eq!(shared, whole);
    let [shared, whole] = both.map(|it| it.gradient(start).unwrap().1);
    assert_near(&shared, &whole, 1e-4);
    let adam = Training::new().optimizer(Optimizer::Adam).batch(usize::MAX).epochs(5);
    for settings in [adam, Training::new().optimizer(Optimizer::Newton).epochs(3)] {
        let [shared, whole] = both.map(|it| {
            let weights = settings.start(it, &model.parameters).unwrap().finish().unwrap();
            ([it.loss(&weights).unwrap(), it.holdout_loss(&weights).unwrap().unwrap()], weights)
        });
        assert_near(&shared.0, &whole.0, 1e-4);
        assert_same_on_all(rt, &shared.1);
    }
}

everywhere! {
    fn folded_shares_give_what_one_process_does(device) {
        beside_one_process(device.to_owned().leak(), false, gives_what_one_process_does);
    }
}

#[test]
fn taped_shares_give_what_one_process_does() {
    beside_one_process("cpu", true, gives_what_one_process_does);
}

#[test]
fn a_step_is_one_all_reduce_and_an_epoch_takes_each_sample_once() {
    beside_one_process("sim:1", false, |rt, model, [shared, _]| {
        let (start, batches) = (model.parameters.values(), Training::new().batch(600).epochs(3));
        let still = batches.optimizer(Optimizer::Adam).rate(1e-30).schedule(Schedule::Constant);
        let mut trainer = still.start(shared, &model.parameters).unwrap();
        (0..2).for_each(|_| _ = trainer.epoch().unwrap());
        let (before, third) = (rt.traffic().all_reduces, trainer.epoch().unwrap().unwrap());
        let steps = shared.training_samples().div_ceil(600 / 16 * 16);
        assert_eq!(rt.traffic().all_reduces - before, steps as u64);
        assert_near(&[third.loss], &[shared.loss(start).unwrap()], 1e-5);
    });
}

#[test]
fn a_bad_label_on_one_rank_ends_them_all_with_its_index() {
    on_ranks(3, |rank| {
        let (rt, model) = (rank.build(builder("cpu"), false).unwrap(), Sparse::new(20));
        let label = |sample: &_| if rank.number == 2 { Label::new(7.0) } else { label(sample) };
        let outcome = Problem::new(LOSS).fold(&rt, model.clone(), model.samples(10, false), label);
        let error = outcome.unwrap_err();
        assert!(error.to_string().contains("sample 20 (from 0) has the target 7"), "{error}");
        assert_eq!(matches!(error, Error::BadLabel { .. }), rank.number == 2);
    });
}
