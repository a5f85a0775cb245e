//! Rust engines, and that all kinds of engine give one loss.

use warpline_chess::{Check, Fit, LinkedEngine, Position};
use warpline_eval::{Engine, Number, Pair, S, Score, View, weights};
use warpline_fit::{Model, predict};

use super::read;
use super::toy::{Reference, Toy, terms};
use crate::games::{finish, fold, plain, position, positions, runtime, shaken};

fn assert_same_gradient(fit: &Fit, reference: &Fit, weights: &[f64]) {
    let [(loss, gradient), (expected_loss, expected)] =
        [fit, reference].map(|fit| fit.objective().gradient(weights).unwrap());
    assert!((loss - expected_loss).abs() < 1e-7, "{loss} {expected_loss}");
    let largest = expected.iter().fold(0.0, |largest: f64, slope| largest.max(slope.abs()));
    for (found, expected) in gradient.iter().zip(expected) {
        assert!((found - expected).abs() < 1e-4 * largest, "{found} {expected}");
    }
}

fn every_kind_of_engine_has_the_gradient_of_the_plain_model(device: &str) {
    let (positions, linked) = (positions(3000, 1), LinkedEngine::new::<Toy<false>>().unwrap());
    let (start, weights) = (linked.parameters().clone(), shaken(&linked));
    let (rt, reference) =
        (runtime(device, 2), fold(&plain(), Reference::new(start.values()), &positions));
    let (replay, terms) = read(terms(&positions, Toy::<false>::play)).unwrap();
    assert_eq!(replay.parameters(), &start);
    for fit in [
        plain().fold(&rt, linked.clone(), start.clone(), positions.clone()),
        plain().tape(&rt, linked, start.clone(), positions),
        plain().fold(&rt, replay.clone(), start.clone(), terms.positions.clone()),
        plain().tape(&rt, replay, start.clone(), terms.positions),
    ] {
        assert_same_gradient(&fit.unwrap(), &reference, &weights);
    }
}

#[test]
fn every_kind_of_engine_has_the_gradient_of_the_plain_model_on_the_cpu_and_on_sim() {
    every_kind_of_engine_has_the_gradient_of_the_plain_model("cpu");
    every_kind_of_engine_has_the_gradient_of_the_plain_model("sim:1");
}

#[test]
#[ignore = "needs a GPU"]
fn every_kind_of_engine_has_the_gradient_of_the_plain_model_on_cuda() {
    every_kind_of_engine_has_the_gradient_of_the_plain_model("cuda:0");
}

#[test]
fn a_rust_engine_tunes_to_the_loss_of_the_plain_model() {
    let (positions, linked) = (positions(4000, 2), LinkedEngine::new::<Toy<false>>().unwrap());
    let (tuning, reference) = (plain().epochs(5), Reference::new(linked.parameters().values()));
    let [ours, theirs] = [fold(&tuning, linked, &positions), fold(&tuning, reference, &positions)]
        .map(|fit| finish(&fit));
    assert!(ours.after.training < ours.before.training - 1e-3, "{ours:?}");
    assert!((ours.after.training - theirs.after.training).abs() < 1e-6);
}

weights! {
    static FEW: Few {
        pair: Score = S(35, -21);
        number: i32 = -7;
    }
}

/// Its board is the number of pieces, which picks an operation.
struct Odd;

impl Engine for Odd {
    const NAME: &str = "odd";
    const VIEW: View = View::White;
    type Weights = Few;
    type Board = usize;
    type Error = &'static str;

    fn board(fen: &str) -> Result<usize, Self::Error> {
        if fen.contains('Q') { Err("no queens") } else { Ok(fen.matches('P').count()) }
    }

    fn evaluate<N: Number>(weights: &Few<N>, pawns: &usize) -> N {
        let Few { pair, number } = *weights;
        match pawns {
            0 => N::from(7) / 2 * number + N::from(30).sigmoid(10, 100),
            1 => (-pair * number / 2).eg().abs(),
            2 => (pair - N::Pair::from(S(5, 5))).mg() / number,
            3 => N::ZERO.select(1, N::Pair::ZERO.eg() - number),
            _ => panic!("too many pawns"),
        }
    }
}

fn with_rank(rank: &str) -> Position {
    position(&format!("4k3/8/8/8/8/8/{rank}/4K3 w - - 0 1 [1.0]"))
}

#[test]
fn constants_round_as_in_play_and_tuned_numbers_do_not() {
    let model = LinkedEngine::new::<Odd>().unwrap();
    let positions = ["8", "P7", "PP6", "PPP5"].map(with_rank);
    let evaluate = |position| predict(&model, model.parameters().values(), position).unwrap();
    assert_eq!(positions.each_ref().map(evaluate), [74.0, 73.5, 30.0 / -7.0, 7.0]);
    let findings = Check::new().engine(&runtime("cpu", 1), &model, &positions, |_, _| ()).unwrap();
    assert_eq!((findings.compared, findings.mismatches), (4, 0));
}

#[test]
fn an_engine_that_refuses_a_position_or_panics_fails_with_its_fen() {
    let (rt, model) = (runtime("cpu", 2), LinkedEngine::new::<Odd>().unwrap());
    for (rank, cause) in [("Q7", "no queens"), ("PPPP4", "too many pawns")] {
        let positions = vec![with_rank("8"), with_rank(rank)];
        let checked = Check::new().engine(&rt, &model, &positions, |_, _| ()).unwrap_err();
        let folded = plain().fold(&rt, model.clone(), model.parameters().clone(), positions);
        for message in [checked.to_string(), folded.unwrap_err().to_string()] {
            assert!(
                message.contains(cause) && message.contains(&with_rank(rank).fen()),
                "{message}"
            );
        }
    }
}
