//! How far a tune moves weights, what it says of its gain, and when it leaves the source alone.

use fastrand::Rng;
use serde_json::Value;

use crate::folder::{Folder, number};

const TUNE: &str = "tune fit --terms a.terms --no-check";
const SOURCE: &str = "const int pawn = 100;\nconst int noise[4] = { 0, 0, 0, 0 };\n";

test_on_each_device!(weights_inside_a_sigmoid_get_steps_that_suit_them);

fn chance(k: f64, evaluation: f64) -> f64 {
    1.0 / (1.0 + (-k * evaluation / 400.0).exp())
}

/// Games of so many like positions each, in which a pawn is truly worth `pawn`.
fn with_games(pawn: f64, games: usize, positions: usize) -> Folder {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(1));
    let mut text = "warpline-terms 1\nnumbers pawn 100\nnumbers noise[4]\n".to_owned();
    for _ in 0..games {
        let (lead, noise) = (random.i8(-3..=3), random.usize(..4));
        let result = u8::from(random.f64() < chance(2.5, pawn * f64::from(lead)));
        text += &format!("position\nresult {result}\nsum score pawn:{lead} noise[{noise}]\nend\n")
            .repeat(positions);
    }
    folder.write("a.terms", text).write("eval.c", SOURCE);
    folder
}

fn tables(folder: &Folder, flags: &str) -> Value {
    folder.json(&format!("{TUNE} {flags}"))["weights"]["tables"].take()
}

#[test]
fn a_real_gain_is_reported_with_its_error_and_written() {
    let folder = with_games(250.0, 8000, 1);
    let result = folder.json(&format!("{TUNE} --k 2.5 --write eval.c"));
    let [gain, error] = ["holdout_gain", "holdout_gain_error"].map(|key| number(&result[key]));
    let fall = number(&result["start_holdout_loss"]) - number(&result["holdout_loss"]);
    assert!((gain - fall).abs() < 1e-8 && gain > 2.0 * error && error > 0.0, "{result}");
    assert!(folder.bytes("eval.c") != SOURCE.as_bytes());
    assert!(folder.text(&format!("{TUNE} --k 2.5")).contains(": real"));
}

#[test]
fn the_error_counts_games_and_not_positions() {
    let error = |positions| {
        let flags = "--k 2.5 --ridge 0 --holdout 0.4";
        number(
            &with_games(250.0, 3000, positions).json(&format!("{TUNE} {flags}"))["holdout_gain_error"],
        )
    };
    assert!((error(30) / error(1) - 1.0).abs() < 0.25, "{} and {}", error(30), error(1));
}

#[test]
fn without_a_real_gain_the_source_stays_as_it_is() {
    for (folder, flags, why) in [
        (with_games(100.0, 3000, 20), "", "two standard errors"),
        (with_games(250.0, 8000, 1), "--lr 1000 --epochs 2", "the held-out loss is above"),
        (with_games(250.0, 8000, 1), "--lr 1000 --epochs 2 --holdout 0", "the loss is above"),
        (with_games(250.0, 40, 100), "", "too few whole games"),
        (with_games(250.0, 5, 1), "", "too few whole games"),
        (with_games(100.0, 8000, 1), "--init zero --lr 10 --epochs 3", "that of the source's"),
    ] {
        let line = format!("{TUNE} --k 2.5 --write eval.c {flags}");
        let result = folder.json(&line);
        assert!(result["withheld"].as_str().unwrap().contains(why), "{result}");
        assert!(folder.bytes("eval.c") == SOURCE.as_bytes() && result["weights"].is_object());
        let (text, is_start) = (folder.text(&line), result["loss"] == result["start_loss"]);
        assert!(text.contains(why) && folder.bytes("eval.c") == SOURCE.as_bytes(), "{text}");
        assert_eq!(folder.path("engine.json").exists(), !is_start, "{text}");

        folder.json(&format!("{line} --force"));
        assert_eq!(folder.bytes("eval.c") == SOURCE.as_bytes(), is_start, "{flags}");
    }
}

