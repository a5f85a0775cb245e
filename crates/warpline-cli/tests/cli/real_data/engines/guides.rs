//! The code of the C and C++ guides, built as it stands there.

use std::process::Command;

use super::{cc, cxx, folder_with, repository};
use crate::folder::{Folder, finish, number, succeeded};

/// Each block of code that begins with a file's name in a comment becomes that file.
fn follow(guide: &str, weights: &str, build: impl Fn(&Folder) -> Command) {
    let folder = folder_with(64_000);
    let guide = std::fs::read_to_string(repository().join("docs/tuning").join(guide)).unwrap();
    for block in guide.split("```").skip(1).step_by(2) {
        let (_, code) = block.split_once('\n').unwrap();
        if let Some(name) = code.lines().next().and_then(|line| line.strip_prefix("// ")) {
            folder.write(name, code);
        }
    }
    let tune = |verb, flags| {
        succeeded(finish(build(&folder)));
        folder.json(&format!("tune {verb} games.book --engine ./tuner --k 3 {flags}"))
    };
    let fit = tune("fit", format!("--holdout 0 --device cpu --write {weights}"));
    let check = tune("check", String::new());
    let [start, rounded, rebuilt] =
        [&fit["start_loss"], &fit["rounded_loss"], &check["loss"]].map(number);
    assert!((rebuilt - rounded).abs() < 1e-8 && rebuilt < start - 0.001, "{fit}\n{check}");
    assert!(fit["parameters"] == 14 && check["unused_weights"] == 0);
}

#[test]
#[ignore = "needs WARPLINE_DATA and gcc"]
fn the_c_guide_leads_to_tuned_weights() {
    follow("engines-c.md", "weights.h", |folder| cc(folder, "-O2 tuner.c -o tuner"));
}

#[test]
#[ignore = "needs WARPLINE_DATA and g++"]
fn the_cpp_guide_leads_to_tuned_weights() {
    let build = |folder: &Folder| cxx(folder, "-DWARPLINE_TUNE tuner.cpp -o tuner");
    follow("engines-cpp.md", "weights.hpp", build);
}
