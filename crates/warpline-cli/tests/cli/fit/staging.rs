//! Tuning a part of the weights, and where they start.

use serde_json::Value;

use super::with_positions;
use crate::folder::{Folder, number};

/// The result's tables.
fn tables(folder: &Folder, flags: &str) -> Value {
    folder.json(&format!("tune fit a.txt --holdout 0 {flags}"))["weights"]["tables"].take()
}

fn numbers(table: &Value) -> Vec<f64> {
    match table.as_array() {
        Some(items) => items.iter().flat_map(numbers).collect(),
        None => vec![number(table)],
    }
}

#[test]
fn only_what_is_named_and_not_frozen_moves() {
    let folder = with_positions();
    let start = tables(&folder, "--epochs 0");
    let flags = "--epochs 2 --lr 1 --only mat*[1..=2] --only squares[*][8].mg --freeze *[2]";
    let tuned = tables(&folder, flags);
    let moved = |name| {
        let both = numbers(&start[name]).into_iter().zip(numbers(&tuned[name])).enumerate();
        Vec::from_iter(both.filter(|(_, (old, new))| old != new).map(|(at, _)| at))
    };
    assert_eq!(moved("material"), [2, 3]);
    let squares = moved("squares");
    assert!(squares.contains(&16) && squares.iter().all(|at| at % 128 == 16 && at / 128 != 2));
}

#[test]
fn a_pattern_bounds_all_that_it_covers() {
    let start = tables(&with_positions(), "--epochs 0 --bound material[0,3..=4].?g=100..500");
    let expected = [100, 110, 320, 300, 335, 320, 460, 500, 500, 500];
    assert_eq!(numbers(&start["material"]), expected.map(f64::from));
}

#[test]
fn a_name_that_leaves_nothing_is_refused() {
    let folder = with_positions();
    for (flags, words) in [
        ("--only material --only *mobility", ["--only", "*mobility"]),
        ("--freeze squares[*][64]", ["--freeze", "the tables are material, squares"]),
        ("--bound x?=0..1", ["--bound", "x?"]),
        ("--only material --freeze placement", ["--only", "--freeze"]),
    ] {
        folder.is_misused(&format!("tune fit a.txt {flags}"), &words);
    }
}

#[test]
fn frozen_weights_start_at_their_defaults_unless_a_file_or_a_bound_moves_them() {
    let folder = with_positions();
    let defaults = tables(&folder, "--epochs 0");
    for init in ["zero", "random"] {
        for stage in ["--only squares", "--freeze material"] {
            let start = tables(&folder, &format!("--epochs 0 --init {init} {stage}"));
            assert_eq!(start["material"], defaults["material"]);
            assert_ne!(start["squares"], defaults["squares"]);
        }
    }
    folder.json("tune fit a.txt --epochs 0 --bound material=0..0 -o w.json");
    let start = tables(&folder, "--epochs 0 --init w.json --only squares");
    assert_eq!(numbers(&start["material"]), [0.0; 10]);
}

#[test]
fn a_random_start_follows_the_seed_the_bounds_and_the_size_of_each_table() {
    let folder = with_positions();
    let flags = "--model classic --epochs 0 --init random --bound squares[1]=40..50";
    let [first, again, other] =
        [1, 1, 2].map(|seed| tables(&folder, &format!("{flags} --seed {seed}")));
    assert!(first == again && first["material"] != other["material"]);
    for (table, within) in [
        (&first["squares"][1][0], 40.0..50.0),
        (&first["danger_attacks"], 3.75..11.25),
        (&first["danger_base"], -225.0..-75.0),
        (&first["material"], 80.0..252.0),
    ] {
        assert!(
            numbers(table).iter().all(|value| within.contains(value) && *value != within.start),
            "{table}"
        );
    }
    assert_eq!(numbers(&first["squares"][0][0]), [0.0; 2]);
    let result = folder.json(&format!("tune fit a.txt {flags}"));
    assert_eq!(result["saturated"], Value::Array(Vec::new()));
}

#[test]
fn a_file_named_random_is_reached_by_its_path() {
    let folder = with_positions();
    folder.json("tune fit a.txt --epochs 0 --bound material=7..7 -o w.json");
    folder.write("random", folder.bytes("w.json"));
    assert_eq!(numbers(&tables(&folder, "--epochs 0 --init ./random")["material"]), [7.0; 10]);
}