fn weights_inside_a_sigmoid_get_steps_that_suit_them(device: &str) {
    const TRUTH: [f64; 4] = [5.0, 3.0, -4.0, -3.0];
    let (folder, mut random) = (Folder::new(), Rng::with_seed(3));
    let danger = |side| format!("sigmoid(clamp({side} + 20, -117, 117), 32)");
    let mut text = "warpline-terms 1\nnumbers pawn 300\nnumbers attack[4] 6 4 -3 -2\n".to_owned();
    text += &format!("formula score + 1300 * ({} - {})\n", danger("white"), danger("black"));
    for _ in 0..10_000 {
        let lead = random.i8(-3..=3);
        let mut evaluation = 300.0 * f64::from(lead);
        text += &format!("position\nsum score pawn:{lead}\n");
        for (side, sign) in [("white", 1.0), ("black", -1.0)] {
            let counts = [0..4, 0..4, 2..17, 2..17].map(|range| random.u8(range));
            let sum: f64 =
                counts.iter().zip(TRUTH).map(|(&count, worth)| f64::from(count) * worth).sum();
            evaluation += sign * 1300.0 / (1.0 + (-(sum + 20.0).clamp(-117.0, 117.0) / 32.0).exp());
            let [a, b, c, d] = counts;
            text +=
                &format!("sum {side} attack[0]:{a} attack[1]:{b} attack[2]:{c} attack[3]:{d}\n");
        }
        text += &format!("result {:.4}\nend\n", chance(0.9, evaluation));
    }
    folder.write("a.terms", text);
    for optimizer in ["adam", "newton"] {
        let tuned = tables(&folder, &format!("--k 0.9 --optimizer {optimizer} --device {device}"));
        let is_near =
            |(at, truth): (usize, f64)| (number(&tuned["attack"][at]) - truth).abs() < 0.1;
        assert!(TRUTH.into_iter().enumerate().all(is_near), "{optimizer}: {tuned}");
    }
    let killed = folder.json(&format!("{TUNE} --k 0.9 --lr 500 --epochs 1 --device {device}"));
    assert_eq!(killed["dead"][0], "attack[0]");
}

#[test]
fn a_start_of_zeros_without_a_gradient_is_escaped_or_refused() {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(4));
    let mut text =
        "warpline-terms 1\npairs pawn 100 100\nnumbers factor 1\nnumbers spare\n".to_owned();
    text += "formula e = factor * score.eg; (score.mg * phase + select(e, e, select(-e, e, 0)) * (24 - phase)) / 24\n";
    for _ in 0..1000 {
        let (lead, phase) = (f64::from(random.i8(-3..=3)), f64::from(random.u8(..=24)));
        let result = chance(2.5, lead * (80.0 * phase + 200.0 * (24.0 - phase)) / 24.0);
        text += &format!(
            "position\nresult {result:.4}\nconst phase {phase}\nsum score pawn:{lead}\nend\n"
        );
    }
    folder.write("a.terms", text);
    for optimizer in ["adam", "newton"] {
        let result =
            folder.json(&format!("{TUNE} --init zero --k 2.5 --holdout 0 --optimizer {optimizer}"));
        let tuned = &result["weights"]["tables"];
        let found =
            [number(&tuned["pawn"][0]), number(&tuned["pawn"][1]) * number(&tuned["factor"])];
        assert!((found[0] - 80.0).abs() < 3.0 && (found[1] - 200.0).abs() < 3.0, "{tuned}");
        assert!(result["unseen"] == 1 && result["idle"] == 0 && tuned["spare"] == 0.0, "{result}");
    }
    let line = format!("{TUNE} --k 2.5 --bound factor=0..0");
    folder.fails(&line, &["a.terms", "no gradient", "pawn.eg", "--freeze"]);
    let forced = folder.json(&format!("{line} --force"));
    assert!(
        forced["dead"][0] == "pawn.eg" && forced["unseen"] == 1 && forced["idle"] == 1,
        "{forced}"
    );
}

