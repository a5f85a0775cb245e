//! Public matrices in `$WARPLINE_DATA/matrices`, against LAPACK in `f64`.

mod engines;
mod fit;
mod positions;
#[cfg(feature = "mpi")]
mod ranks;

use std::path::{Path, PathBuf};

use crate::folder::{Folder, finish, number, result, succeeded};
use crate::matrices::Rows;

enum Answer {
    /// The size, the method, and the determinant's sign and logarithm, to 12 digits.
    Solved(usize, &'static str, f64, f64),
    /// The size, and words of the message.
    Refused(usize, &'static str),
}

impl Answer {
    fn small_tile(&self) -> usize {
        match self {
            Self::Solved(n, ..) => n / 16 + 2,
            Self::Refused(n, _) => n / 16 + 1,
        }
    }
}

const REFERENCES: [(&str, Answer); 9] = [
    ("1138_bus.mtx", Answer::Solved(1138, "cholesky", 1.0, 4240.821184502)),
    ("LFAT5.mtx", Answer::Solved(14, "cholesky", 1.0, 73.53277614328)),
    ("bcsstk13.mtx", Answer::Solved(2003, "cholesky", 1.0, 38330.0446165)),
    ("complex_hermitian.mtx", Answer::Refused(3, "singular")),
    ("eye3_array.mtx", Answer::Solved(3, "cholesky", 1.0, 0.0)),
    ("full_symmetric.mtx", Answer::Solved(4, "lu", -1.0, 11.96062496364)),
    ("ginkgo_int_sym_19.mtx", Answer::Solved(19, "cholesky", 1.0, 60.57929833842)),
    ("olm1000.mtx", Answer::Solved(1000, "lu", 1.0, 4728.914741802)),
    ("west0067.mtx", Answer::Solved(67, "lu", -1.0, -10.10816958015)),
];

fn check(path: &Path, answer: &Answer, device: &str, small_tiles: bool) {
    let folder = Folder::new();
    let mut command = folder.command(&format!("solve -o x.npy --json --device {device}"));
    command.arg(path);
    if small_tiles {
        command.arg(format!("--tile={}", answer.small_tile()));
    }
    match *answer {
        Answer::Refused(_, words) => {
            _ = folder.refuses(command, 1, &[path.to_str().unwrap(), words])
        }
        Answer::Solved(n, method, sign, logdet) => {
            let result = result(&succeeded(finish(command)));
            let is_right = (number(&result["logdet"]) - logdet).abs() <= 1e-11 * logdet.abs()
                && number(&result["residual"]) < 1e-14
                && result["method"] == method
                && result["sign"] == sign;
            assert!(
                is_right && result["n"] == n && result["device"] == device,
                "{path:?}: {result}"
            );
        }
    }
}

fn matrices() -> PathBuf {
    let data = std::env::var_os("WARPLINE_DATA").expect("WARPLINE_DATA is set");
    std::path::absolute(data).unwrap().join("matrices")
}

fn check_every_file(device: &str) {
    let folder = matrices();
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|file| file.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, REFERENCES.map(|(name, _)| name), "each file has a reference");
    // Side by side, since most of a run on a GPU is its start.
    std::thread::scope(|threads| {
        for (name, answer) in &REFERENCES {
            let path = folder.join(name);
            threads.spawn(move || [false, true].map(|small| check(&path, answer, device, small)));
        }
    });
}

#[test]
#[ignore = "needs WARPLINE_DATA"]
fn every_file_gives_its_reference_on_the_cpu() {
    check_every_file("cpu");
}

#[test]
#[ignore = "needs WARPLINE_DATA"]
fn every_file_gives_its_reference_on_a_simulated_device() {
    check_every_file("sim:1");
}

#[test]
#[ignore = "needs a GPU and WARPLINE_DATA"]
fn every_file_gives_its_reference_on_cuda() {
    check_every_file("cuda:0");
}

#[test]
#[ignore = "needs WARPLINE_DATA"]
fn files_without_a_cholesky_factor_are_refused_where_one_is_assumed() {
    let folder = Folder::new();
    for (name, words) in [
        ("complex_hermitian.mtx", "not Hermitian"),
        ("full_symmetric.mtx", "not positive definite at column 2 "),
        ("olm1000.mtx", "not symmetric"),
        ("west0067.mtx", "not symmetric"),
    ] {
        let mut command = folder.command("solve --assume pos");
        command.arg(matrices().join(name));
        folder.refuses(command, 1, &[name, words]);
    }
}

#[test]
#[ignore = "needs WARPLINE_DATA"]
fn the_inverse_of_a_general_matrix_has_the_opposite_logdet() {
    let folder = Folder::new();
    let mut command = folder.command("inv -o x.csv");
    command.arg(matrices().join("west0067.mtx"));
    succeeded(finish(command));
    let result = folder.json("solve x.csv");
    assert!((number(&result["logdet"]) - 10.10816958015).abs() < 1e-10, "{result}");
    assert_eq!(result["sign"], -1.0);
}

/// The magnitude of a determinant is the product of the eigenvalues, and of the singular values.
#[test]
#[ignore = "needs WARPLINE_DATA"]
fn eigenvalues_and_singular_values_multiply_to_the_determinant() {
    let folder = Folder::new();
    for (name, answer) in &REFERENCES {
        let &Answer::Solved(..1200, method, _, logdet) = answer else { continue };
        let kind = if method == "cholesky" { "eigh" } else { "svd" };
        let mut command = folder.command(&format!("{kind} -o values.npy"));
        command.arg(matrices().join(name));
        succeeded(finish(command));
        let sum: f64 = Rows::read(&folder, "values.npy").0.iter().map(|row| row[0].ln()).sum();
        assert!((sum - logdet).abs() < 1e-6, "{name}: {sum}");
    }
}

#[test]
#[ignore = "needs a GPU and WARPLINE_DATA"]
fn small_tiles_on_cuda_take_a_fifth_as_many_launches_as_tasks() {
    let folder = Folder::new();
    let mut command = folder.command("solve --tile 64 --device cuda --json");
    command.arg(matrices().join("bcsstk13.mtx"));
    let result = result(&succeeded(finish(command)));
    let [launches, tasks] = ["launches", "tasks"].map(|name| number(&result["stats"][name]));
    assert!(number(&result["residual"]) < 1e-14 && 5.0 * launches <= tasks, "{result}");
}

fn check_mixed_precision(device: &str) {
    let check = |name: &str, n: usize, (sign, logdet): (f64, f64), tile: Option<usize>| {
        let folder = Folder::new();
        let mut command =
            folder.command(&format!("solve --precision mixed --json --device {device}"));
        command.arg(matrices().join(name)).args(tile.map(|tile| format!("--tile={tile}")));
        let result = result(&succeeded(finish(command)));
        assert!(number(&result["residual"]) < 1e-14 && result["n"] == n, "{name}: {result}");
        assert_eq!(result["sign"], sign, "{name}");
        // With many tiles, nearly all of a GPU's products have only the 11 bits of TF32.
        let may_fall_back = tile.is_some() && device.starts_with("cuda");
        assert!(result["precision"] == "mixed" || may_fall_back, "{name}: {result}");
        let error = result["logdet_error"].as_f64().unwrap_or(1e-11 * logdet.abs());
        assert!((number(&result["logdet"]) - logdet).abs() <= error, "{name}: {result}");
        if result["precision"] == "mixed" {
            let units = number(&result["logdet"]) / error;
            assert!((units - units.round()).abs() < 1e-6, "{name} has false digits: {result}");
            assert!(error <= 1e-3 * logdet.abs().max(1.0) || may_fall_back, "{name}: {result}");
        }
    };
    std::thread::scope(|threads| {
        for (name, answer) in &REFERENCES {
            if let &Answer::Solved(n, _, sign, logdet) = answer {
                threads.spawn(move || {
                    [None, Some(n / 16 + 2)].map(|tile| check(name, n, (sign, logdet), tile))
                });
            }
        }
    });
}

#[test]
#[ignore = "needs WARPLINE_DATA"]
fn mixed_precision_reaches_a_residual_under_1e_14_on_the_cpu() {
    check_mixed_precision("cpu");
}

#[test]
#[ignore = "needs WARPLINE_DATA"]
fn mixed_precision_reaches_a_residual_under_1e_14_on_a_simulated_device() {
    check_mixed_precision("sim:1");
}

#[test]
#[ignore = "needs a GPU and WARPLINE_DATA"]
fn mixed_precision_reaches_a_residual_under_1e_14_on_cuda() {
    check_mixed_precision("cuda:0");
}

#[test]
#[ignore = "needs WARPLINE_DATA"]
fn three_simulated_devices_of_2_mib_give_the_reference_with_evictions() {
    let folder = Folder::new();
    let mut command = folder.command("solve --tile 128 --device sim:3 --device-memory 2MiB --json");
    command.arg(matrices().join("bcsstk13.mtx"));
    let result = result(&succeeded(finish(command)));
    assert!((number(&result["logdet"]) / 38330.0446165 - 1.0).abs() <= 1e-11, "{result}");
    assert!(number(&result["residual"]) < 1e-14 && result["device"] == "sim:3", "{result}");
    let [evictions, peak] =
        ["evictions", "peak_device_bytes"].map(|key| number(&result["stats"][key]));
    assert!(evictions > 0.0 && peak <= f64::from(2 << 20), "{result}");
}
