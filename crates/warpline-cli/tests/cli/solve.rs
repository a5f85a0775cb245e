//! `warpline solve` on systems that have a solution.

use crate::folder::{Folder, number};
use crate::matrices::{Rows, npy, npy_header};

test_on_each_device!(
    the_solution_and_the_factor_are_written_and_the_work_is_counted,
    single_precision_computes_and_writes_f32,
    a_random_matrix_has_the_same_determinant_everywhere,
);

const N: usize = 31;

/// Holds `a.npy` and `b.npy`, whose solution is returned.
fn system(cols: usize) -> (Folder, Rows) {
    let (folder, a, x) = (Folder::new(), Rows::definite(N), Rows::integers(N, cols));
    folder.write("a.npy", a.npy()).write("b.npy", a.times(&x).npy());
    (folder, x)
}

fn the_solution_and_the_factor_are_written_and_the_work_is_counted(device: &str) {
    let (folder, x) = system(3);
    let result = folder
        .json(&format!("solve a.npy b.npy -o x.npy --factor l.mtx --tile 8 --device {device}"));
    assert!(result["device"] == device && result["n"] == N && result["tile"] == 8, "{result}");
    assert!((number(&result["logdet"]) - Rows::logdet(N)).abs() < 1e-11, "{result}");
    assert!(number(&result["residual"]) < 1e-15, "{result}");
    Rows::read(&folder, "x.npy").assert_within(1e-12, &x);
    Rows::read(&folder, "l.mtx").assert_within(1e-12, &Rows::factor(N));
    assert_eq!(folder.names(), ["a.npy", "b.npy", "l.mtx", "x.npy"]);
    assert_eq!(folder.bytes("a.npy"), Rows::definite(N).npy());

    let stats = result["stats"].as_object().unwrap();
    if device == "cpu" {
        assert!(stats.iter().all(|(key, count)| (count == 0) != (key == "tasks")), "{result}");
    } else {
        let lower_tiles = 8 * (31 + 23 + 15) + 7 * 7;
        // B has three columns, and the condition estimate two.
        assert_eq!(stats["bytes_to_device"], 8 * (lower_tiles + 5 * N), "{result}");
        assert!(stats["contexts_created"] == 1 && number(&stats["launches"]) >= 20.0, "{result}");
    }
}

fn single_precision_computes_and_writes_f32(device: &str) {
    let (folder, x) = system(2);
    let line = "solve a.npy b.npy --output x.npy --factor l.npy --precision f32 --tile 16";
    let result = folder.json(&format!("{line} --device {device}"));
    assert!((number(&result["logdet"]) - Rows::logdet(N)).abs() < 1e-3, "{result}");
    assert!(number(&result["residual"]) < 1e-6, "{result}");
    // That system of small integers may come out exact, and this one cannot.
    let rounded = folder.json(&format!("solve --random 100 --precision f32 --device {device}"));
    assert!((1e-12..1e-6).contains(&number(&rounded["residual"])), "{rounded}");
    Rows::read(&folder, "x.npy").assert_within(1e-4, &x);
    Rows::read(&folder, "l.npy").assert_within(1e-4, &Rows::factor(N));
    for name in ["x.npy", "l.npy"] {
        assert!(npy_header(&folder.bytes(name)).contains("'<f4'"));
    }
}

fn a_random_matrix_has_the_same_determinant_everywhere(device: &str) {
    let folder = Folder::new();
    let reference = folder.json("solve --random 500 --device cpu --threads 1 --tile 500");
    let result = folder.json(&format!("solve --random 500 -o x.npy --device {device}"));
    assert!(result["n"] == 500 && number(&result["residual"]) < 1e-14, "{result}");
    assert!((number(&result["logdet"]) - number(&reference["logdet"])).abs() < 1e-7, "{result}");
    Rows::read(&folder, "x.npy").assert_within(1e-8, &Rows::new(500, 1, |_, _| 1.0));
}

#[test]
fn without_a_right_hand_side_the_solution_is_a_vector_of_ones() {
    let (folder, _) = system(1);
    folder.text("solve a.npy -o x.npy");
    Rows::read(&folder, "x.npy").assert_within(1e-13, &Rows::new(N, 1, |_, _| 1.0));
    assert!(npy_header(&folder.bytes("x.npy")).contains("(31)"));
}