#[test]
fn shuffled_games_are_held_out_by_their_pawns() {
    // Each game has pawns of its own, and its result is luck, which only overfitting can predict.
    let (folder, mut random, mut lines) = (Folder::new(), Rng::with_seed(5), Vec::new());
    for _ in 0..150 {
        let mut rank = |pawn| {
            let (before, between) = (random.u8(1..3), random.u8(1..3));
            format!("{before}{pawn}{between}{pawn}{}", 6 - before - between)
        };
        let (pawns, result) = (['p', 'p', 'P', 'P'].map(&mut rank).join("/"), random.u8(..2));
        for (white, black) in (1..7).flat_map(|white| (1..7).map(move |black| (white, black))) {
            let [white, black] =
                [('K', white), ('k', black)].map(|(king, at)| format!("{at}{king}{}", 7 - at));
            lines.push(format!("{black}/8/{pawns}/8/{white} w - - 0 1 [{result}.0]\n"));
        }
    }
    let tune = |flags: &str| folder.json(&format!("tune fit a.txt --k 2.5 --force {flags}"));
    folder.write("a.txt", lines.concat());
    assert_eq!(tune("--epochs 0")["holdout_by_pawns"], false);

    random.shuffle(&mut lines);
    folder.write("a.txt", lines.concat());
    let (result, taped) = (tune("--holdout 0.3"), tune("--holdout 0.3 --mode tape --epochs 0"));
    assert!(
        result["holdout_by_pawns"] == true && number(&result["holdout_positions"]) % 36.0 == 0.0
    );
    assert!((number(&result["start_holdout_loss"]) - number(&taped["holdout_loss"])).abs() < 1e-6);
    assert_eq!(result["holdout_gain"], 0.0);

    let unbroken = tune("--epochs 3");
    tune("--epochs 1 --checkpoint run");
    assert_eq!(tune("--epochs 3 --resume run")["weights"], unbroken["weights"]);
}

#[test]
fn the_last_stage_of_a_tune_is_written_for_what_the_earlier_ones_gained() {
    let folder = with_games(250.0, 8000, 1);
    folder.json(&format!("{TUNE} --k 2.5 -o stage.json"));
    let result = folder.json(&format!("{TUNE} --init stage.json --write eval.c"));
    assert!(result["withheld"].is_null(), "{result}");
}

#[test]
fn a_random_start_does_not_set_the_size_of_the_result() {
    let pawn = number(&tables(&with_games(100.0, 8000, 1), "--init random --holdout 0")["pawn"]);
    assert!((pawn - 100.0).abs() < 3.0, "{pawn}");
}

#[test]
fn positions_that_are_sorted_by_result_are_judged_too() {
    let folder = with_games(250.0, 8000, 1);
    let text = String::from_utf8(folder.bytes("a.terms")).unwrap();
    let mut records = Vec::from_iter(text.split("position"));
    records[1..].sort_by_key(|record| record.contains("result 1"));
    let result = folder.write("a.terms", records.join("position")).json(&format!("{TUNE} --k 2.5"));
    assert!(number(&result["holdout_gain"]) > 2.0 * number(&result["holdout_gain_error"]));
}

#[test]
fn a_run_that_has_chosen_its_pull_resumes_to_that_result_under_any_epochs() {
    let folder = with_games(250.0, 8000, 1);
    let whole = tables(&folder, "--k 2.5 --checkpoint run");
    assert_eq!(tables(&folder, "--k 2.5 --resume run --epochs 500"), whole);
}

#[test]
fn a_dead_weight_that_few_positions_have_is_revived_too() {
    let (folder, mut text) =
        (Folder::new(), "warpline-terms 1\nnumbers pawn 100\nnumbers bonus -5\n".to_owned());
    text += "formula score + max(extra, 0)\n";
    for at in 0..4000 {
        let (lead, count) = (at % 5 - 2, u8::from(at % 201 == 0));
        let result = chance(2.5, f64::from(100 * lead) + 200.0 * f64::from(count));
        text += &format!(
            "position\nresult {result:.4}\nsum score pawn:{lead}\nsum extra bonus:{count}\nend\n"
        );
    }
    let bonus =
        number(&tables(folder.write("a.terms", text), "--k 2.5 --holdout 0 --ridge 0")["bonus"]);
    assert!((bonus - 200.0).abs() < 1.0, "{bonus}");
}
