//! Public matrices in `$WARPLINE_DATA/matrices`, against LAPACK's Cholesky in `f64`.

use std::path::{Path, PathBuf};

use crate::folder::{Folder, finish, number, result, succeeded};

enum Answer {
    /// The size, and the logarithm of the determinant to 12 digits.
    Solved(usize, f64),
    Refused(&'static str),
}

const REFERENCES: [(&str, Answer); 7] = [
    ("1138_bus.mtx", Answer::Solved(1138, 4240.821184502)),
    ("LFAT5.mtx", Answer::Solved(14, 73.53277614328)),
    ("bcsstk13.mtx", Answer::Solved(2003, 38330.0446165)),
    ("complex_hermitian.mtx", Answer::Refused("complex values")),
    ("eye3_array.mtx", Answer::Solved(3, 0.0)),
    ("full_symmetric.mtx", Answer::Refused("not positive definite at column 2\n")),
    ("ginkgo_int_sym_19.mtx", Answer::Solved(19, 60.57929833842)),
];

fn check(path: &Path, answer: &Answer, device: &str, small_tiles: bool) {
    let folder = Folder::new();
    let mut command = folder.command(&format!("solve -o x.npy --json --device {device}"));
    command.arg(path);
    if small_tiles {
        let tile = if let Answer::Solved(n, _) = answer { n / 16 + 2 } else { 1 };
        command.arg(format!("--tile={tile}"));
    }
    match *answer {
        Answer::Refused(words) => _ = folder.refuses(command, 1, &[path.to_str().unwrap(), words]),
        Answer::Solved(n, logdet) => {
            let result = result(&succeeded(finish(command)));
            let is_right = (number(&result["logdet"]) - logdet).abs() <= 1e-11 * logdet
                && number(&result["residual"]) < 1e-14;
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
#[ignore = "needs a GPU and WARPLINE_DATA"]
fn small_tiles_on_cuda_take_a_fifth_as_many_launches_as_tasks() {
    let folder = Folder::new();
    let mut command = folder.command("solve --tile 64 --device cuda --json");
    command.arg(matrices().join("bcsstk13.mtx"));
    let result = result(&succeeded(finish(command)));
    let [launches, tasks] = ["launches", "tasks"].map(|name| number(&result["stats"][name]));
    assert!(number(&result["residual"]) < 1e-14 && 5.0 * launches <= tasks, "{result}");
}