#[test]
fn the_solution_has_as_many_dimensions_as_the_right_hand_side() {
    let (folder, x) = system(1);
    folder.write("vector.npy", Rows::definite(N).times(&x).npy_vector());
    for (b, shape) in [("vector.npy", "(31)"), ("b.npy", "(31,1)")] {
        folder.text(&format!("solve a.npy {b} -o x.npy"));
        assert!(npy_header(&folder.bytes("x.npy")).contains(shape));
        Rows::read(&folder, "x.npy").assert_within(1e-12, &x);
    }
}

#[test]
fn a_file_beside_random_is_the_right_hand_side() {
    let (folder, _) = system(2);
    folder.text("solve --random 31 b.npy -o x.npy --factor l.npy");
    let (l, x) = (Rows::read(&folder, "l.npy"), Rows::read(&folder, "x.npy"));
    l.times(&l.t()).times(&x).assert_within(1e-6, &Rows::read(&folder, "b.npy"));
}

#[test]
fn any_tile_size_gives_the_solution_and_smaller_ones_take_more_tasks() {
    let (folder, x) = system(2);
    let tasks = [1, 8, N - 1, N, N + 1, usize::MAX].map(|tile| {
        let result = folder.json(&format!("solve a.npy b.npy -o x.npy --tile {tile}"));
        assert_eq!(result["tile"], tile);
        Rows::read(&folder, "x.npy").assert_within(1e-12, &x);
        number(&result["stats"]["tasks"])
    });
    assert!(tasks[..4].is_sorted_by(|a, b| a > b) && tasks[3] == tasks[5], "{tasks:?}");
}

#[test]
fn the_number_of_threads_does_not_change_a_bit_of_the_solution() {
    let folder = Folder::new();
    let [one, many] = [1, 5].map(|threads| {
        folder.text(&format!("solve --random 150 --tile 16 -o x.npy --threads {threads}"));
        folder.bytes("x.npy")
    });
    assert_eq!(one, many);
}

#[test]
fn empty_systems_and_single_numbers_are_solved() {
    let (folder, _) = system(1);
    folder.write("empty.npy", npy("<f8", false, 1, "(0, 0)", &[]));
    folder.write("no-columns.npy", npy("<f8", false, 1, "(31, 0)", &[]));
    folder.write("four.npy", npy("<f8", false, 1, "()", &[4.0]));
    for device in ["cpu", "sim:1"] {
        for (inputs, n, logdet) in [
            ("empty.npy", 0, 0.0),
            ("--random 0", 0, 0.0),
            ("four.npy", 1, 4f64.ln()),
            ("a.npy no-columns.npy", N, Rows::logdet(N)),
        ] {
            let result =
                folder.json(&format!("solve {inputs} -o x.npy --factor l.mtx --device {device}"));
            assert!(result["n"] == n && result["residual"] == 0.0, "{result}");
            assert!((number(&result["logdet"]) - logdet).abs() < 1e-11, "{result}");
            assert_eq!(Rows::read(&folder, "l.mtx").shape(), (n, n));
        }
    }
}

#[test]
fn asymmetry_is_measured_by_the_rounding_of_the_files_type() {
    let (folder, a) = (Folder::new(), Rows::definite(N));
    let (mean, a) = (a.0[1][8] + 0.0625, a.clone().with(2, 9, a.0[1][8] + 0.125));
    folder.write("mean.npy", a.clone().with(2, 9, mean).with(9, 2, mean).npy());
    folder.text("solve mean.npy --factor of-mean.npy");
    folder.write("single.npy", a.npy_as("<f4", false, 1)).write("double.npy", a.npy());
    folder.text("solve single.npy --factor l.npy");
    Rows::read(&folder, "l.npy").assert_within(1e-12, &Rows::read(&folder, "of-mean.npy"));
    folder.fails("solve double.npy --assume pos", &["double.npy", "not symmetric"]);
    assert_eq!(folder.json("solve double.npy")["method"], "lu");
}

#[test]
fn without_json_the_result_is_a_table() {
    let text = system(1).0.text("solve a.npy --device sim:2");
    let rows: Vec<_> = text.lines().map(|line| line.split_once(' ').unwrap()).collect();
    let (keys, values): (Vec<_>, Vec<_>) = rows.iter().map(|row| (row.0, row.1.trim())).unzip();
    assert_eq!(keys, ["n", "method", "sign", "logdet", "residual", "rcond", "device", "seconds"]);
    assert_eq!([values[0], values[1], values[2], values[6]], ["31", "cholesky", "1", "sim:2"]);
    assert!((values[3].parse::<f64>().unwrap() - Rows::logdet(N)).abs() < 1e-11);
}
