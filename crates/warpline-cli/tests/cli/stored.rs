//! The tuner's files in version 1 of their formats. Every later release must read them.

use serde_json::Value;

use crate::folder::{Folder, number};

const TUNE: &str = "tune fit --terms games.terms --no-check --device cpu --threads 1";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("games.terms", include_bytes!("../stored/games.terms"));
    folder.write("weights.json", include_bytes!("../stored/weights.json"));
    folder.write("adam.checkpoint", include_bytes!("../stored/adam.checkpoint"));
    folder.write("newton.checkpoint", include_bytes!("../stored/newton.checkpoint"));
    folder
}

fn numbers(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(list) => list.iter().flat_map(numbers).collect(),
        Value::Object(tables) => tables.values().flat_map(numbers).collect(),
        _ => vec![number(value)],
    }
}

fn weights(folder: &Folder, flags: &str) -> Vec<f64> {
    numbers(&folder.json(&format!("{TUNE} {flags}"))["weights"]["tables"])
}

#[test]
fn weights_come_back_with_their_k() {
    let folder = folder();
    let stored: Value = serde_json::from_slice(&folder.bytes("weights.json")).unwrap();
    let found = &folder.json(&format!("{TUNE} --init weights.json --epochs 0"))["weights"];
    assert_eq!((&found["k"], &found["tables"]), (&stored["k"], &stored["tables"]));
}

/// Each was saved after its second epoch. Another machine may round differently.
#[test]
fn checkpoints_go_on_as_if_they_had_never_stopped() {
    let folder = folder();
    for (file, flags) in [("adam", "--lr 2 --batch 16 --holdout 0.25"), ("newton", "--holdout 0")] {
        let flags = format!("--k 2.5 --optimizer {file} {flags} --epochs 4");
        let unbroken = weights(&folder, &flags);
        let resumed = weights(&folder, &format!("{flags} --resume {file}.checkpoint"));
        assert_eq!((resumed.len(), unbroken.len()), (8, 8));
        assert!(resumed.iter().zip(&unbroken).all(|(a, b)| (a - b).abs() < 0.01), "{resumed:?}");
    }
}

/// It was trained on all 12 positions of the games, captures included.
#[test]
fn a_checkpoint_of_viriformat_games_goes_on_with_their_noisy_positions() {
    let folder = Folder::new();
    folder.write("games.vf", include_bytes!("../stored/games.vf"));
    folder.write("run", include_bytes!("../stored/viri.checkpoint"));
    let line = "tune fit games.vf --k 2.5 --holdout 0 --lr 1 --epochs 4 --resume run";
    folder.fails(line, &["run: ", "--keep-noisy"]);
    let loss = number(&folder.json(&format!("{line} --keep-noisy"))["loss"]);
    assert!((loss - 0.25555503).abs() < 1e-7, "{loss}");
}

#[test]
fn extracted_positions_keep_their_labels() {
    let folder = Folder::new();
    folder.write("games.book", include_bytes!("../stored/games.book"));
    let found = folder.json("tune inspect games.book");
    assert_eq!(["positions", "wins", "draws", "scored"].map(|key| &found[key]), [6, 4, 2, 2]);
}
