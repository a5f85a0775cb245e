//! The weights that a tune warns of.

use warpline_chess::{Classic, Psqt};
use warpline_fit::{Model, Optimizer};

use crate::games::{finish, fold, plain, position, positions, runtime};

#[test]
fn a_weight_seen_in_three_wins_is_reported_and_does_not_run_away() {
    const NAME: &str = "squares[5][56].eg";
    let mut positions = positions(1500, 8);
    positions.retain(|at| !at.fen().starts_with('K') && !at.fen().contains("/k"));
    positions.extend([position("K7/8/8/8/8/8/8/4k3 w - - 0 1 [1.0]"); 3]);
    let moved = |optimizer, ridge| {
        let epochs = (optimizer == Optimizer::Adam).then_some(1000);
        let tuning = plain().optimizer(optimizer).ridge(ridge).epochs(epochs).k(2.5);
        let tuned = finish(&fold(&tuning, Psqt::new(), &positions));
        let rare = tuned.rare.iter().find(|rare| rare.name == NAME).unwrap();
        assert!(rare.positions == 3 && tuned.unseen >= 32 && tuned.saturated.is_empty());
        rare.value - rare.start
    };
    for optimizer in [Optimizer::Newton, Optimizer::Adam] {
        let held = moved(optimizer, None);
        assert!((5.0..60.0).contains(&held), "{optimizer:?}: {held}");
    }
    assert!(moved(Optimizer::Adam, Some(0.0)) > 200.0);
}

#[test]
fn a_frozen_weight_is_neither_rare_nor_unseen() {
    let mut start = Psqt::new().parameters().clone();
    start.freeze("squares").unwrap();
    let fit = plain().fold(&runtime("cpu", 2), Psqt::new(), start, positions(800, 8));
    let tuned = finish(&fit.unwrap());
    assert_eq!((tuned.rare.len(), tuned.unseen), (0, 0));
}

#[test]
fn a_saturated_sigmoid_is_reported_and_does_not_run_away() {
    let tune = |base: f64| {
        let mut start = Classic::new().parameters().clone();
        let mut values = start.values().to_vec();
        start.find("danger_base").unwrap().into_iter().for_each(|at| values[at] = base);
        start.set_values(&values).unwrap();
        let danger = start.find("danger").unwrap();
        let tuning = plain().optimizer(Optimizer::Adam).epochs(200);
        let fit = tuning.fold(&runtime("cpu", 2), Classic::new(), start, positions(1000, 9));
        let tuned = finish(&fit.unwrap());
        let moved = danger.iter().map(|&at| (tuned.weights[at] - values[at]).abs());
        (moved.fold(0.0, f64::max), tuned.saturated)
    };
    let (moved, saturated) = tune(1500.0);
    assert!(saturated.contains(&"danger_attacks".into()) && moved < 50.0, "{saturated:?}, {moved}");
    assert_eq!(tune(-300.0).1, [""; 0]);
}
