//! `solve` and `matmul` on several ranks.

use super::Ranks;
use crate::folder::{Folder, finish, number, result, succeeded};
use crate::matrices::Rows;

const TILE: usize = 8;

test_on_each_device!(sizes_at_the_edges_of_tiles_are_solved_and_multiplied);

/// The first size also has more ranks than tiles.
fn sizes_at_the_edges_of_tiles_are_solved_and_multiplied(device: &str) {
    let (folder, flags) = (Folder::new(), format!("--tile {TILE} --device {device}"));
    for n in [1, TILE - 1, TILE + 1, 3 * TILE + 7] {
        let (a, x) = (Rows::definite(n), Rows::integers(n, 5));
        folder.write("a.npy", a.npy()).write("x.mtx", x.market());
        for ranks in [2, 3].map(|count| Ranks(&folder, count)) {
            ranks.json(&format!("matmul a.npy x.mtx -o b.npy {flags}"));
            assert_eq!(Rows::read(&folder, "b.npy"), a.times(&x));
            let result = ranks.json(&format!("solve a.npy b.npy -o y.npy --factor l.mtx {flags}"));
            assert!(number(&result["residual"]) < 1e-14 && result["device"] == device, "{result}");
            assert!((number(&result["logdet"]) - Rows::logdet(n)).abs() < 1e-9, "{result}");
            Rows::read(&folder, "y.npy").assert_within(1e-10, &x);
            Rows::read(&folder, "l.mtx").assert_within(1e-10, &Rows::factor(n));
        }
    }
}

#[test]
fn each_precision_gives_the_figures_of_one_process_and_rank_0_the_trace() {
    let (folder, line) = (Folder::new(), "solve --random 300 --tile 64 --device cpu");
    let logdet = number(&folder.json(line)["logdet"]);
    for (asked, served, tolerance) in
        [("f64", "f64", 1e-12), ("f32", "f32", 1e-3), ("mixed", "f64", 1e-12)]
    {
        let result = Ranks(&folder, 4).json(&format!("{line} --precision {asked} --trace t.json"));
        assert!((number(&result["logdet"]) / logdet - 1.0).abs() < tolerance, "{result}");
        assert!(
            result["precision"] == served && result["fallback"].is_string() == (asked == "mixed")
        );
        assert!(number(&result["traffic"]["bytes"]) > 8.0 * 64.0 * 64.0, "{result}");
        assert_eq!(folder.names(), ["t.json"]);
    }
}

#[test]
fn devices_with_a_small_budget_evict() {
    let line = "solve --random 700 --tile 64 --device sim:2 --device-memory 256KiB";
    let result = Ranks(&Folder::new(), 2).json(line);
    assert!(number(&result["residual"]) < 1e-14 && number(&result["stats"]["evictions"]) > 0.0);
}

#[test]
fn a_rank_that_starts_a_second_late_is_waited_for() {
    let folder = Folder::new();
    let late = Ranks(&folder, 3)
        .scripted(r#"[ $rank = 1 ] && sleep 1; exec "$@""#, "solve --random 100 --tile 16 --json");
    assert!(number(&result(&succeeded(finish(late)))["residual"]) < 1e-14);
}

#[test]
fn one_rank_that_fails_makes_all_exit_non_zero_and_rank_0_says_why() {
    let folder = Folder::new();
    folder.write("0.npy", Rows::definite(20).npy()).write("1.npy", Rows::definite(20).npy());
    let script = r#""$@" $rank.npy; echo $? >status-$rank"#;
    let output = finish(Ranks(&folder, 3).scripted(script, "solve --tile 4 -o x.npy"));
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        message.starts_with("error: rank 2: 2.npy") && message.lines().count() == 1,
        "{message}"
    );
    assert!((0..3).all(|rank| folder.bytes(&format!("status-{rank}")) == b"1\n"));
    assert!(!folder.path("x.npy").exists());
}

#[test]
fn ranks_that_are_given_different_jobs_get_an_error() {
    let folder = Folder::new();
    let command = Ranks(&folder, 2).scripted(r#"exec "$@" --random 5$rank"#, "solve --tile 16");
    folder.refuses(command, 1, &["the programs of ranks 0 and 1 diverge"]);
}

#[test]
fn bad_input_gets_one_message() {
    let (folder, a) = (Folder::new(), Rows::definite(20));
    let whole = a.npy();
    folder.write("a.npy", &whole).write("cut.npy", &whole[..whole.len() - 8]);
    folder.write("nan.npy", a.clone().with(18, 7, f64::NAN).npy());
    folder.write("skew.npy", a.clone().with(18, 7, 0.5).npy());
    folder.write("indefinite.npy", a.with(14, 14, -1.0).npy());
    folder.write("huge.npy", Rows::new(20, 20, |_, _| 1e300).npy());
    for (line, status, words) in [
        ("solve nan.npy", 1, "nan.npy: the matrix holds NaN at row 18, column 7"),
        ("solve skew.npy --assume pos", 1, "skew.npy: the matrix is not symmetric"),
        ("solve indefinite.npy -o x.npy --assume pos", 1, "not positive definite at column 14"),
        ("solve cut.npy", 1, "cut.npy"),
        ("solve /dev/null", 1, "cannot be a pipe or a device"),
        ("solve a.npy -o nowhere/x.npy", 1, "nowhere"),
        ("solve a.npy --device cuda:99", 1, "error: "),
        ("solve a.npy --trace a.npy", 2, "same file"),
        ("solve --random 10000000", 1, "not enough memory"),
        ("matmul huge.npy huge.npy -o c.npy", 1, "overflow"),
    ] {
        Ranks(&folder, 3).fails(&format!("{line} --tile 4"), status, &[words]);
    }
}

#[test]
fn a_right_hand_side_of_one_row_is_a_vector() {
    let (folder, a, x) = (Folder::new(), Rows::definite(5), Rows::integers(5, 1));
    let row = a.times(&x).t();
    folder.write("a.npy", a.npy()).write("b.npy", row.npy()).write("b.mtx", row.market());
    for b in ["b.npy", "b.mtx"] {
        Ranks(&folder, 2).json(&format!("solve a.npy {b} -o x.npy --tile 2"));
        Rows::read(&folder, "x.npy").assert_within(1e-12, &x);
    }
}

#[test]
fn an_output_without_room_costs_neither_the_other_nor_the_report() {
    let folder = Folder::new();
    folder.write("a.npy", Rows::definite(20).npy());
    let line = "solve a.npy -o /dev/full --factor l.npy --tile 4 --json";
    let output = finish(Ranks(&folder, 2).command(line));
    assert!(output.status.code() == Some(1) && output.stderr.starts_with(b"error: /dev/full: "));
    assert_eq!(result(&String::from_utf8(output.stdout).unwrap())["n"], 20);
    Rows::read(&folder, "l.npy").assert_within(1e-10, &Rows::factor(20));
}
