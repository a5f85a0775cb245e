//! Labels that would give nonsense weights.

use super::with_positions;
use crate::folder::Folder;

/// Writes `c.txt`: the positions of `a.txt` for which `relabel` gives a score and a result. It gets
/// whether Black is to move, and the right ones.
fn relabel(folder: &Folder, mut relabel: impl FnMut(bool, i32, f32) -> Option<(i32, f32)>) {
    let text = String::from_utf8(folder.bytes("a.txt")).unwrap();
    let line = |line: &str| {
        let [fen, score, result] = *line.split(" | ").collect::<Vec<_>>() else { panic!("{line}") };
        let (score, result) =
            relabel(fen.contains(" b "), score.parse().unwrap(), result.parse().unwrap())?;
        Some(format!("{fen} | {score} | {result:.1}\n"))
    };
    folder.write("c.txt", text.lines().filter_map(line).collect::<String>());
}

#[test]
fn inverted_results_are_refused_with_their_file() {
    let folder = with_positions();
    relabel(&folder, |_, score, result| Some((score, 1.0 - result)));
    let said = folder.refuses(
        folder.command("tune fit a.txt c.txt b.txt"),
        1,
        &["c.txt", "oppose the material", "inverted"],
    );
    assert!(!said.contains("a.txt"), "{said}");
    folder.fails("tune fit c.txt --k 2 --init zero --mode tape", &["inverted", "--force"]);
    for flags in
        ["c.txt --force --epochs 1", "c.txt --epochs 0", "a.txt c.txt --weight c.txt=0 --epochs 1"]
    {
        assert!(folder.json(&format!("tune fit {flags}"))["loss"].is_number());
    }
}

#[test]
fn the_movers_results_are_refused_if_only_black_moves() {
    let folder = with_positions();
    relabel(&folder, |is_black, score, result| is_black.then_some((score, 1.0 - result)));
    folder.fails("tune fit c.txt", &["c.txt", "the mover's"]);
}

#[test]
fn results_that_say_nothing_are_refused() {
    let (folder, mut random) = (with_positions(), fastrand::Rng::with_seed(1));
    for result in [0.0, 0.5, 1.0] {
        relabel(&folder, |_, score, _| Some((score, result)));
        folder.fails("tune fit c.txt", &["c.txt", "every position has the same result"]);
    }
    // Scores alone need no results.
    assert_eq!(folder.json("tune fit c.txt --blend 1 --k 2 --epochs 1")["epochs"], 1);
    relabel(&folder, |_, score, _| Some((score, f32::from(random.u8(..3)) / 2.0)));
    folder.fails("tune fit c.txt", &["c.txt", "say nothing", "random"]);
    folder.fails("tune fit a.txt a.txt a.txt c.txt", &["error: c.txt: ", "say nothing"]);
}

#[test]
fn files_that_are_divided_by_result_are_fine_together() {
    let folder = with_positions();
    relabel(&folder, |_, score, result| (result == 1.0).then_some((score, result)));
    folder.write("wins.txt", folder.bytes("c.txt"));
    relabel(&folder, |_, score, result| (result == 0.0).then_some((score, result)));
    assert_eq!(folder.json("tune fit wins.txt c.txt --epochs 1")["positions"], 2000);
}

#[test]
fn scores_are_checked_if_they_are_blended() {
    let folder = with_positions();
    relabel(&folder, |_, score, result| Some((-score, result)));
    folder.fails("tune fit c.txt --blend 0.5", &["c.txt", "the scores oppose the results"]);
    folder.fails("tune fit c.txt --blend 1", &["c.txt", "the scores oppose the material"]);
    assert_eq!(folder.json("tune fit c.txt --epochs 1")["epochs"], 1);
    relabel(&folder, |_, _, result| Some((0, result)));
    folder.fails("tune fit c.txt --blend 0.5", &["c.txt", "the same score"]);
}

#[test]
fn terms_without_boards_are_held_against_their_evaluation() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(2));
    for (chance_a_pawn, words) in [(-0.15, "oppose the evaluation"), (0.0, "say nothing")] {
        let records = (0..1000).map(|_| {
            let lead = random.i8(-3..=3);
            let is_won = random.f64() < 0.5 + chance_a_pawn * f64::from(lead);
            format!("position\nresult {}\nsum score pawn:{lead}\nend\n", u8::from(is_won))
        });
        folder.write(
            "a.terms",
            "warpline-terms 1\nnumbers pawn 100\n".to_owned() + &records.collect::<String>(),
        );
        folder.fails("tune fit --terms a.terms --no-check", &["a.terms", words]);
    }
}

#[test]
fn without_boards_or_weights_the_tune_itself_shows_whether_results_say_anything() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(3));
    let mut write = |level: f64, chance_a_pawn: f64| {
        let records = (0..1000).map(|at| {
            let lead = random.i8(-3..=3);
            let result = u8::from(random.f64() < level + chance_a_pawn * f64::from(lead));
            format!(
                "position\nresult {result}\nsum score pawn:{lead} tempo:{}\nend\n",
                at % 2 * 2 - 1
            )
        });
        let head = "warpline-terms 1\nnumbers pawn 0\nnumbers tempo 10\n".to_owned();
        folder.write("a.terms", head + &records.collect::<String>())
    };
    let tune = "tune fit --terms a.terms --no-check";
    assert_eq!(write(0.5, 0.15).json(tune)["positions"], 1000);
    write(0.5, 0.0).fails(tune, &["a.terms", "say nothing"]);
    write(1.0, 0.0).fails(tune, &["a.terms", "say nothing"]);
}
