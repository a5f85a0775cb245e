//! What formulas mean.

use warpline_chess::Check;

use super::{evaluations, read};
use crate::games::runtime;

const HEAD: &str =
    "warpline-terms 1\npairs p[2][2] 1 2 3 4 5 6 7 8\nnumbers n[2] -3 10\npairs one 20 30\n";

fn evaluate(record: &str) -> f64 {
    evaluations(&read(format!("{HEAD}position\nresult 1\n{record}\nend")).unwrap())[0]
}

#[test]
fn expressions_have_their_usual_values() {
    let e = std::f64::consts::E;
    for (formula, expected) in [
        ("2 + n[1] * 3 - 8 / 2 / 2 - 1", 29.0),
        ("-n[0] * -(2 + +1)", -9.0),
        ("n[1]/4+.5e1-2.5E-1", 7.25),
        ("a = n[0] * 2; a = a + 1; one = a * a; one + p[1][0].eg + p[3].mg;", 38.0),
        ("min(n[0], 1) + max(n[0], 1) + clamp(n[1], 0, 4) + abs(n[0]) + sign(n[0])", 4.0),
        (
            "select(n[0], 1, 2) + select(n[1], 10, 1 / 0) + select(0, 100, 200) + select(3, one.mg, 0)",
            232.0,
        ),
        ("exp(n[1] / 10) + ln(n[1]) + pow(n[1], 2)", e + 10f64.ln() + 100.0),
        ("sigmoid(n[0] + 3) + sigmoid(n[1], 10)", 0.5 + e / (1.0 + e)),
    ] {
        let found = evaluate(&format!("formula {formula}"));
        assert!((found - expected).abs() < 1e-9, "{formula} is {found}, not {expected}");
    }
}

#[test]
fn a_weight_has_one_meaning_however_it_is_written() {
    for term in [
        "p[1][0].eg",
        "p[2].eg",
        "2.eg",
        "2.eg:3 p[2].eg:-2",
        "2.eg:1/4 2.eg:0.75",
        "2.eg:1000 2.eg:-999",
    ] {
        assert_eq!(evaluate(&format!("formula s\nsum s {term}")), 6.0, "{term}");
    }
}

#[test]
fn numbers_in_a_sum_of_pairs_count_in_both_halves() {
    assert_eq!(evaluate("sum s one n[1]:2 p[0].eg\nformula s.mg * 1000 + s.eg"), 42_052.0);
}

#[test]
fn a_sum_may_have_the_name_of_a_table() {
    assert_eq!(evaluate("sum p p[0] p[1]\nformula p.eg + p[0].mg"), 7.0);
}

#[test]
fn the_linear_case_tapers_scales_and_offsets() {
    for (constants, expected) in [
        ("const phase 1/4", 27.5),
        ("const phase 1/4\nconst scale 0.5", 16.25),
        ("const offset -7\nconst phase 1", 13.0),
        ("const offset 1\nconst scale 2\nconst phase 0", 61.0),
    ] {
        assert_eq!(evaluate(&format!("sum score one\n{constants}")), expected, "{constants}");
    }
}

/// A random expression, and its value in integers that round as `round` does.
fn expression(random: &mut fastrand::Rng, depth: u32, round: fn(f64) -> f64) -> (String, f64) {
    if depth == 0 {
        let (text, value) = [("n[0]", -3.0), ("n[1]", 10.0), ("one.eg", 30.0)][random.usize(..3)];
        return (text.into(), value);
    }
    let [(a, x), (b, y), (c, z)] = [(); 3].map(|()| expression(random, depth - 1, round));
    let divisor = f64::from(random.i32(2..9) * [1, -1][random.usize(..2)]);
    match random.u8(..8) {
        0 => (format!("({a} - {b})"), x - y),
        1 if (x * y).abs() < 1e5 => (format!("({a} * {b})"), x * y),
        2 if y != 0.0 => (format!("({a} / {b})"), round(x / y)),
        3 => (format!("max({a}, {b})"), x.max(y)),
        4 => (format!("abs({a})"), x.abs()),
        5 => (format!("select({a}, {b}, {c})"), if x > 0.0 { y } else { z }),
        6 => (format!("({b} * sigmoid({a}, 8))"), round(y / (1.0 + (-x / 8.0).exp()))),
        _ => (format!("({a} / {divisor})"), round(x / divisor)),
    }
}

#[test]
fn no_way_of_rounding_is_taken_for_a_mismatch() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut record = |at: usize| {
        let round = [f64::trunc, f64::floor, f64::round][at % 3];
        let (formula, own) = expression(&mut random, 4, round);
        format!("position\nresult 1\nformula {formula}\neval {own}\nend\n")
    };
    let (model, terms) =
        read(HEAD.to_owned() + &String::from_iter((0..3000).map(&mut record))).unwrap();
    let values = evaluations(&(model.clone(), terms.clone()));
    // An exact divisor may be zero where the rounded one is not.
    let infinite = values.iter().filter(|value| !value.is_finite()).count() as u64;
    let findings = Check::new().terms(&runtime("cpu", 2), &model, &terms.positions).unwrap();
    assert!(findings.mismatches == infinite && infinite < 30, "{:#?}", findings.worst);
}
