//! `warpline tune inspect`.

use serde_json::{Value, json};

use crate::folder::Folder;

const FEN: &str = "6k1/2p5/8/8/8/8/8/4K3 w - - 0 1";

fn folder() -> Folder {
    let folder = Folder::new();
    folder.write("a.book", format!("{FEN} [1.0]\n\n{FEN} [0.5]\n{FEN} [1.0]"));
    folder.write("b.txt", format!("{FEN} | 1.05 | 0.0\n"));
    folder.write("bad.book", format!("{FEN} [1.0]\n{FEN} [7]\n"));
    folder
}

/// The positions, wins, draws, losses and skipped lines.
pub fn counts(result: &Value) -> [u64; 5] {
    ["positions", "wins", "draws", "losses", "skipped"].map(|key| result[key].as_u64().unwrap())
}

#[test]
fn json_has_the_sums_and_each_file() {
    let result = folder().json("tune inspect a.book b.txt --threads 2");
    assert_eq!((counts(&result), &result["device"]), ([4, 2, 1, 1, 0], &json!("cpu")));
    assert_eq!(counts(&result["files"][0]), [3, 2, 1, 0, 0]);
    let expected = json!({
        "path": "b.txt", "form": "FEN | score | result",
        "positions": 1, "wins": 0, "draws": 0, "losses": 1, "scored": 1, "skipped": 0,
        "noisy": 0, "scores_in_pawns": true, "scores_for_mover": false, "first_skipped": null,
    });
    assert_eq!(result["files"][1], expected);
}

#[test]
fn the_table_says_how_each_file_was_read() {
    let text = folder().text("tune inspect b.txt bad.book --skip-bad");
    for line in [
        "b.txt: FEN | score | result\n",
        "  1 with a score, written in pawns for White\n",
        "bad.book: FEN [result]\n",
        "  1 skipped, first line 2: `7` is not a result",
        "positions 2\n",
    ] {
        assert!(text.contains(line), "{text}");
    }
}

#[test]
fn a_bad_line_fails_unless_it_is_to_be_skipped() {
    let folder = folder();
    folder.fails("tune inspect a.book bad.book --json", &["bad.book, line 2: `7`", "--skip-bad"]);
    assert_eq!(counts(&folder.json("tune inspect a.book bad.book --skip-bad")), [4, 3, 1, 0, 1]);
}

#[test]
fn a_missing_file_is_reported_before_a_bad_line() {
    folder().fails("tune inspect bad.book missing.book", &["error: missing.book: "]);
}

#[test]
fn a_file_is_required() {
    folder().is_misused("tune inspect --skip-bad", &["<FILE>"]);
}

#[test]
fn the_trace_has_both_passes_and_never_replaces_an_input() {
    let folder = folder();
    folder.is_misused("tune inspect a.book b.txt --trace b.txt", &["b.txt"]);
    folder.json("tune inspect a.book --trace trace.json");
    let trace = String::from_utf8(folder.bytes("trace.json")).unwrap();
    assert!(trace.contains("\"count\"") && trace.contains("\"parse\""), "{trace}");
}

#[test]
fn viriformat_is_filtered_unless_noisy_positions_are_wanted() {
    // Kings on a1 and a8, White to move, a draw.
    let mut game = [0; 32];
    (game[0], game[7], game[8], game[24], game[28], game[30]) = (1, 1, 0xd5, 64, 5, 1);
    // Kb1, and then Kb8 with a mate score.
    let moves = [1 << 6, 5, 56 | 57 << 6, 32_000, 0, 0].map(u16::to_le_bytes);
    let folder = Folder::new();
    folder.write("games.vf", [&game, moves.as_flattened()].concat());
    let quiet = folder.json("tune inspect games.vf");
    assert_eq!([&quiet["positions"], &quiet["files"][0]["noisy"]], [1, 1]);
    assert!(folder.text("tune inspect games.vf").contains("1 more left out as not quiet"));
    assert_eq!(folder.json("tune inspect games.vf --keep-noisy")["positions"], 2);
}
